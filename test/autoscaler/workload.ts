/** Nodes and Pods as plain objects, with stand-ins for the kubelets and the scheduler. A pod fills a node. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from '../../src/simulator/fleet.ts';
import type { TestCluster } from '../tools/support/cluster.ts';

const NODES = '/api/v1/nodes';
const PODS = '/api/v1/namespaces/default/pods';

export function nodeBody(name: string, providerID?: string) {
  const capacity = { cpu: '4', memory: '16Gi', pods: '110' };
  const lastTransitionTime = new Date(Date.now() - 3_600_000).toISOString();
  return {
    metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' } },
    spec: { providerID },
    status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True', lastTransitionTime }] },
  };
}

/** Keeps a Node for each instance from its boot until it is gone, unless it has no `providerId`. Returns a function that stops it. */
export async function runKubelets({ api }: TestCluster, pool: Pool, providerId: (id: number) => string | undefined) {
  const joined = new Set<number>();
  const sync = async () => {
    const booted = pool.running().filter(({ id }) => !joined.has(id) && providerId(id) !== undefined);
    const gone = [...joined].filter((id) => !pool.all().some((machine) => machine.id === id));
    for (const { id } of booted) await api('POST', NODES, nodeBody(`node-${id}`, providerId(id)));
    for (const id of gone) await api('DELETE', `${NODES}/node-${id}`);
    for (const { id } of booted) joined.add(id);
    for (const id of gone) joined.delete(id);
  };
  await sync();
  const stop = new AbortController();
  const loop = (async () => {
    for (; !stop.signal.aborted; await sleep(250)) await sync();
  })();
  loop.catch(() => {});
  return () => (stop.abort(), loop);
}

export function workloadOf({ api }: TestCluster) {
  let serial = 0;
  const nodes = async (): Promise<string[]> => (await api('GET', NODES)).items.map((node: any) => node.metadata.name);
  const freeNodes = async () => {
    const busy = new Set((await api('GET', PODS)).items.map((pod: any) => pod.spec.nodeName));
    return (await nodes()).filter((node) => !busy.has(node));
  };
  const create = async (nodeName?: string) => {
    const name = `job-${serial++}`;
    const containers = [{ name: 'job', image: 'job', resources: { requests: { cpu: '3' } } }];
    await api('POST', PODS, { metadata: { name }, spec: { nodeName, containers } });
    return name;
  };

  return {
    nodes,
    async fillNodes() {
      for (const node of await freeNodes()) await create(node);
    },
    /** Pods that fit nowhere, which is what makes the autoscaler grow a group. */
    async submit(count: number) {
      const names = await Promise.all(Array.from({ length: count }, () => create()));
      const status = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };
      await Promise.all(names.map((name) => api('PATCH', `${PODS}/${name}/status`, { status })));
      return names;
    },
    async bind(pods: string[]) {
      const free = await freeNodes();
      for (const name of pods) {
        await api('POST', `${PODS}/${name}/binding`, { metadata: { name }, target: { name: free.pop() } });
      }
    },
    finish: (pods: string[]) => Promise.all(pods.map((name) => api('DELETE', `${PODS}/${name}?gracePeriodSeconds=0`))),
  };
}
