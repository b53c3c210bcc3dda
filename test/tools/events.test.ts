import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Runtime } from '../../src/cli/runtime.ts';
import { loadSettings } from '../../src/cli/settings.ts';
import { wireCluster } from '../../src/cli/wire-cluster.ts';
import { SYSTEM_CLOCK } from '../../src/lib/clock.ts';
import { locate } from '../../src/providers/azure/paths.ts';
import { rig } from '../../src/simulator/azure/index.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { azureNode } from '../kubernetes/nodes.ts';
import { GROUP, scratch, stage } from '../support/stage.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

const PATIENT = { timeout: 60_000, interval: 500 };
const NODES = { resources: ['nodes'], verbs: ['list', 'watch'] };
const EVENTS = [
  { resources: ['pods'], verbs: ['get'] },
  { resources: ['events'], verbs: ['create'] },
];

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startCluster();
  const spec = { containers: [{ name: 'main', image: 'none' }] };
  await cluster.api('POST', '/api/v1/namespaces/kube-system/pods', { metadata: { name: 'autoscaler' }, spec });
});
afterAll(() => cluster?.stop());

async function incident(kubeconfig: string) {
  const staged = await stage('azure', rig, { kubeconfig, pod: 'kube-system/autoscaler' });
  const { pool, scaler } = staged;
  pool.lies = { reading: 0 };
  for (let count = 0; count < 5; count += 1) {
    expect(await scaler.read(GROUP)).toBe(90);
    await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  }
  pool.lies = {};
  await scaler.read(GROUP);
  return staged;
}

test("kubectl describe shows the incident on the autoscaler's pod, once", async () => {
  await incident((await cluster.user([NODES, ...EVENTS])).kubeconfig);
  const args = ['describe', 'pod/autoscaler', '-n', 'kube-system', '--kubeconfig', cluster.kubeconfig];
  const describe = () => String(execFileSync('kubectl', [...args, '--cache-dir', scratch()]));
  const reasons = () =>
    describe()
      .match(/(?<=CapacityGuard)\w+/g)
      ?.toSorted();
  // This cluster has no Node for any instance.
  await expect.poll(reasons, PATIENT).toEqual(['Correcting', 'CorrectionEnded', 'Refused', 'Unmatched']);
  expect(describe()).toContain('refused to set gpu-pool to 1: it has 90 instances');
});

test('without leave to create events, that feature alone is off', async () => {
  const { metric, logs } = await incident((await cluster.user([NODES])).kubeconfig);
  await expect.poll(() => metric('permission_denied{verb="create",resource="events"}'), PATIENT).toBe(1);
  expect(logs.filter(({ msg }) => msg.includes('may not create events in kube-system'))).toHaveLength(1);
  await expect.poll(() => metric('witness_synced'), PATIENT).toBe(1);
});

async function check(flags: Record<string, string>) {
  const adapter = { provider: { locate, close: async () => {} } } as any;
  const runtime = new Runtime(loadSettings(flags, {}), adapter, createLog('silent'), SYSTEM_CLOCK);
  onTestFinished(() => runtime.stop());
  const wired = await wireCluster(runtime);
  return (await wired.check()).map(({ item, result, detail }) => `${result} ${item}: ${detail}`).toSorted();
}

test('check tells what works and what is missing', async () => {
  await cluster.api('POST', '/api/v1/nodes', azureNode(GROUP, 0));
  expect(await check({ kubeconfig: cluster.kubeconfig, stateConfigmap: 'state' })).toEqual([
    'ok permissions: the guard has the Kubernetes permissions that it needs',
    'ok state: ConfigMap default/state holds 0 groups',
    'ok witness: 1 of 1 Nodes have an id of this provider, and 1 of those are Ready',
  ]);

  const { kubeconfig } = await cluster.user([...EVENTS, { resources: ['configmaps'], verbs: ['get', 'create'] }]);
  expect(await check({ kubeconfig, stateConfigmap: 'state' })).toEqual([
    "fail permissions: the guard may not list nodes, so it has only the cloud's word on which instances run",
    'fail permissions: the guard may not update configmaps in default, so its state is not saved',
    "fail permissions: the guard may not watch nodes, so it has only the cloud's word on which instances run",
    expect.stringMatching(/^fail witness: Nodes are unknown: cannot list nodes: 403/),
    'ok state: ConfigMap default/state holds 0 groups',
    expect.stringMatching(/^warn permissions: the guard may not get leases in kube-node-lease, so it takes/),
    'warn permissions: the guard may not get nodes, so it judges a delete by a view of the Node that may be seconds old',
    expect.stringMatching(/^warn permissions: the guard may not list leases in kube-node-lease/),
    'warn permissions: the guard may not list pods, so it holds the delete of every Ready Node that has no removal taint',
  ]);

  const stateDir = join(scratch(), 'a-file');
  writeFileSync(stateDir, '');
  expect(await check({ stateDir })).toEqual([
    expect.stringMatching(/^fail state: .* cannot be loaded: ENOTDIR/),
    'warn witness: there is no cluster to ask, so all evidence comes from the cloud, and deletes by name pass unchecked',
  ]);
});
