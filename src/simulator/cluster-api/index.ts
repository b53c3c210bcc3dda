/** A simulated management cluster, and a client that calls it as cluster-autoscaler does. */
import type { Fleet } from '../fleet.ts';
import { serveHttp } from '../http.ts';
import { withKubeconfig } from '../nodes.ts';
import { Rejected, type Rig, type Scaler, type SimulatedCloud } from '../rig.ts';
import { ApiServer, BASE, MARK } from './api-server.ts';

interface Body {
  readonly metadata?: object;
  readonly spec?: { readonly replicas?: number };
  readonly message?: string;
}

const KINDS: Record<number, Rejected['kind']> = { 403: 'refused', 503: 'unverifiable' };

export const rig: Rig = { describes: 'a simulated Cluster API MachineDeployment', start, scaler };

async function start(fleet: Fleet): Promise<SimulatedCloud> {
  const server = new ApiServer(fleet);
  const served = await serveHttp((asked) => server.answer(asked));
  const kept = withKubeconfig(served);
  return {
    ...served,
    settings: { upstream: served.url, upstreamKubeconfig: kept.kubeconfig },
    close: () => kept.close(),
  };
}

function scaler(url: string): Scaler {
  const ask = async (method: string, path: string, sent?: object): Promise<Body> => {
    const headers = { 'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json' };
    const response = await fetch(`${url}${BASE}/${path}`, { method, headers, body: JSON.stringify(sent) });
    const body: Body = JSON.parse(await response.text());
    if (response.ok) return body;
    const { message = '' } = body;
    throw new Rejected((message.startsWith('capacity-guard') && KINDS[response.status]) || 'error', message);
  };
  const read = async (group: string): Promise<number> =>
    (await ask('GET', `machinedeployments/${group}/scale`)).spec?.replicas ?? 0;
  const write = async (group: string, replicas: number): Promise<void> => {
    await ask('PATCH', `machinedeployments/${group}/scale`, { spec: { replicas } });
  };
  const annotate = async (name: string, annotations: object): Promise<void> => {
    const machine = await ask('GET', `machines/${name}`);
    await ask('PUT', `machines/${name}`, { ...machine, metadata: { ...machine.metadata, annotations } });
  };
  return {
    read,
    write,
    async remove(group: string, ids: readonly number[]): Promise<void> {
      let replicas = await read(group);
      for (const id of ids) {
        await annotate(`${group}-${id}`, { [MARK]: 'yes' });
        await write(group, --replicas).catch(async (error: unknown) => {
          await annotate(`${group}-${id}`, {});
          throw error;
        });
      }
    },
    async destroy(group: string): Promise<void> {
      await ask('DELETE', `machinedeployments/${group}`);
    },
  };
}
