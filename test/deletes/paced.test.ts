/** Deletes by name of instances that run behind a Node which is down, and deletes under a freeze. */
import { describe, expect, test } from 'vitest';
import { BASE, MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { commandsOf } from '../freeze/support.ts';
import { complaintOf, EVERY_CLOUD, MINUTE } from '../harm/support.ts';
import { lossesIn } from '../reporting/support.ts';
import { GROUP } from '../support/stage.ts';
import { busyGroup, PASSED } from './support.ts';

const PACED = expect.stringContaining('at a pace of 10%');

describe.for(EVERY_CLOUD)('on %s', (name) => {
  test('of ten instances, one behind an unreachable Node goes in 10 minutes, across a restart', async () => {
    const staged = await busyGroup(name, { delays: { delete: MINUTE } });
    const { cutOff, remove, held, loops, restart, clock, alive } = staged;
    await cutOff([0, 1, 2, 3]);
    expect(await remove(0)).toBe(PASSED);
    expect(await remove(1)).toContain('its Node n1 is not Ready but still has ml/trainer-n1');
    await loops(1);
    expect([await held(), await lossesIn(staged)]).toEqual([1, { unknown: 1 }]);

    const next = await restart();
    expect([await next.remove(1), alive().length]).toEqual([PACED, 9]);
    clock.skip(9 * MINUTE);
    expect([await next.remove(1), await next.remove(2), alive().length]).toEqual([PASSED, PACED, 8]);
  });

  test('a Node that was deleted with work on it is paced, and one that was drained or empty is not', async () => {
    const { api, cutOff, drain, nodes, pool, remove, loops } = await busyGroup(name);
    await drain(2);
    api.pods = api.pods.filter(({ spec }) => spec.nodeName !== 'n3');
    await cutOff([3]);
    await nodes.leave(pool.live().slice(0, 3));
    await loops(1);
    expect([await remove(0), await remove(1), await remove(2), await remove(3)]).toEqual([
      PASSED,
      PACED,
      PASSED,
      PASSED,
    ]);
  });

  test('under a freeze a drained Node stays, while the group grows and gives up what never started', async () => {
    const staged = await busyGroup(name);
    const { drain, remove, scaler, pool, alive, held, accept } = staged;
    const { freeze, unfreeze } = commandsOf(staged);
    await drain(4);
    await freeze();
    expect([await remove(4), await held()]).toEqual([expect.stringContaining('has frozen the group'), 0]);
    pool.failsToBoot = true;
    await scaler.write(GROUP, 11, 10);
    await accept();
    expect([alive().length, await remove(10), alive().length]).toEqual([11, PASSED, 10]);
    await unfreeze();
    expect([await remove(4), alive().length]).toEqual([PASSED, 9]);
  });
});

test.for(['AWS', 'Azure Uniform', 'gRPC'] as const)('on %s, 3 of 30 go when ten deletes come at once', async (name) => {
  const { cutOff, remove, alive, held, accept } = await busyGroup(name, { instances: 30 });
  const ids = alive().slice(0, 10);
  await cutOff(ids);
  await Promise.all(ids.map((id) => remove(id)));
  expect([alive().length, await held()]).toEqual([27, 7]);
  await accept('true');
  for (const id of ids.filter((each) => alive().includes(each))) await remove(id);
  expect(alive()).toHaveLength(20);
});

test.for(['Azure Uniform', 'gRPC'] as const)('on %s, one call for four of them deletes one', async (name) => {
  const { cutOff, remove, alive, pool } = await busyGroup(name);
  await cutOff([0, 1, 2, 3]);
  expect([await remove(0, 1, 2, 3), alive().length, pool.target]).toEqual([PACED, 9, 9]);
});

test('an instance that the cloud has shut down is not paced', async () => {
  const { cutOff, edit, remove } = await busyGroup('AWS');
  await cutOff([0, 1]);
  for (const id of [0, 1]) await edit(id, { taints: [{ key: 'node.cloudprovider.kubernetes.io/shutdown' }] });
  expect([await remove(0), await remove(1)]).toEqual([PASSED, PASSED]);
});

test('a freeze stops the lowering for a Machine that was marked before it', async () => {
  const staged = await busyGroup('Cluster API');
  const { drain, url, scaler, alive } = staged;
  const { freeze, unfreeze } = commandsOf(staged);
  await drain(4);
  const path = `${url}${BASE}/machines/${GROUP}-4`;
  const machine = (await (await fetch(path)).json()) as any;
  machine.metadata.annotations = { [MARK]: 'yes' };
  await fetch(path, { method: 'PUT', headers: { 'content-type': 'application/json' }, body: JSON.stringify(machine) });
  await freeze();
  expect([await complaintOf(scaler.write(GROUP, 9, 10)), alive().length]).toEqual([
    expect.stringContaining('frozen'),
    10,
  ]);
  await unfreeze();
  await scaler.write(GROUP, 9, 10);
  expect(alive()).not.toContain(4);
});
