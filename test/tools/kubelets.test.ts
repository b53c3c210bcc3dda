import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { NodeInspector } from '../../src/kubernetes/inspector.ts';
import { NodeWitness } from '../../src/kubernetes/witness.ts';
import { workOn } from '../../src/kubernetes/workloads.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { clientFor } from '../kubernetes/fake-api.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

const PATIENT = { timeout: 60_000, interval: 200 };
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const READER = [{ resources: ['nodes', 'pods'], verbs: ['get', 'list', 'watch'] }];
/** These kubelets' clocks are decades out. */
const renewTime = (second: number) => `2001-01-01T00:00:0${second}.000000Z`;

let cluster: TestCluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

async function join(name: string, spec: object = {}) {
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  await cluster.api('POST', '/api/v1/nodes', { metadata: { name }, spec: { providerID: name, ...spec }, status });
  await cluster.api('POST', `${LEASES}?fieldManager=kubelet`, {
    metadata: { name },
    spec: { renewTime: renewTime(0) },
  });
}

const run = (name: string, nodeName: string) =>
  cluster.api('POST', '/api/v1/namespaces/default/pods', {
    metadata: { name },
    spec: { nodeName, containers: [{ name: 'main', image: 'trainer' }] },
  });

async function inspectorFor(kubeconfig: string) {
  const client = clientFor(kubeconfig);
  const witness = new NodeWitness(client, { locate: (id) => ({ id }) }, createLog('silent'));
  onTestFinished(() => witness.stop());
  await expect.poll(() => witness.synced, PATIENT).toBe(true);
  return { client, inspector: new NodeInspector(client, witness) };
}

test("a Lease's age is by the API server's clock, and only a renewal resets it", async () => {
  await Promise.all([join('alive'), join('dead')]);
  const { inspector } = await inspectorFor(cluster.kubeconfig);
  await sleep(5000);
  const lease = await cluster.api('GET', `${LEASES}/alive`);
  await cluster.api('PUT', `${LEASES}/alive?fieldManager=kubelet`, { ...lease, spec: { renewTime: renewTime(1) } });
  await cluster.api('PATCH', `${LEASES}/dead?fieldManager=labeller`, { metadata: { labels: { team: 'ml' } } });

  const found = await inspector.kubelets(['alive', 'dead', 'no-such-node']);
  expect([...found.keys()]).toEqual(['alive', 'dead']);
  const [alive, dead] = [found.get('alive')!.lease!, found.get('dead')!.lease!];
  expect([alive.renewTime, dead.renewTime]).toEqual([renewTime(1), renewTime(0)]);
  expect(dead.ageMs! - alive.ageMs!).toBeGreaterThanOrEqual(4000);
  expect(dead.ageMs).toBeLessThan(120_000);
});

test('the Leases of many Nodes cost one request', async () => {
  const names = Array.from({ length: 40 }, (_, index) => `many-${index}`);
  await Promise.all(names.map((name) => join(name)));
  const { client, inspector } = await inspectorFor(cluster.kubeconfig);
  const send = vi.spyOn(client, 'send');
  const found = await inspector.kubelets(names);
  expect([...found.values()].filter(({ lease }) => lease?.ageMs !== undefined)).toHaveLength(40);
  expect(send).toHaveBeenCalledTimes(1);
});

test('a Node is drained only if it is cordoned and empty, also without the right to read Leases', async () => {
  const cordoned = { unschedulable: true };
  await Promise.all([join('drained', cordoned), join('draining', cordoned), join('idle'), run('job', 'draining')]);
  const user = await cluster.user(READER);
  const { inspector } = await inspectorFor(user.kubeconfig);
  const look = async () => Object.fromEntries(await inspector.kubelets(['drained', 'draining', 'idle']));
  await expect
    .poll(look, PATIENT)
    .toEqual({ drained: { drained: true }, draining: { drained: false }, idle: { drained: false } });

  await user.grant([{ resources: ['nodes'], verbs: ['list', 'watch'] }]);
  await expect.poll(async () => (await look()).drained, PATIENT).toEqual({ drained: false });
});

test('ten looks at once see the pods that have just landed, and none makes etcd scan for them', async () => {
  const names = Array.from({ length: 10 }, (_, index) => `busy-${index}`);
  const client = clientFor(cluster.kubeconfig);
  const plainList = vi.spyOn(client, 'list');
  const landAndLook = async (name: string) => {
    await run(name, name);
    return workOn(client, name, AbortSignal.timeout(PATIENT.timeout));
  };
  expect(await Promise.all(names.map(landAndLook))).toEqual(names.map((name) => [`default/${name}`]));
  expect(plainList).not.toHaveBeenCalled();
});
