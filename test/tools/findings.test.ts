/** Each finding on a real API server: raised, quiet on a healthy look-alike, and cleared by its repair. */
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectProvider } from '../../src/cli/providers.ts';
import { loadSettings } from '../../src/cli/settings.ts';
import type { Call } from '../../src/engine/provider.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { run } from '../support/command.ts';
import { startGuard } from '../support/stage.ts';
import { addGroup, API, baseOf, type Group, installKinds, MANAGEMENT_RULES, MIN_SIZE } from './support/cluster-api.ts';
import { type Rule, startCluster, type TestCluster } from './support/cluster.ts';

const STOCK: Rule[] = [
  { resources: ['nodes'], verbs: ['get', 'list', 'watch', 'update'] },
  { resources: ['pods'], verbs: ['get', 'list', 'watch'] },
  { resources: ['events'], verbs: ['create', 'patch'] },
  { apiGroups: ['storage.k8s.io'], resources: ['csinodes'], verbs: ['get', 'list', 'watch'] },
  ...MANAGEMENT_RULES,
];
const [NODES, CSI_NODES] = ['/api/v1/nodes', '/apis/storage.k8s.io/v1/csinodes'];
const PODS = '/api/v1/namespaces/default/pods';
const MINUTE = 60_000;

let cluster: TestCluster;
let stock: string;
let patching: string;

beforeAll(async () => {
  cluster = await startCluster();
  await installKinds(cluster);
  stock = (await cluster.user(STOCK)).kubeconfig;
  patching = (await cluster.user([...STOCK, { resources: ['pods'], verbs: ['patch'] }])).kubeconfig;
});
afterEach(async () => {
  for (const path of [NODES, CSI_NODES, PODS]) await cluster.api('DELETE', `${path}?gracePeriodSeconds=0`);
});
afterAll(() => cluster?.stop());

const eventually = <T>(ask: () => T) => expect.poll(ask, { timeout: 60_000, interval: 100 });

async function stage(settings: object = {}) {
  const defaults = { provider: 'cluster-api', upstream: cluster.url, kubeconfig: stock, findings: true };
  const guard = await startGuard({ ...defaults, ...settings });
  const scrape = async () => (await fetch(`http://${guard.metricsAddress}/metrics`)).text();
  return {
    ...guard,
    /** The subjects of one kind's open findings. */
    open: async (finding: string) => {
      const series = new RegExp(`^capacity_guard_finding\\{finding="${finding}",subject="(.*)"\\} 1$`, 'gm');
      return [...(await scrape()).matchAll(series)].map(([, subject]) => subject!).sort();
    },
    repairs: (finding: string, outcome: string) =>
      guard.metric(`repairs_total{finding="${finding}",outcome="${outcome}"}`),
    /** The autoscaler's traffic, which makes this replica the leader. */
    call: async (...groups: Group[]) => {
      for (const path of ['/apis', ...groups.map((group) => `${group.path}/scale`)])
        await (await fetch(guard.url + path)).text();
    },
  };
}

const events = async (reason: string) =>
  (await cluster.api('GET', `/api/v1/events?fieldSelector=reason=${reason}`)).items
    .map((each: any) => each.message)
    .join('\n');

describe('unfilled-target', () => {
  const NAME = 'unfilled-target';

  /** Ten running Machines, and three that found no capacity. */
  async function stuckGroup(name: string, options: Parameters<typeof addGroup>[3] = {}) {
    const group = await addGroup(cluster, name, 10, options);
    group.quota = 10;
    await group.resize(13);
    return group;
  }

  /** The autoscaler reads the groups, and the guard's clock runs a minute ahead for each reading. */
  const asTimePasses = <T>(guard: Awaited<ReturnType<typeof stage>>, groups: Group[], ask: () => T) =>
    eventually(async () => {
      guard.clock.skip(MINUTE);
      await guard.call(...groups);
      return ask();
    });

  test('is raised after the wait, but not for a slow boot', async () => {
    const [stuck, slow] = [await stuckGroup('stuck'), await stuckGroup('slow')];
    const guard = await stage({ unfilledAfter: '2h' });
    const began = guard.clock.now();
    await asTimePasses(guard, [slow, stuck], () => guard.clock.now() - began).toBeGreaterThan(20 * MINUTE);
    slow.quota = Infinity;
    await slow.reconcile();
    await asTimePasses(guard, [slow, stuck], () => guard.open(NAME)).toEqual(['stuck']);
    expect(guard.clock.now() - began).toBeGreaterThan(120 * MINUTE);
    expect(guard.logs.filter(({ event }) => event === 'finding').map(({ subject }) => subject)).toEqual(['stuck']);

    await eventually(() => events('UnfilledTarget')).toContain('stuck has a target of 13 with 10 filled');
    const { stdout } = await run(['status', `--admin-socket=${guard.adminSocket}`]);
    expect(stdout).toMatch(/unfilled-target.*stuck[^]*keeps\s+retrying[^]*--repair\s+unfilled-target/);
    expect(await stuck.replicas()).toBe(13);
  });

  test('is cleared by its repair, which spares an unhealthy running Machine', async () => {
    const group = await stuckGroup('repaired');
    await group.setStatus('repaired-002', { conditions: [{ type: 'NodeHealthy', status: 'False' }] });
    const guard = await stage({ repair: NAME });
    await asTimePasses(guard, [group], () => guard.repairs(NAME, 'repaired')).toBe(1);
    await eventually(() => guard.open(NAME)).toEqual([]);
    await group.reconcile();
    expect([await group.replicas(), (await group.machines()).length, group.lost]).toEqual([10, 10, []]);
    expect(await guard.metric('writes_total{group="repaired",outcome="forwarded"}')).toBe(1);
    await eventually(() => events('CapacityGuardRepaired')).toContain('lowered replicas from 13 to 10');
  });

  test('the repair keeps the min size, and a Machine whose Node is Ready', async () => {
    const least = await stuckGroup('least', { annotations: { [MIN_SIZE]: '12' } });
    const lagging = await stuckGroup('lagging');
    const providerID = lagging.providerId('lagging-010');
    await cluster.api('PATCH', `${baseOf()}/machines/lagging-010`, { spec: { providerID } });
    const status = { conditions: [{ type: 'Ready', status: 'True' }] };
    await cluster.api('POST', NODES, { metadata: { name: 'lagging-010' }, spec: { providerID }, status });
    const guard = await stage({ repair: NAME });
    await asTimePasses(guard, [least, lagging], () => guard.repairs(NAME, 'repaired')).toBe(2);
    expect([await least.replicas(), await lagging.replicas()]).toEqual([12, 11]);
    expect(await lagging.marked()).toEqual(['lagging-011', 'lagging-012']);
  });

  test('the repair gives way to a write that comes between, and takes its marks back', async () => {
    const group = await stuckGroup('raced');
    const settings = loadSettings({ provider: 'cluster-api', upstream: cluster.url, kubeconfig: stock }, {});
    const { provider, trim } = await connectProvider(settings, createLog('silent'));
    onTestFinished(() => provider.close());
    provider.cloud({ path: `${group.path}/scale` } as Call);
    // Straight to the API server, since the provider sends no write that has no Permit.
    const write = async ({ method, path, body }: Call) => {
      if (path.endsWith('/scale')) {
        expect(await group.marked()).toHaveLength(3);
        await cluster.api('PATCH', group.path, { spec: { replicas: 15 } });
      }
      const status = await cluster.api(method, path, JSON.parse(body.toString())).then(
        () => 200,
        (error: Error) => (/409/.test(error.message) ? 409 : 500),
      );
      return { status, headers: {}, body: Buffer.alloc(0) };
    };
    const world = (): any => ({ config: { hasWitness: true }, nodes: { states: new Map(), claimed: [] } });
    const order = { group: `${API}/machinedeployments/default/raced`, slots: 3, world, write };
    expect(await trim!(order)).toMatchObject({ outcome: 'conflict' });
    expect([await group.replicas(), await group.marked()]).toEqual([15, []]);
    await group.roll();
    expect(await trim!(order)).toEqual({ outcome: 'skipped', detail: 'a rollout is under way' });
  });

  test('a repair that fails takes its marks back', async () => {
    const group = await stuckGroup('denied');
    const { kubeconfig } = await cluster.user([...STOCK.slice(0, -1), { ...STOCK.at(-1)!, verbs: ['get'] }]);
    const guard = await stage({ repair: NAME, kubeconfig });
    await asTimePasses(guard, [group], () => guard.repairs(NAME, 'failed')).toBeGreaterThan(0);
    await guard.stop();
    expect([await group.replicas(), await group.marked()]).toEqual([13, []]);
    expect(guard.logs.find(({ event }) => event === 'repair')!.msg).toContain('lowering replicas got 403');
  });
});

describe('pinned-by-mountpoint', () => {
  const NAME = 'pinned-by-mountpoint';
  const DAEMONSET_POD = 'cluster-autoscaler.kubernetes.io/daemonset-pod';
  const addPod = (name: string, metadata: object = {}, nodeName = 'node-1') =>
    cluster.api('POST', PODS, {
      metadata: { name, labels: { 's3.csi.aws.com/mountpoint-version': '1.19.0' }, ...metadata },
      spec: { nodeName, containers: [{ name: 'mountpoint', image: 'mountpoint' }] },
    });
  const annotationsOf = async (name: string) => (await cluster.api('GET', `${PODS}/${name}`)).metadata.annotations;

  test('is raised for a bare pod alone, and repaired with no call from the autoscaler', async () => {
    await addPod('annotated', { annotations: { [DAEMONSET_POD]: 'true' } });
    await addPod('owned', {
      ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'a', uid: 'a', controller: true }],
    });
    await addPod('unlabelled', { labels: {} });
    await addPod('unscheduled', {}, '');
    await addPod('mp-bare');
    const watching = await stage({ kubeconfig: patching });
    await eventually(() => watching.open(NAME)).toEqual(['default/mp-bare']);
    await eventually(() => events('PinnedByMountpoint')).toContain('will not scale down node-1');
    expect(await annotationsOf('mp-bare')).toBeUndefined();

    const guard = await stage({ repair: NAME, kubeconfig: patching });
    await eventually(() => watching.open(NAME)).toEqual([]);
    expect(await annotationsOf('mp-bare')).toEqual({
      [DAEMONSET_POD]: 'true',
      'cluster-autoscaler.kubernetes.io/enable-ds-eviction': 'false',
    });
    await eventually(() => guard.repairs(NAME, 'repaired')).toBe(1);
  });

  test('observe mode repairs nothing, and the stock role fails with a reason', async () => {
    const observing = await stage({ repair: NAME, kubeconfig: patching, mode: 'observe' });
    const denied = await stage({ repair: NAME });
    await addPod('mp-first');
    await eventually(() => denied.repairs(NAME, 'failed')).toBe(1);
    expect(await denied.metric('permission_denied{verb="patch",resource="pods"}')).toBe(1);
    await eventually(() => observing.open(NAME)).toHaveLength(1);
    // A later scan proves that the earlier one, with any repair of its own, has ended.
    await addPod('mp-second');
    await eventually(() => observing.open(NAME)).toHaveLength(2);
    expect(await annotationsOf('mp-first')).toBeUndefined();
  });
});

describe('startup-taint', () => {
  const NAME = 'startup-taint';
  const TAINT = { key: 'ebs.csi.aws.com/agent-not-ready', effect: 'NoExecute' };
  const GPU = { key: 'nvidia.com/gpu', effect: 'NoSchedule' };
  const READY = { name: 'ebs.csi.aws.com', nodeID: 'i-1', allocatable: { count: 25 } };

  async function addNode(name: string, drivers: object[], taints = [GPU, TAINT], ownerUid?: string) {
    const { metadata } = await cluster.api('POST', NODES, { metadata: { name }, spec: { taints } });
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid: ownerUid ?? metadata.uid }];
    await cluster.api('POST', CSI_NODES, { metadata: { name, ownerReferences }, spec: { drivers } });
  }
  const setTaints = (name: string, taints: object[]) => cluster.api('PATCH', `${NODES}/${name}`, { spec: { taints } });
  const taintsOf = async (name: string) => (await cluster.api('GET', `${NODES}/${name}`)).spec.taints;

  test('is raised for a taint that stays on a ready driver alone, and repaired', async () => {
    await addNode('unregistered', []);
    await addNode('starting', [{ ...READY, allocatable: undefined }]);
    await addNode('other-driver', [{ ...READY, name: 'efs.csi.aws.com' }]);
    await addNode('draining', [READY], [TAINT, { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' }]);
    await addNode('name-reused', [READY], [TAINT], 'an-earlier-node');
    await addNode('lingering', [READY]);
    const guard = await stage({ repair: NAME });
    const began = guard.clock.now();
    await eventually(() => (guard.clock.skip(1000), guard.repairs(NAME, 'repaired'))).toBe(1);
    expect(guard.clock.now() - began).toBeGreaterThan(30_000);
    expect(guard.logs.filter(({ event }) => event === 'finding')).toMatchObject([{ subject: 'lingering' }]);
    await eventually(() => events('StartupTaint')).toContain('is still on lingering');
    await eventually(() => guard.open(NAME)).toEqual([]);
    expect([await taintsOf('lingering'), await taintsOf('starting')]).toEqual([[GPU], [GPU, TAINT]]);
  });

  test('is raised for a taint that comes back, and repaired', async () => {
    await addNode('returned', [READY]);
    const guard = await stage();
    // The guard has to be watching by the time the taint goes.
    await eventually(async () => {
      await setTaints('returned', [GPU]);
      await setTaints('returned', [GPU, TAINT]);
      return events('StartupTaint');
    }).toContain('came back to returned');
    const repairing = await stage({ repair: NAME });
    await eventually(() => (repairing.clock.skip(5000), repairing.repairs(NAME, 'repaired'))).toBe(1);
    await eventually(() => guard.open(NAME)).toEqual([]);
    expect(await taintsOf('returned')).toEqual([GPU]);
  });
});
