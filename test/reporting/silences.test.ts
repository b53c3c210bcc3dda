/** Cases in which the Nodes tell only part of the story. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { providerId } from '../../src/simulator/aws/index.ts';
import { MINUTE } from '../harm/support.ts';
import { lossesIn, working } from './support.ts';

const someBlank = (id: number) => (id < 9 ? '' : providerId(id));

test('an outside resize is told though only some Nodes have provider ids', async () => {
  const staged = await working('AWS', { providerId: someBlank, delays: { delete: MINUTE } });
  staged.pool.resize(1);
  await staged.loops();
  expect(await lossesIn(staged)).toEqual({ 'outside-resize': 9 });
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
