/** A provider of the least forgiving kind: it carries out every write as its own reading plus or minus something. */
import type { Fleet, Pool } from '../fleet.ts';
import type { Decoded, Fields } from './wire.ts';

export class Status extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

const MAX_SIZE = 1000;
const STATES = { running: 1, starting: 2, deleting: 3 };
const [UNKNOWN, NOT_FOUND, RESOURCE_EXHAUSTED, UNIMPLEMENTED] = [2, 5, 8, 12];

/** The instance's id in lists, and the `spec.providerID` of its Node. */
export function providerId(group: string, machine: number): string {
  return `simulated://${encodeURIComponent(group)}/${machine}`;
}

export function describe({ name }: Pool): Fields {
  return { 1: name, 2: 0, 3: MAX_SIZE, 4: `simulated group ${name}` };
}

export function answer(fleet: Fleet, method: string, request: Decoded): Fields {
  const poolIn = (field: number): Pool => {
    const pool = fleet.pools.get(request.text(field));
    if (!pool) throw new Status(NOT_FOUND, `no node group named ${request.text(field)}`);
    return pool;
  };
  const readable = (): Pool => {
    if (poolIn(1).lies.throttled) throw new Status(RESOURCE_EXHAUSTED, 'too many requests');
    return poolIn(1);
  };

  switch (method) {
    case 'NodeGroups':
      return { 1: [...fleet.pools.values()].map(describe) };
    case 'NodeGroupTargetSize':
      return { 1: readable().reported() ?? 0 };
    case 'NodeGroupNodes': {
      const pool = readable();
      return {
        1: pool.listed().map((each) => ({ 1: providerId(pool.name, each.id), 2: { 1: STATES[pool.stateOf(each)] } })),
      };
    }
    case 'NodeGroupIncreaseSize':
    case 'NodeGroupDecreaseTargetSize': {
      const target = (poolIn(2).reported() ?? 0) + request.int(1);
      if (request.int(1) > 0 && target > MAX_SIZE) throw new Status(UNKNOWN, `${target} is above the maximum size`);
      poolIn(2).resize(Math.max(0, target));
      return {};
    }
    case 'NodeGroupDeleteNodes': {
      const pool = poolIn(2);
      const target = (pool.reported() ?? 0) - request.messages(1).length;
      pool.remove(machinesIn(pool, request), true);
      pool.resize(Math.max(0, target));
      return {};
    }
    default:
      throw new Status(UNIMPLEMENTED, `${method} is not implemented`);
  }
}

/** The pool's instances among the nodes that a request names. */
export function machinesIn(pool: Pool, request: Decoded): number[] {
  const named = new Set(request.messages(1).map((node) => node.text(1)));
  return pool.all().flatMap(({ id }) => (named.has(providerId(pool.name, id)) ? [id] : []));
}
