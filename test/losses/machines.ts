/** A guard before a management cluster, and the autoscaler's calls one by one. A write resolves to its status. */
import { MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { send } from '../azure/support.ts';
import { writeKubeconfig } from '../kubernetes/fake-api.ts';
import { type ClusterOptions, ManagementCluster } from '../support/management-cluster.ts';
import { skippingClock, startGuard } from '../support/stage.ts';

export async function guardedCluster(
  names: string,
  options: ClusterOptions = {},
  settings = {},
  clock = skippingClock(),
) {
  const cluster = new ManagementCluster(names, options, clock.now);
  const upstream = await cluster.listen();
  const upstreamKubeconfig = writeKubeconfig({ server: upstream }, {});
  const guard = await startGuard({ provider: 'cluster-api', upstream, upstreamKubeconfig, ...settings }, clock);

  const ask = (method: string, path: string, sent?: object) => {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    return send(guard.url, method, path, sent, { 'content-type': type });
  };
  const patch = async (path: string, sent: object) => (await ask('PATCH', path, sent)).status;
  const machinePath = (name: string) => `${cluster.base}/machines/${name}`;
  /** A GET and a PUT. An undefined value removes its annotation. */
  const annotate = async (name: string, annotations: Record<string, string | undefined>) => {
    const { json: machine } = await ask('GET', machinePath(name));
    Object.assign(machine.metadata.annotations, annotations);
    return (await ask('PUT', machinePath(name), machine)).status;
  };
  const read = async (): Promise<number> => (await ask('GET', `${cluster.path}/scale`)).json.spec.replicas ?? 0;
  const scale = (replicas: number) => patch(`${cluster.path}/scale`, { spec: { replicas } });
  const mark = (name: string) => annotate(name, { [MARK]: new Date(clock.now()).toISOString() });
  const unmark = (name: string) => annotate(name, { [MARK]: undefined });
  /** Marks a Machine and lowers the size by one. A refused mark ends it there. */
  const remove = async (name: string) => {
    const replicas = await read();
    const status = await mark(name);
    return status === 200 ? scale(replicas - 1) : status;
  };
  return { ...guard, cluster, patch, machinePath, annotate, read, scale, mark, unmark, remove };
}
