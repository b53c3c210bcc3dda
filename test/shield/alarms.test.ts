/** What the guard tells the operator when protection holds a group, and when it only seems to. */
import { expect, test } from 'vitest';
import { logged } from '../reporting/support.ts';
import { GROUP } from '../support/stage.ts';
import { shielded } from './support.ts';

const holds = (staged: Parameters<typeof logged>[0]) =>
  logged(staged, 'shield').filter(({ stage }) => stage === 'holds');

test('it does not advise a lift that would let AWS pick among drained and busy instances', async () => {
  const staged = await shielded();
  await staged.direct.write(GROUP, 3, 10);
  await staged.loops(1);
  expect(holds(staged)[0]!.msg).toMatch(/terminate those instances by name.*AWS picks/);
});

test('a list that still shows an instance after its scale-down is no lowering', async () => {
  const staged = await shielded();
  await staged.drain(9);
  await staged.scaler.remove(GROUP, [9]);
  const [stale, listed] = [{ id: 9, weight: 1, launchedAt: 0, protected: true }, staged.pool.listed()];
  staged.pool.listed = () => [...listed, stale];
  await staged.scaler.write(GROUP, 10, 9);
  expect(holds(staged)).toEqual([]);
});

test('a lowering that was undone does not bear out a later wrong reading of 0', async () => {
  const staged = await shielded();
  await staged.direct.write(GROUP, 3, 10);
  await staged.loops(1);
  await staged.direct.write(GROUP, 10, 3);
  await staged.loops(1);
  staged.pool.lies = { reading: 0 };
  await staged.loops(1);
  expect([holds(staged).length, logged(staged, 'disagreement')[0]?.stage]).toEqual([1, 'wrong']);
});

test('a wrong reading above 0 pages as a lowering that AWS does not confirm', async () => {
  const staged = await shielded();
  staged.pool.lies = { reading: 3 };
  expect(await staged.scaler.read(GROUP)).toBe(10);
  expect(logged(staged, 'shield').at(-1)).toMatchObject({
    stage: 'holds',
    msg: expect.stringContaining('may be misreported'),
  });
});

test('an instance beyond a target that nobody has changed is no lowering', async () => {
  const staged = await shielded();
  staged.front.hook = async (_, truth) => {
    const answer = await truth();
    const body = answer.body?.replace('<DesiredCapacity>11', '<DesiredCapacity>10');
    return { ...answer, body };
  };
  staged.pool.resize(11);
  staged.pool.live()[10]!.protected = true;
  await staged.loops();
  expect([await staged.scaler.read(GROUP), logged(staged, 'shield').map(({ stage }) => stage)]).toEqual([11, ['set']]);
});
