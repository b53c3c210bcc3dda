/**
 * The autoscaler's Cluster API provider from 1.33. It plans from its informers, whose watches the guard only relays,
 * so here they read the fleet. It gets each group's Scale once in a loop, the least that the real one does.
 */
import { BASE, MARK } from '../../../src/simulator/cluster-api/api-server.ts';
import type { Fleet } from '../../../src/simulator/fleet.ts';
import { type Client, type Effect, mutex, type Surroundings } from './client.ts';
import { rejection, type Request } from './wire.ts';

export const scaleOf = (group: string) => `machinedeployments/${group}/scale`;

export function request(method: string, path: string, sent?: object): Request {
  const headers = { 'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json' };
  return { method, path: `${BASE}/${path}`, headers, body: JSON.stringify(sent) };
}

export function clusterApi({ wire, groups, audit }: Surroundings, informers: Fleet): Client {
  const locked = mutex();

  async function ask(method: string, path: string, sent?: object) {
    const { status, body } = await wire.http(request(method, path, sent));
    const json = JSON.parse(String(body));
    if (status >= 300) throw rejection(json.message, status < 500);
    return json;
  }

  const replicas = async (group: string): Promise<number> => (await ask('GET', scaleOf(group))).spec.replicas ?? 0;

  async function set(group: string, size: number, effect: Effect = { size }) {
    await audit(group, effect, () => ask('PATCH', scaleOf(group), { spec: { replicas: size } }));
  }

  async function annotate(name: string, annotations: object) {
    const machine = await ask('GET', `machines/${name}`);
    await ask('PUT', `machines/${name}`, { ...machine, metadata: { ...machine.metadata, annotations } });
  }

  return {
    async refresh() {
      await Promise.all(groups.map(replicas));
    },
    size: async (group) => informers.pools.get(group)!.target,
    instances: async (group) => (informers.pools.get(group)?.live() ?? []).map(({ id }) => id),
    increase: async (group, by) => set(group, (await replicas(group)) + by),
    decrease: async (group, by) => set(group, (await replicas(group)) - by),
    remove: (group, ids) =>
      locked(async () => {
        let size = await replicas(group);
        for (const id of ids) {
          await annotate(`${group}-${id}`, { [MARK]: 'yes' });
          await set(group, --size, 'named').catch(async (error: unknown) => {
            await annotate(`${group}-${id}`, {});
            throw error;
          });
        }
      }),
  };
}
