/** `--repair unfilled-target` removes only Machines that are known to have failed to join. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { fakeApi, PATIENT } from '../kubernetes/fake-api.ts';
import { providerIdOf } from '../support/management-cluster.ts';
import { skippingClock } from '../support/stage.ts';
import { guardedCluster } from './machines.ts';
import { hurry, MINUTE } from './support.ts';

function readyNode(name: string) {
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  return { metadata: { name }, spec: { providerID: providerIdOf(name) }, status };
}

async function workloadCluster(readyNodes: string) {
  const api = await fakeApi();
  for (const name of readyNodes) api.put(readyNode(name));
  return api;
}

/** Machines `a`, `b` and `c`, of which those in `withoutNodeRef` have only a provider id. */
async function repairing(withoutNodeRef: string, settings = {}) {
  const clock = skippingClock();
  hurry(clock);
  const guarded = await guardedCluster('abc', {}, { repair: 'unfilled-target', ...settings }, clock);
  const { cluster, read } = guarded;
  for (const name of withoutNodeRef) cluster.machine(name).hasNode = false;

  /** A third of `--unfilled-after`, with an autoscaler's call to show that this replica leads, and a few scans. */
  const passFiveMinutes = async () => {
    clock.skip(5 * MINUTE);
    await read();
    await sleep(250);
    cluster.reconcile();
  };
  const group = () => ({
    replicas: cluster.replicas,
    live: cluster.live().map(({ name }) => name),
    marked: cluster.live().flatMap(({ name, annotations }) => (MARK in annotations ? name : [])),
  });
  const passHalfAnHour = async () => {
    for (let round = 0; round < 6; round += 1) await passFiveMinutes();
    return group();
  };
  const untilRepaired = (live: string[]) =>
    expect.poll(() => passFiveMinutes().then(group), PATIENT).toEqual({ replicas: live.length, live, marked: [] });
  return { ...guarded, group, passFiveMinutes, passHalfAnHour, untilRepaired };
}

describe('of Machines with a provider id and no nodeRef', () => {
  const UNTOUCHED = { replicas: 3, live: ['a', 'b', 'c'], marked: [] };

  test('none is removed while the Nodes cannot be listed', async () => {
    const api = await workloadCluster('abc');
    api.fault = (_, url) => (url.pathname.endsWith('/nodes') ? 500 : undefined);
    const { passHalfAnHour, metric } = await repairing('bc', { kubeconfig: api.kubeconfig });
    expect(await passHalfAnHour()).toEqual(UNTOUCHED);
    expect(await metric('witness_synced')).toBe(0);
  });

  test('none is removed that has a Ready Node', async () => {
    const { kubeconfig } = await workloadCluster('abc');
    const { passHalfAnHour } = await repairing('bc', { kubeconfig });
    expect(await passHalfAnHour()).toEqual(UNTOUCHED);
  });

  test('those that the Nodes show never to have joined are removed', async () => {
    const { kubeconfig } = await workloadCluster('a');
    const { untilRepaired } = await repairing('bc', { kubeconfig });
    await untilRepaired(['a']);
  });
});

describe('when one Machine is always booting', () => {
  async function replacing() {
    const api = await workloadCluster('abc');
    const repaired = await repairing('', { kubeconfig: api.kubeconfig });
    const { cluster } = repaired;
    /** The Machine that was booting joins, and the oldest gives way to a new one. */
    const replaceOldest = (name: string) => {
      const [oldest, , newest] = cluster.live();
      newest!.hasNode = true;
      api.put(readyNode(newest!.name));
      cluster.machines.shift();
      api.remove(oldest!.name);
      cluster.add(name);
    };
    return { ...repaired, replaceOldest };
  }

  test('nothing is found or removed while it is a new one every five minutes', async () => {
    const { replaceOldest, logs, group, passFiveMinutes } = await replacing();
    for (const name of 'defghij') {
      replaceOldest(name);
      await passFiveMinutes();
      expect(group(), `while ${name} boots`).toMatchObject({
        replicas: 3,
        live: expect.arrayContaining([name]),
        marked: [],
      });
    }
    expect(logs.filter(({ event }) => event === 'finding' || event === 'repair')).toEqual([]);
  });

  test('it is removed once the same one has outlasted --unfilled-after', async () => {
    const { replaceOldest, untilRepaired } = await replacing();
    replaceOldest('d');
    await untilRepaired(['b', 'c']);
  });
});
