/** Under a freeze no instance is removed, and the group still grows. */
import { expect, test } from 'vitest';
import { addOne, complaintOf, EVERY_CLOUD, tally } from '../harm/support.ts';
import { GROUP } from '../support/stage.ts';
import { freezable, HOUR } from './support.ts';

test.for(EVERY_CLOUD)('on %s, a frozen group grows, and keeps a drained Node until the freeze ends', async (name) => {
  const { freeze, drain, scaler, pool, clock } = await freezable(name);
  await drain(4);
  await freeze();
  expect(await complaintOf(scaler.remove(GROUP, [4]))).toMatch(/frozen[^]*capacity-guard unfreeze/);
  expect(await addOne(scaler)).toEqual({ served: 10, outcome: 'passes' });
  expect(tally(pool)).toEqual({ running: 11, lost: 0 });

  clock.skip(2 * HOUR);
  await expect.poll(() => scaler.read(GROUP)).toBe(11);
  await scaler.remove(GROUP, [4]);
  expect(pool.running().map(({ id }) => id)).not.toContain(4);
});

test.for(['AWS', 'gRPC', 'Cluster API'] as const)('on %s, a frozen group gives up its unfilled slots', async (name) => {
  const { freeze, scaler, pool, loops } = await freezable(name);
  await freeze();
  pool.quota = 10;
  await scaler.write(GROUP, 13, 10);
  await loops(16);
  await scaler.write(GROUP, 10, 13);
  expect({ target: pool.target, ...tally(pool) }).toEqual({ target: 10, running: 10, lost: 0 });
});

test('the first delete after a restart is refused, and passes after unfreeze', async () => {
  const { freeze, drain, stop, replica, pool } = await freezable('gRPC');
  await drain(4);
  await freeze({ group: undefined });
  await stop();
  const next = await replica();
  expect(await complaintOf(next.scaler.remove(GROUP, [4]))).toContain('frozen');
  expect(pool.running()).toHaveLength(10);
  await next.unfreeze();
  await next.scaler.remove(GROUP, [4]);
  expect(pool.running()).toHaveLength(9);
});

test('in observe mode, freeze warns that it refuses no delete', async () => {
  const { freeze, disabled } = await freezable('AWS', { settings: { mode: 'observe', stateConfigmap: 'state' } });
  const { ok, lines } = await freeze();
  expect([ok, disabled().length, lines.join('\n')]).toEqual([false, 10, expect.stringContaining('refuses no delete')]);
});
