/** Cases in which the Nodes tell only part of the story. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { providerId } from '../../src/simulator/aws/index.ts';
import { CLOUDS, MINUTE } from '../harm/support.ts';
import { GROUP, startGuard } from '../support/stage.ts';
import { logged, lossesIn, working } from './support.ts';

const someBlank = (id: number) => (id < 9 ? '' : providerId(id));

test('an outside resize is told though only some Nodes have provider ids', async () => {
  const staged = await working('AWS', { providerId: someBlank, delays: { delete: MINUTE } });
  staged.pool.resize(1);
  await staged.loops();
  expect(await lossesIn(staged)).toEqual({ 'outside-resize': 9 });
});

test('deletes of busy nodes are told though one Node has a provider id', async () => {
  const staged = await working('AWS', { providerId: someBlank });
  await staged.scaler.remove(GROUP, [0, 1, 2, 3, 4, 5, 6, 7, 8]).catch(() => {});
  await staged.loops();
  expect(staged.logs.filter(({ level }) => level === 'warn')).not.toEqual([]);
});

test('a Node that was drained and deleted long before its instance went is no loss', async () => {
  const staged = await working('AWS');
  await staged.drain(0, { unschedulable: true });
  await staged.nodes.leave(staged.pool.live().slice(0, 1));
  await staged.loops(1);
  const now = performance.now.bind(performance);
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now() + 11 * MINUTE);
  onTestFinished(() => spy.mockRestore());
  await staged.loops(1);
  staged.pool.resize(9);
  await staged.loops();
  expect(await lossesIn(staged)).toEqual({});
});

test('a delete that could not be checked is warned of', async () => {
  const staged = await working('AWS');
  await staged.stop();
  staged.api.fault = (_, url) => (url.pathname.endsWith('/nodes') ? 500 : undefined);
  const { kubeconfig } = staged.nodes;
  const next = await startGuard({ provider: 'aws', ...staged.cloud.settings, kubeconfig }, staged.clock);
  await CLOUDS.AWS[1].scaler(next.url).remove(GROUP, [4]);
  expect(logged(next, 'write')).toMatchObject([{ level: 'warn' }]);
});
