/** A refused size repair ends the autoscaler's loop for every group, so it is refused only if it must be, and says so. */
import { describe, expect, test } from 'vitest';
import { send } from '../azure/support.ts';
import { guardedCluster } from '../losses/machines.ts';
import { GROUP } from '../support/stage.ts';
import { complaintOf, scene } from './support.ts';

const LOOP_IS_STOPPED = /loop.*\bstop|\bstop.*loop/i;
const WAY_OUT = /\bto (free|end) (it|this|the)\b/i;

type Guarded = Awaited<ReturnType<typeof guardedCluster>>;

/** Writes the replicas, and lets the controller act. */
async function lower({ url, cluster }: Guarded, replicas: number) {
  const type = { 'content-type': 'application/merge-patch+json' };
  const { status, json } = await send(url, 'PATCH', `${cluster.path}/scale`, { spec: { replicas } }, type);
  cluster.reconcile();
  return { status, message: json.message, replicas: cluster.replicas, running: cluster.running() };
}

describe.for(['gRPC', 'Cluster API'] as const)('on %s', (name) => {
  test('a refused lowering says that the loop is stopped, and how to free it', async () => {
    const { scaler, pool } = await scene(name);
    const complaint = await complaintOf(scaler.write(GROUP, 85, await scaler.read(GROUP)));
    expect(pool.lost).toBe(0);
    expect(complaint).toMatch(LOOP_IS_STOPPED);
    expect(complaint).toMatch(WAY_OUT);
  });

  test('a lowering that gives up only unfilled slots passes', async () => {
    const { scaler, pool } = await scene(name);
    pool.quota = 90;
    pool.resize(100);
    await scaler.write(GROUP, 90, await scaler.read(GROUP));
    expect([pool.target, pool.lost]).toEqual([90, 0]);
  });
});

test.for([
  ['gRPC', 'an increase', 0, 91],
  ['AWS', 'a lowering', 90, 85],
  ['Azure Uniform', 'a lowering', 90, 85],
] as const)('on %s the loop goes on after %s, and its refusal claims no more', async ([name, , reading, target]) => {
  const { scaler, pool } = await scene(name);
  pool.lies.reading = reading;
  const complaint = await complaintOf(scaler.write(GROUP, target, 90));
  expect(complaint).toContain('capacity-guard refused');
  expect(complaint).not.toMatch(LOOP_IS_STOPPED);
});

describe.for(['AzureMachinePool', 'AWSMachinePool'])('in an %s of 5 with 3 running Machines', (kind) => {
  async function unfilled(hasVm: boolean) {
    const guarded = await guardedCluster('abc', { pool: { kind, honoursMarks: kind === 'AzureMachinePool' } });
    for (const name of 'de') guarded.cluster.add(name, { hasVm });
    guarded.cluster.replicas = 5;
    await guarded.read();
    return guarded;
  }

  test('and 2 without a provider id, a lowering to 3 passes', async () => {
    expect(await lower(await unfilled(false), 3)).toMatchObject({ status: 200, replicas: 3, running: 'abc' });
  });

  test('and 2 without a provider id, a lowering to 2 is refused', async () => {
    expect(await lower(await unfilled(false), 2)).toMatchObject({ status: 403, running: 'abc' });
  });

  test('and 2 that boot, the pool may pick any VM, so a lowering to 3 is refused', async () => {
    expect(await lower(await unfilled(true), 3)).toMatchObject({ status: 403, running: 'abc' });
  });
});

// The controller takes a drop off the oldest MachineSet, whatever the newest holds or is marked.
describe('in an OnDelete rollout with 3 old Machines that run and 2 new ones without Nodes', () => {
  async function rolling(marked = '') {
    const guarded = await guardedCluster('abc', { strategy: 'OnDelete' });
    for (const name of 'de') guarded.cluster.add(name, { set: 'next' });
    guarded.cluster.replicas = 5;
    await guarded.read();
    for (const name of marked) await guarded.mark(name);
    return guarded;
  }

  test('an old Machine that is marked is the certain victim, and a drop of one passes', async () => {
    expect(await lower(await rolling('c'), 4)).toMatchObject({ status: 200, running: 'ab' });
  });

  test.for([
    ['no mark', 3, ''],
    ['a mark on a new Machine', 4, 'e'],
    ['one mark on an old Machine', 3, 'c'],
  ] as const)('with %s, a drop to %i would take one that runs, and is refused', async ([, replicas, marked]) => {
    expect(await lower(await rolling(marked), replicas)).toMatchObject({ status: 403, running: 'abc' });
  });

  test('that refusal names the rollout, and says how to end it', async () => {
    const { message } = await lower(await rolling(), 3);
    expect(message).toMatch(/rollout/i);
    expect(message).toMatch(WAY_OUT);
  });
});

test('in a rolling update, which splits a drop between its sets, a mark on an old Machine excuses none', async () => {
  const guarded = await guardedCluster('abcde');
  for (const name of 'ab') Object.assign(guarded.cluster.machine(name), { set: 'next', createdAt: Date.now() });
  await guarded.mark('e');
  expect(await lower(guarded, 4)).toMatchObject({ status: 403, running: 'abcde' });
});
