/** The guard's Cluster API rules under Cluster API's own controllers. Each test asserts on the Machines that survive. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { API, baseOf } from '../tools/support/cluster-api.ts';
import { startCluster, type TestCluster } from '../tools/support/cluster.ts';
import { deploy } from './deployment.ts';
import { CLUSTER_API_BIN, CLUSTER_API_CONFIG, startManager, until } from './manager.ts';
import { CLUSTER, installProviders, nodeStatus, startProviders } from './providers.ts';

/** Newer than the control plane, so a MachineSet's preflight checks let it create no Machine. */
const TOO_NEW = 'v1.35.0';
const ON_DELETE = { type: 'OnDelete' };
const DELETE_FIRST = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } };

describe.skipIf(!CLUSTER_API_BIN || !CLUSTER_API_CONFIG)('with the real controllers', { timeout: 600_000 }, () => {
  let cluster: TestCluster;
  let stopManager: () => Promise<void>;
  let providers: Awaited<ReturnType<typeof startProviders>>;

  beforeAll(async () => {
    cluster = await startCluster();
    await installProviders(cluster);
    stopManager = await startManager(cluster);
    providers = await startProviders(cluster);
  });
  afterAll(async () => {
    await Promise.allSettled([providers?.stop(), stopManager?.()]);
    await cluster?.stop();
  });

  describe('the incident, a write of 1 to a group of 4', () => {
    test('deletes three busy Machines if it goes around the guard, which reports them', async () => {
      const group = await deploy(cluster);
      await group.edit({ replicas: 1 });
      expect(await group.settlesAt(1)).toEqual(group.first.slice(3));
      expect(await group.lostNodes()).toEqual(group.first.slice(0, 3));
    });

    test('is refused, and a scale-up then keeps every Machine', async () => {
      const group = await deploy(cluster);
      expect([await group.scaleTo(1), await group.scaleTo(3), await group.scaleTo(5)]).toEqual([403, 403, 200]);
      expect(await group.settlesAt(5)).toEqual(expect.arrayContaining(group.first));
    });
  });

  test.for(['v1beta1', 'v1beta2'])('two scale-downs in a row take the marked Machines, in %s', async (version) => {
    const group = await deploy(cluster, { version });
    const [a, b, c, d] = group.first;
    expect(await group.setMark(a, 'yes'), 'a mark on a busy Machine').toBe(403);
    expect([await group.scaleDown(d), await group.scaleDown(b)]).toEqual(['passed', 'passed']);
    expect(await group.scaleTo(1)).toBe(403);
    expect(await group.settlesAt(2)).toEqual([a, c]);
    expect([await group.servedSize(), await group.scaleTo(1), await group.lostNodes()]).toEqual([2, 403, []]);
  });

  test('Machines that got no VM can be given up, and no more', async () => {
    const group = await deploy(cluster);
    providers.outOfCapacity.add(group.name);
    expect(await group.scaleTo(6)).toBe(200);
    await group.settlesAt(4, 2);
    group.guard.clock.skip(120_000);
    expect([await group.scaleTo(3), await group.scaleTo(4)]).toEqual([403, 200]);
    expect(await group.settlesAt(4)).toEqual(group.first);
  });

  describe('a rollout', () => {
    test('is served its true size throughout, lets growth pass and is no loss', async () => {
      const group = await deploy(cluster);
      providers.outOfCapacity.add(group.name);
      await group.rollOut();
      await group.settlesAt(4, 1);
      expect([await group.servedSize(), await group.scaleTo(3), await group.scaleTo(5)]).toEqual([4, 403, 200]);
      expect(await group.settlesAt(4, 2)).toEqual(group.first);

      providers.outOfCapacity.delete(group.name);
      const [served, kept] = [new Set<number>(), new Set<number>()];
      await until('every old Machine has gone', async () => {
        served.add(await group.servedSize());
        kept.add(await group.scaleTo(5));
        return !(await group.list('machines')).some(({ metadata }) => group.first.includes(metadata.name));
      });
      const [last, ...rest] = (await group.settlesAt(5)).toReversed();
      expect([[...served], [...kept]]).toEqual([[5], [200]]);
      expect(await group.scaleDown(last!)).toBe('passed');
      expect([await group.settlesAt(4), await group.lostNodes()]).toEqual([rest.toReversed(), []]);
    });

    test('refuses to give up a marked new Machine, since the controllers take an old one in its place', async () => {
      const group = await deploy(cluster);
      // The first new Machine does not count as available, so the rollout waits.
      await group.edit({ template: { spec: { version: 'v1.33.0', readinessGates: [{ conditionType: 'Never' }] } } });
      const all = await group.settlesAt(5);
      const newcomer = all.find((name) => !group.first.includes(name))!;
      expect(await group.scaleDown(newcomer)).toBe('the lowering got 403, the unmarking 200');
      expect(await group.settlesAt(5)).toEqual(all);

      expect(await group.setMark(newcomer, 'yes')).toBe(200);
      await group.edit({ replicas: 3 });
      expect(await group.settlesAt(4)).toEqual(all.filter((name) => name !== group.first[0]));
    });

    test('with OnDelete gives up a marked old Machine, but not a marked new one', async () => {
      const group = await deploy(cluster, { strategy: ON_DELETE });
      await group.rollOut();
      await until('there is a new MachineSet', async () => (await group.list('machinesets')).length === 2);
      expect(await group.scaleTo(5)).toBe(200);
      const all = await group.settlesAt(5);
      const newcomer = all.find((name) => !group.first.includes(name))!;
      expect(await group.scaleDown(newcomer)).toBe('the lowering got 403, the unmarking 200');
      expect(await group.scaleDown(group.first[3])).toBe('passed');
      expect(await group.settlesAt(4)).toEqual(all.filter((name) => name !== group.first[3]));
    });
  });

  describe('a rollout whose new MachineSet can create no Machine', () => {
    async function stalled(strategy?: object) {
      const group = await deploy(cluster, { strategy });
      await group.rollOut(TOO_NEW);
      await until('there is a new MachineSet', async () => (await group.list('machinesets')).length === 2);
      return group;
    }

    test('keeps its empty slot with maxUnavailable, since a running Machine would go in its place', async () => {
      const group = await stalled(DELETE_FIRST);
      const left = await group.settlesAt(3);
      expect([await group.servedSize(), await group.scaleTo(3)]).toEqual([4, 403]);
      expect(await group.scaleDown(left[2]!)).toBe('passed');
      expect(await group.settlesAt(2)).toEqual(left.slice(0, 2));
      // Around the guard, that lowering does take a running Machine.
      await group.edit({ replicas: 2 });
      expect(await group.settlesAt(1)).toEqual([left[1]]);
    });

    test('keeps its empty slot with OnDelete too', async () => {
      const group = await stalled(ON_DELETE);
      await group.edit({ replicas: 5 });
      await group.settlesAt(4);
      expect([await group.servedSize(), await group.scaleTo(4)]).toEqual([5, 403]);
      await group.edit({ replicas: 4 });
      expect(await group.settlesAt(3)).toEqual(group.first.slice(1));
    });

    test('gives up its empty slot with the default strategy', async () => {
      const group = await stalled();
      await group.edit({ replicas: 5 });
      await group.settlesAt(4);
      expect([await group.servedSize(), await group.scaleTo(4)]).toEqual([5, 200]);
      expect(await group.settlesAt(4)).toEqual(group.first);
    });
  });

  describe('a remediation', () => {
    /** The second Machine's Node fails, and a hook keeps that Machine in deletion until `finish`. */
    async function remediating() {
      const group = await deploy(cluster);
      const failed = group.first[1];
      const hook = (value: string | null) =>
        cluster.api('PATCH', `${baseOf()}/machines/${failed}`, {
          metadata: { annotations: { [`pre-terminate.delete.hook.machine.${API}/test`]: value } },
        });
      await hook('');
      await cluster.api('POST', `${baseOf()}/machinehealthchecks`, {
        apiVersion: `${API}/v1beta2`,
        kind: 'MachineHealthCheck',
        metadata: { name: group.name },
        spec: {
          clusterName: CLUSTER,
          selector: group.selector,
          checks: { unhealthyNodeConditions: [{ type: 'Ready', status: 'False', timeoutSeconds: 1 }] },
        },
      });
      await cluster.api('PATCH', `/api/v1/nodes/${failed}/status`, { status: nodeStatus('False') });
      await group.settlesAt(3, 1);
      await until(
        'the Machine is being deleted',
        async () => (await group.list('machines'))[1].metadata.deletionTimestamp,
      );
      return { ...group, healthy: group.first.filter((name) => name !== failed), finish: () => hook(null) };
    }

    test('replaces only the failed Machine, and a scale-down passes right after it', async () => {
      const group = await remediating();
      expect([await group.servedSize(), await group.scaleTo(2)]).toEqual([4, 403]);
      await group.finish();
      const all = await group.settlesAt(4);
      expect([all, await group.servedSize()]).toEqual([expect.arrayContaining(group.healthy), 4]);
      expect(await group.scaleDown(group.healthy[2]!)).toBe('passed');
      expect(await group.settlesAt(3)).toEqual(all.filter((name) => name !== group.healthy[2]));
      expect(await group.lostNodes()).toEqual([group.first[1]]);
    });

    test('absorbs a scale-down, whose marked Machine then goes with the next one', async () => {
      const group = await remediating();
      expect(await group.scaleDown(group.healthy[2]!)).toBe('passed');
      await group.finish();
      expect(await group.settlesAt(3)).toEqual(group.healthy);
      expect([await group.scaleTo(1), await group.scaleTo(2)]).toEqual([403, 200]);
      expect(await group.settlesAt(2)).toEqual(group.healthy.slice(0, 2));
    });
  });
});
