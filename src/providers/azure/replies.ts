/** The sizes and VMs in Resource Manager's replies. */
import { asSize, type GroupId, type Instance } from '../../policy/facts.ts';
import type { Readings, Reply } from '../../engine/provider.ts';
import { at, isObject, listAt, parseJson, textAt } from '../../transport/json.ts';
import { jsonReadings, type Placed } from '../sizes.ts';
import { isSet, ROUTES, sizeIn } from './paths.ts';

/** Where an agent pool keeps its counts: a list of `{ size, count }`. */
export const MANUAL = ['properties', 'virtualMachinesProfile', 'scale', 'manual'] as const;

export function readSet(reply: Reply, group: GroupId): Readings {
  const set = parseJson(reply.body, 'the reply');
  if (!isObject(set) || Object.keys(set).length === 0) throw new Error('the reply is not a scale set');
  return jsonReadings(reply, hasCapacity(set) ? [readingOf(set, group, ['sku', 'capacity'])] : []);
}

export function readSets(reply: Reply): Readings {
  const readings: Placed[] = [];
  itemsOf(parseJson(reply.body, 'the reply')).forEach((set, index) => {
    const id = textAt(set, 'id')?.toLowerCase() ?? '';
    if (!isSet(id)) throw new Error('a scale set in the reply has no id');
    if (hasCapacity(set)) readings.push(readingOf(set, id, ['value', index, 'sku', 'capacity']));
  });
  return jsonReadings(reply, readings);
}

export function readPool(reply: Reply, pool: string): Readings {
  return jsonReadings(reply, countsOf(parseJson(reply.body, 'the reply'), pool, []));
}

export function readPools(reply: Reply, pools: string): Readings {
  const readings = itemsOf(parseJson(reply.body, 'the reply')).flatMap((pool, index) => {
    const name = textAt(pool, 'name')?.toLowerCase() ?? '';
    if (!/^[\w-]+$/.test(name)) throw new Error('an agent pool in the reply has no name');
    return countsOf(pool, `${pools}/${name}`, ['value', index]);
  });
  return jsonReadings(reply, readings);
}

/** `whole` says that the request asked for the group's first page, unfiltered. */
export function readVms(reply: Reply, group: GroupId | undefined, whole: boolean): Readings {
  const page = parseJson(reply.body, 'the reply');
  const items = itemsOf(page);
  if (group === undefined) return {};
  const instances = items.map(instanceOf);
  // Under a Flexible set's own path its VMs have ids that no census or Node uses.
  if (instances.some(({ id }) => /\D/.test(ROUTES.setVm.exec(id)?.[2] ?? ''))) return {};
  return { listings: [{ group, instances, page: { first: whole, last: !at(page, 'nextLink') } }] };
}

export function instanceOf(vm: unknown): Instance {
  const id = textAt(vm, 'id')?.toLowerCase();
  if (!id) throw new Error('a VM in the reply has no id');
  const status = isState(at(vm, 'properties', 'provisioningState'), 'deleting') ? 'terminating' : 'counts';
  return { id, weight: 1, status, identity: textAt(vm, 'properties', 'vmId')?.toLowerCase() || undefined };
}

export function isState(value: unknown, state: string): boolean {
  return typeof value === 'string' && value.toLowerCase() === state;
}

/** Older previews of the API give a manual profile `sizes` in place of `size`. Undefined unless that makes one size. */
export function soleSize(size: unknown, sizes: unknown): unknown {
  const all = [size ?? [], sizes ?? []].flat();
  return all.length === 1 ? all[0] : undefined;
}

export function itemsOf(page: unknown): unknown[] {
  const items = at(page, 'value');
  if (!Array.isArray(items)) throw new Error('the reply has no "value" list');
  return items;
}

function countsOf(body: unknown, pool: string, path: Placed['path']): Placed[] {
  return listAt(body, ...MANUAL).flatMap((profile, index) => {
    const [size, count] = [soleSize(at(profile, 'size'), at(profile, 'sizes')), asSize(at(profile, 'count'))];
    return size ? [{ group: sizeIn(pool, size), size: count, path: [...path, ...MANUAL, index, 'count'] }] : [];
  });
}

/** A Flexible set without a VM profile only gathers VMs made elsewhere. It has no capacity, and none must be added. */
function hasCapacity(set: unknown): boolean {
  if (at(set, 'sku') || at(set, 'properties', 'virtualMachineProfile')) return true;
  return !isState(at(set, 'properties', 'orchestrationMode'), 'flexible');
}

function readingOf(set: unknown, group: GroupId, path: Placed['path']): Placed {
  return { group, size: asSize(at(set, 'sku', 'capacity')), identity: textAt(set, 'properties', 'uniqueId'), path };
}
