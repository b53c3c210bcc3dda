/** A MachineDeployment under the real controllers, a guard before it, and the calls that the autoscaler would make. */
import { setTimeout as sleep } from 'node:timers/promises';
import { startGuard } from '../support/stage.ts';
import { API, baseOf, MANAGEMENT_RULES, MARK } from '../tools/support/cluster-api.ts';
import type { TestCluster } from '../tools/support/cluster.ts';
import { until } from './manager.ts';
import { CLUSTER, PODS, refTo, VERSION } from './providers.ts';

export const SIZE = 4;
let serial = 0;

/** Resolves once its Machines run and the guard has read it. `version` is the one in which the autoscaler calls. */
export async function deploy(
  cluster: TestCluster,
  { strategy = undefined as object | undefined, version = 'v1beta2' } = {},
) {
  const { api } = cluster;
  const name = `gpu${serial++}`;
  const path = `${baseOf()}/machinedeployments/${name}`;
  const selector = { matchLabels: { [`${API}/deployment-name`]: name } };
  const machineSpec = {
    clusterName: CLUSTER,
    version: VERSION,
    bootstrap: { configRef: refTo('TestConfigTemplate') },
    infrastructureRef: refTo('TestMachineTemplate'),
  };
  await api('POST', `${baseOf()}/machinedeployments`, {
    apiVersion: `${API}/v1beta2`,
    kind: 'MachineDeployment',
    metadata: { name },
    spec: {
      clusterName: CLUSTER,
      replicas: SIZE,
      selector,
      rollout: strategy && { strategy },
      template: { metadata: { labels: selector.matchLabels }, spec: machineSpec },
    },
  });

  const list = async (plural: string): Promise<any[]> =>
    (await api('GET', `${baseOf()}/${plural}?labelSelector=${API}/deployment-name=${name}`)).items;
  const isRunning = ({ metadata, status }: any) => !metadata.deletionTimestamp && status?.phase === 'Running';
  const running = async () => (await list('machines')).filter(isRunning).map(({ metadata }): string => metadata.name);

  /** Waits until the controllers have acted on the latest change and these many Machines are left. Gives those that run. */
  async function settlesAt(count: number, unfilled = 0) {
    await until(`${name} has ${count} running Machines and ${unfilled} others`, async () => {
      const owners = [await api('GET', path), ...(await list('machinesets'))];
      const machines = await list('machines');
      return (
        owners.every(({ metadata, status }) => status.observedGeneration === metadata.generation) &&
        owners[0].status.replicas === count + unfilled &&
        machines.length === count + unfilled &&
        machines.filter(isRunning).length === count
      );
    });
    return running();
  }

  const first = await settlesAt(SIZE);
  const upstreamKubeconfig = (await cluster.user(MANAGEMENT_RULES)).kubeconfig;
  const guard = await startGuard({
    provider: 'cluster-api',
    upstream: cluster.url,
    upstreamKubeconfig,
    kubeconfig: cluster.kubeconfig,
  });
  async function call(method: string, resource: string, body?: object) {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const request = { method, headers: { 'content-type': type }, body: JSON.stringify(body) };
    const reply = await fetch(`${guard.url}${baseOf(version)}/${resource}`, request);
    return { code: reply.status, body: (await reply.json()) as any };
  }
  const scale = `machinedeployments/${name}/scale`;
  const servedSize = async (): Promise<number> => (await call('GET', scale)).body.spec.replicas;
  const scaleTo = async (replicas: number) => (await call('PATCH', scale, { spec: { replicas } })).code;

  /** A conflict means that a controller has written the Machine meanwhile. */
  async function setMark(machine: string, value: string | undefined): Promise<number> {
    const { body } = await call('GET', `machines/${machine}`);
    body.metadata.annotations = { ...body.metadata.annotations, [MARK]: value };
    const { code } = await call('PUT', `machines/${machine}`, body);
    return code === 409 ? setMark(machine, value) : code;
  }

  /** As the autoscaler does it: taint, drain, mark, lower by one, and take the mark back if that fails. */
  async function scaleDown(machine: string) {
    const taint = { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' };
    await api('PATCH', `/api/v1/nodes/${machine}`, { spec: { taints: [taint] } });
    await api('DELETE', `${PODS}/${machine}`);
    const size = await servedSize();
    const marked = await setMark(machine, 'yes');
    if (marked !== 200) return `the mark got ${marked}`;
    const lowered = await scaleTo(size - 1);
    return lowered === 200
      ? 'passed'
      : `the lowering got ${lowered}, the unmarking ${await setMark(machine, undefined)}`;
  }

  const losses = () => guard.events.flatMap((event) => (event.type === 'instances-lost' ? event.instances : []));
  /** The Nodes that the guard has reported lost, once the autoscaler has gone on reading for a quarter of an hour. */
  async function lostNodes() {
    for (let read = 0; read < 15; read += 1) {
      await servedSize();
      await sleep(300);
      guard.clock.skip(60_000);
    }
    return losses()
      .map(({ node }) => String(node))
      .toSorted();
  }

  await servedSize();
  return {
    name,
    /** The Machines that ran at the start. */
    first: first as [string, string, string, string],
    guard,
    list,
    running,
    settlesAt,
    servedSize,
    scaleTo,
    setMark,
    scaleDown,
    selector,
    replicas: async (): Promise<number> => (await api('GET', path)).spec.replicas,
    /** Around the guard. */
    edit: (spec: object) => api('PATCH', path, { spec }),
    rollOut: (to = 'v1.33.0') => api('PATCH', path, { spec: { template: { spec: { version: to } } } }),
    lostNodes,
  };
}
