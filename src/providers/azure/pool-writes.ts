/** What a write to an AKS agent pool means. Azure is asked, because a size that the call leaves out may go too. */
import type { GroupId } from '../../control/facts.ts';
import type { Call, Intent } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { answered } from '../adapter.ts';
import { bodyWithin, field, namesOf, type Shape, sizeOf, withFewerNames } from './body.ts';
import { sizeIn } from './paths.ts';
import { getPool, isVmsPool, surveyPool, vmsPathOf } from './pools.ts';
import { soleSize } from './replies.ts';
import type { Session } from './session.ts';

/** The counts that a call sets. */
interface Counts {
  readonly bySize: ReadonlyMap<GroupId, number>;
  /** Every other size goes to 0. */
  readonly exclusive: boolean;
  /** `properties.count`, which is for the whole pool. */
  readonly total?: number | undefined;
}

/** All that the autoscaler sends to resize a pool, and `count`, which is checked as a size. */
const RESIZE: Shape = {
  properties: {
    type: true,
    mode: true,
    count: true,
    virtualmachinesprofile: {
      scale: {
        manual: { size: true, sizes: true, count: true },
        autoscale: { size: true, sizes: true, mincount: true, maxcount: true },
      },
    },
  },
};

const EMPTIED: Counts = { bySize: new Map(), exclusive: true };

export async function classifyPoolWrite(
  call: Call,
  pool: string,
  action: string | undefined,
  session: Session,
): Promise<Intent | undefined> {
  if (action === undefined && call.method === 'PUT') return resize(pool, countsOf(call, pool), session);
  if (action === undefined && call.method === 'DELETE') return resize(pool, EMPTIED, session);
  if (action !== 'deletemachines' || call.method !== 'POST') return undefined;

  const names = namesOf(field(bodyWithin({ machinenames: true }, call), 'machineNames'), 'machineNames');
  if (names.length === 0) return resize(pool, EMPTIED, session);
  const vms = await answered(vmsPathOf(session, pool));
  const ids = names.map((name) => `${vms}/${name.toLowerCase()}`);
  return { kind: 'delete', ids, lowers: 'per-instance', rewrite: withFewerNames(call, 'machineNames', names, ids) };
}

function countsOf(call: Call, pool: string): Counts {
  const properties = field(bodyWithin(RESIZE, call), 'properties');
  const scale = field(properties, 'virtualMachinesProfile', 'scale');
  const autoscale = [field(scale, 'autoscale') ?? []].flat();
  if (autoscale.length > 0) throw new Error('it sets an autoscale profile, which leaves the count to Azure');

  const bySize = new Map<GroupId, number>();
  const manual = field(scale, 'manual');
  if (manual !== undefined && !Array.isArray(manual)) throw new Error('scale.manual is not a list');
  for (const profile of manual ?? []) {
    const group = sizeIn(pool, soleSize(field(profile, 'size'), field(profile, 'sizes')));
    if (bySize.has(group)) throw new Error('scale.manual repeats a size');
    bySize.set(group, sizeOf(field(profile, 'count'), 'a count in scale.manual'));
  }
  const [target, sku] = [header(call.headers, 'target-count'), header(call.headers, 'sku')];
  if (target !== undefined || sku !== undefined) {
    const [group, count] = [sizeIn(pool, sku), sizeOf(target, 'the Target-Count header')];
    if (manual && bySize.get(group) !== count) throw new Error('the Target-Count header and the body disagree');
    bySize.set(group, count);
  }
  const count = field(properties, 'count');
  const total = count === undefined ? undefined : sizeOf(count, 'properties.count');
  if (!manual && bySize.size === 0 && total === undefined) throw new Error('it gives the agent pool no count');
  return { bySize, exclusive: manual !== undefined, total };
}

async function resize(
  pool: string,
  { bySize, exclusive, total }: Counts,
  session: Session,
): Promise<Intent | undefined> {
  const body = await answered(getPool(session, pool));
  // The autoscaler resizes any other pool through its scale set.
  if (!isVmsPool(body)) return undefined;
  const others = exclusive || total !== undefined ? (await answered(surveyPool(session, pool, body))).keys() : [];
  const groups = [...new Set([...bySize.keys(), ...others])];
  if (groups.length === 0) throw new Error('the agent pool shows no VM size');

  // Azure may go by either number, so the lower one is checked.
  const stated = (group: GroupId): number => bySize.get(group) ?? (exclusive ? 0 : Infinity);
  const writes = groups.map((group) => ({
    kind: 'set' as const,
    group,
    size: Math.min(stated(group), (groups.length === 1 ? total : undefined) ?? Infinity),
  }));
  if (total !== undefined && total < writes.reduce((sum, { size }) => sum + size, 0)) {
    throw new Error('properties.count does not say which VM size it changes');
  }
  return { kind: 'several', writes };
}
