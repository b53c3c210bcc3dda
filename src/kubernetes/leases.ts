/** The Leases that kubelets renew every 10 s. They are read on demand, never watched: they change all the time. */
import type { Kubelet } from '../engine/ports.ts';
import { header } from '../transport/headers.ts';
import { at, listAt, parseJson, textAt } from '../transport/json.ts';
import type { KubeClient } from './client.ts';

export const LEASE_NAMESPACE = 'kube-node-lease';
const LEASES = `/apis/coordination.k8s.io/v1/namespaces/${LEASE_NAMESPACE}/leases`;
/** For more Nodes than this, one list costs the API server less than a request for each. */
const MAX_SINGLE_READS = 32;
/** A Lease is about 1 KB of JSON. */
const PAGE_SIZE = 1000;

type Lease = NonNullable<Kubelet['lease']>;

/** By Node name. Leaves out each Lease that is missing or was not read before `signal` fired. Never rejects. */
export async function readLeases(
  client: KubeClient,
  nodes: ReadonlySet<string>,
  signal: AbortSignal,
): Promise<Map<string, Lease>> {
  const leases = new Map<string, Lease>();
  const keep = (object: unknown, serverTime: number): void => {
    const name = textAt(object, 'metadata', 'name') ?? '';
    const lease = nodes.has(name) ? leaseOf(object, serverTime) : undefined;
    if (lease) leases.set(name, lease);
  };
  const readOne = async (node: string): Promise<void> => {
    const { body, serverTime } = await get(client, `${LEASES}/${encodeURIComponent(node)}`, signal);
    keep(body, serverTime);
  };
  const readAll = async (): Promise<void> => {
    const query = new URLSearchParams({ limit: String(PAGE_SIZE) });
    // Every page shows the Leases as they were at the time of the first.
    let listedAt: number | undefined;
    while (leases.size < nodes.size) {
      const { body, serverTime } = await get(client, `${LEASES}?${query.toString()}`, signal);
      listedAt ??= serverTime;
      for (const object of listAt(body, 'items')) keep(object, listedAt);
      const next = textAt(body, 'metadata', 'continue');
      if (!next) return;
      query.set('continue', next);
    }
  };
  await Promise.allSettled(nodes.size > MAX_SINGLE_READS ? [readAll()] : [...nodes].map(readOne));
  return leases;
}

/** `serverTime` is the reply's `Date` header, or NaN. */
async function get(
  client: KubeClient,
  path: string,
  signal: AbortSignal,
): Promise<{ body: unknown; serverTime: number }> {
  const headers = { accept: 'application/json', 'user-agent': 'capacity-guard' };
  const reply = await client.send({ method: 'GET', path, headers }, signal);
  if (reply.status !== 200) throw new Error(`cannot read leases: ${reply.status}`);
  return { body: parseJson(reply.body, 'a Lease'), serverTime: Date.parse(header(reply.headers, 'date') ?? '') };
}

/** The API server stamps the `managedFields` entry that owns `renewTime` at each renewal, by its own clock. */
function leaseOf(object: unknown, serverTime: number): Lease | undefined {
  const renewTime = textAt(object, 'spec', 'renewTime');
  if (!renewTime) return undefined;
  const stamps = listAt(object, 'metadata', 'managedFields')
    .filter((entry) => at(entry, 'fieldsV1', 'f:spec', 'f:renewTime') !== undefined)
    .map((entry) => Date.parse(textAt(entry, 'time') ?? ''));
  const ageMs = serverTime - Math.max(...stamps);
  return Number.isFinite(ageMs) ? { renewTime, ageMs: Math.max(0, ageMs) } : { renewTime };
}
