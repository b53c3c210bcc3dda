/** Resource Manager paths and ids. Azure ignores letter case, so groups and instances are lower-cased resource ids. */
import type { GroupId, InstanceId } from '../../control/facts.ts';
import type { Located } from '../../engine/provider.ts';
import { split } from '../../transport/target.ts';

const SUBSCRIPTION = '/subscriptions/[^/]+';
const RESOURCE_GROUP = `${SUBSCRIPTION}/resourcegroups/[^/]+`;
const COMPUTE = '/providers/microsoft\\.compute';
const SET = `${RESOURCE_GROUP}${COMPUTE}/virtualmachinescalesets/[^/]+`;
const VM = `${RESOURCE_GROUP}${COMPUTE}/virtualmachines/[^/]+`;
const POOLS = `${RESOURCE_GROUP}/providers/microsoft\\.containerservice/managedclusters/[^/]+/agentpools`;
const ANY_SCOPE = `(?:${SUBSCRIPTION}|${RESOURCE_GROUP})${COMPUTE}`;

/** Each matches a whole canonical path. */
export const ROUTES = {
  sets: new RegExp(`^${ANY_SCOPE}/virtualmachinescalesets$`),
  vms: new RegExp(`^${ANY_SCOPE}/virtualmachines$`),
  /** Captures the set and what follows it, if anything. */
  set: new RegExp(`^(${SET})(?:/([^/]+))?$`),
  /** Captures the set, the instance id and an action, if any. */
  setVm: new RegExp(`^(${SET})/virtualmachines/([^/]+)(?:/([^/]+))?$`),
  /** Captures the VM and an action, if any. */
  vm: new RegExp(`^(${VM})(?:/([^/]+))?$`),
  pools: new RegExp(`^${POOLS}$`),
  /** Captures the agent pool and an action, if any. */
  pool: new RegExp(`^(${POOLS}/[^/]+)(?:/([^/]+))?$`),
} as const;

/** What a server could read in more than one way: separators, wildcards, controls, and a trailing dot or space. */
const AMBIGUOUS_SEGMENT = /[/\\%;?#*\p{Cc}]|^\s|[.\s]$/u;

/** The path, decoded and lower-cased, without its query or empty segments. Undefined if its meaning is not certain. */
export function canonical(target: string): string | undefined {
  let path = '';
  for (const raw of split(target).path.split('/')) {
    if (raw === '') continue;
    let segment: string;
    try {
      segment = decodeURIComponent(raw);
    } catch {
      return undefined;
    }
    // A raw byte above ASCII has no one encoding.
    if (AMBIGUOUS_SEGMENT.test(segment) || /[^!-~]/.test(raw)) return undefined;
    path += `/${segment}`;
  }
  return path.toLowerCase();
}

/** The query with its keys in lower case. */
export function queryOf(target: string): Map<string, string> {
  const pairs = [...new URLSearchParams(split(target).query)];
  return new Map(pairs.map(([key, value]) => [key.toLowerCase(), value]));
}

export function partsOf(id: string): { subscription: string; resourceGroup: string; name: string } {
  const segments = id.split('/');
  return { subscription: segments[2] ?? '', resourceGroup: segments[4] ?? '', name: segments.at(-1) ?? '' };
}

export function isSet(id: string): boolean {
  return ROUTES.set.exec(id)?.[1] === id;
}

/** A call names a Uniform set's VM by its number and a Flexible set's by its name. */
export function instanceIn(set: GroupId, name: string): InstanceId {
  if (/^\d+$/.test(name)) return `${set}/virtualmachines/${name.replace(/^0+(?=\d)/, '')}`;
  return `${set.split('/', 7).join('/')}/virtualmachines/${name.toLowerCase()}`;
}

/** The group of an agent pool's VMs of one size. Azure has no such resource, so the id is the guard's own. */
export function sizeIn(pool: string, size: unknown): GroupId {
  if (typeof size !== 'string' || !/^[\w-]+$/.test(size)) throw new Error('a VM size is missing or malformed');
  return `${pool}/${size.toLowerCase()}`;
}

/** Undefined for a scale set. */
export function poolOf(group: GroupId): string | undefined {
  return ROUTES.pool.exec(group)?.[1];
}

/** As the autoscaler names it: `SET`, or `POOL/SIZE`. */
export function nameOf(group: GroupId): string {
  return group
    .split('/')
    .slice(poolOf(group) ? -2 : -1)
    .join('/');
}

export function locate(providerId: string): Located | undefined {
  const id = /^azure:\/\/(.+)$/.exec(providerId.toLowerCase())?.[1] ?? '';
  const group = ROUTES.setVm.exec(id)?.[1];
  if (group !== undefined) return { id, group };
  return ROUTES.vm.test(id) ? { id } : undefined;
}
