/** The autoscaler's Azure provider up to 1.34, on Uniform scale sets: one attempt at each call. */
import { sleep } from '../../../src/lib/clock.ts';
import { COMPUTE, setId } from '../../../src/simulator/azure/models.ts';
import { MINUTE, SECOND } from '../model/time.ts';
import type { Client, Surroundings } from './client.ts';
import { rejection } from './wire.ts';

export const VERSION = '?api-version=2022-03-01';
export const HEADERS = { authorization: 'Bearer token', 'content-type': 'application/json' };
const POLL = { every: 30 * SECOND, most: 30 * MINUTE };

export const pathOf = (link: string) => link.replace(/^http:\/\/[^/]+/, '');

export function azure({ wire, clock, audit }: Surroundings): Client {
  const sizes = new Map<string, number>();
  const lists = new Map<string, { at: number; vms: Map<number, string> }>();
  /** A 429 blocks all reads or all writes of one client, for every set. */
  const blocked = new Map<string, number>();
  let refreshedAt = -Infinity;

  async function ask(method: string, path: string, sent?: object) {
    const lane = `${method === 'GET'} ${/virtualMachines\b|operations/.exec(path)?.[0]}`;
    if (clock.now() < (blocked.get(lane) ?? 0)) throw new Error('the client is throttled');
    const { status, headers, body } = await wire.http({ method, path, headers: HEADERS, body: JSON.stringify(sent) });
    const json = JSON.parse(String(body) || '{}');
    if (status === 429) blocked.set(lane, clock.now() + Number(headers['retry-after'] ?? 0) * SECOND);
    if (status >= 300) throw rejection(json.error?.message ?? `status ${status}`, status < 500);
    return { json, headers };
  }

  async function list(path: string): Promise<any[]> {
    const { json } = await ask('GET', path);
    return json.nextLink ? [...json.value, ...(await list(pathOf(json.nextLink)))] : json.value;
  }

  async function instances(group: string): Promise<number[]> {
    let known = lists.get(group);
    if (!known || known.vms.size !== sizes.get(group) || clock.now() - known.at >= 5 * MINUTE) {
      const vms = await list(`${setId(group)}/virtualMachines${VERSION}&%24expand=instanceView`).catch((error) => {
        // Throttled, it goes on with what it has.
        if (known && /throttled|too many/i.test(error.message)) return undefined;
        throw error;
      });
      const states = vms?.map((vm) => [Number(vm.instanceId), vm.properties.provisioningState] as const);
      lists.set(group, (known = { at: clock.now(), vms: states ? new Map(states) : known!.vms }));
    }
    return [...known.vms].flatMap(([id, state]) => (state === 'Deleting' ? [] : [id]));
  }

  /** Follows a write to its end in the background. */
  async function poll(group: string, path: string, stateOf: (json: any) => string): Promise<void> {
    for (const end = clock.now() + POLL.most; clock.now() < end;) {
      await sleep(clock, POLL.every);
      const reply = await ask('GET', path).catch(() => undefined);
      if (reply && /Succeeded|Failed/.test(stateOf(reply.json))) break;
    }
    lists.get(group)!.at = -Infinity;
  }

  return {
    async refresh() {
      if (clock.now() - refreshedAt < MINUTE) return;
      const began = clock.now();
      for (const set of await list(`${COMPUTE}/virtualMachineScaleSets${VERSION}`))
        sizes.set(set.name, set.sku.capacity);
      await list(`${COMPUTE}/virtualMachines${VERSION}`);
      for (const group of sizes.keys()) {
        if (group.startsWith('spot')) sizes.set(group, (await ask('GET', setId(group) + VERSION)).json.sku.capacity);
        await instances(group);
      }
      refreshedAt = began;
    },
    size: async (group) => sizes.get(group)!,
    instances,
    async increase(group, by) {
      const size = sizes.get(group)! + by;
      const sent = { location: 'eastus', sku: { name: 'Standard_NC6s_v3', tier: 'Standard', capacity: size } };
      await audit(group, { size }, () => ask('PUT', setId(group) + VERSION, sent));
      sizes.set(group, size);
      void poll(group, setId(group) + VERSION, (set) => set.properties.provisioningState);
    },
    // It writes nothing, and only drops its cache.
    decrease: async (group) => void (lists.get(group)!.at = -Infinity),
    async remove(group, ids) {
      const sent = { instanceIds: ids.map(String) };
      const { headers } = await audit(group, 'named', () => ask('POST', `${setId(group)}/delete${VERSION}`, sent));
      sizes.set(group, sizes.get(group)! - ids.length);
      for (const id of ids) lists.get(group)!.vms.set(id, 'Deleting');
      void poll(group, pathOf(String(headers['azure-asyncoperation'])), ({ status }) => status);
    },
  };
}
