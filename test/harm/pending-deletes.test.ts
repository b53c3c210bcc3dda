/** On Azure a write of 89 waits for an accepted delete to show, and each look at the list draws on a small quota. */
import { expect, test } from 'vitest';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { AZURE_QUOTAS } from '../../src/simulator/azure/quotas.ts';
import { GROUP } from '../support/stage.ts';
import { MINUTE, outcomeOf, scene, tally } from './support.ts';

async function accepted() {
  const staged = await scene('Azure Uniform', { rig: azureRig({ quotas: AZURE_QUOTAS, deletesFail: true }) });
  const { scaler, cloud, clock } = staged;
  await scaler.read(GROUP);
  await clock.pass(MINUTE, 15_000);
  await scaler.remove(GROUP, [89]);
  const lists = () => cloud.calls.filter((call) => /virtualMachines$/i.test(call)).length;
  const before = lists();
  // The set fills two pages.
  return { ...staged, write: () => outcomeOf(scaler.write(GROUP, 89, 90)), censuses: () => (lists() - before) / 2 };
}

test('a delete that never happens costs the write at most 2 censuses', async () => {
  const { write, censuses, pool } = await accepted();
  expect(await write()).not.toBe('passes');
  expect(tally(pool)).toEqual({ running: 90, lost: 0 });
  expect(censuses()).toBeLessThanOrEqual(2);
});

test("the autoscaler's four attempts leave it its quota", async () => {
  const { write, cloud, pool } = await accepted();
  for (let attempt = 0; attempt < 4; attempt += 1) await write();
  expect({ throttled: cloud.throttled!.length, ...tally(pool) }).toEqual({ throttled: 0, running: 90, lost: 0 });
});

test('a delete that happens during the wait lets the write pass, within 2 censuses', async () => {
  const { write, censuses, pool, clock } = await accepted();
  clock.after(3000, () => pool.remove([89], true));
  expect({ outcome: await write(), ...tally(pool) }).toEqual({ outcome: 'passes', running: 89, lost: 0 });
  expect(censuses()).toBeLessThanOrEqual(2);
});
