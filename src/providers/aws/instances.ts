/** A group's instances as named facts: what each weighs, and whether it holds a slot. */
import { SYSTEM_CLOCK } from '../../lib/clock.ts';
import { ExpiringMap } from '../../transport/expiring-map.ts';
import type { Instance, InstanceId } from '../../control/facts.ts';
import { sizeIn } from './query.ts';

/** Every other state holds a slot, those that AWS may add included. */
const LEAVING = /^(Terminat(ing|ed)|Detach(ing|ed)|(Entering)?Standby|Warmed)(:|$)/;
/** Beyond this many instances, the zone of the least recently seen is forgotten. */
/** Each list and each report of a Node notes its zone again. No instance is in doubt for anywhere near this long. */
const ZONES_KEPT = { ms: 3 * 86_400_000, maxSize: 100_000 };

/** The parts of the API's model that are read, from the SDK or from a relayed reply. */
export interface Row {
  readonly InstanceId?: string | undefined;
  readonly InstanceType?: string | undefined;
  readonly AvailabilityZone?: string | undefined;
  readonly LifecycleState?: string | undefined;
  readonly WeightedCapacity?: string | undefined;
  readonly ProtectedFromScaleIn?: string | boolean | undefined;
}

export interface GroupModel {
  readonly DesiredCapacityType?: string | undefined;
  readonly MixedInstancesPolicy?: { readonly LaunchTemplate?: { readonly Overrides?: readonly Row[] } };
  readonly Instances?: readonly Row[] | undefined;
}

/** A copy. A substring would keep the whole reply in memory for as long as a ledger holds it. */
export function kept(text: string): string {
  return Buffer.from(text).toString();
}

/** Where instances run. The autoscaler matches an instance to its Node by zone and id, so a restored one needs both. */
export class Zones {
  private readonly byId = new ExpiringMap<InstanceId, string>(SYSTEM_CLOCK, ZONES_KEPT);

  note(id: InstanceId, zone: string | undefined): void {
    if (zone) this.byId.set(kept(id), kept(zone));
  }

  of(id: InstanceId): string | undefined {
    return this.byId.get(id);
  }
}

/** An instance that returns to a warm pool ends its work just as a terminated one does. */
export function statusOf({ LifecycleState: state = '' }: Row): 'counts' | 'terminating' | 'holds-no-slot' {
  if (!LEAVING.test(state)) return 'counts';
  return /^(Term|Warmed)/.test(state) ? 'terminating' : 'holds-no-slot';
}

/** Throws if the list is absent or its units cannot be worked out. */
export function instancesOf(group: GroupModel, zones: Zones): Instance[] {
  if (!group.Instances) throw new Error('the reply has no instance list');
  const instances = new Map<InstanceId, Instance>();
  const overrides = group.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  const weighted = overrides.filter((each) => each.WeightedCapacity !== undefined);
  const unit = group.DesiredCapacityType || 'units';
  for (const row of group.Instances) {
    if (!row.InstanceId) throw new Error('an instance in the reply has no id');
    const id = kept(row.InstanceId);
    zones.note(id, row.AvailabilityZone);
    const [status, health] = [statusOf(row), row.LifecycleState === 'Pending' ? ('starting' as const) : undefined];
    const weight = status === 'counts' ? weightOf(row, weighted, unit) : 1;
    instances.set(id, { id, status, health, weight, protection: protectionOf(row) });
  }
  return [...instances.values()];
}

/** AWS sets and lifts protection in three states only. It stays as it is in the others, such as `ReplacingRootVolume`. */
function protectionOf({ LifecycleState: state = '', ProtectedFromScaleIn }: Row): Instance['protection'] {
  const on = String(ProtectedFromScaleIn).toLowerCase() === 'true';
  if (/^(InService|(Entering)?Standby)$/.test(state)) return on ? 'on' : 'off';
  if (LEAVING.test(state)) return undefined;
  return on ? 'locked' : 'pending';
}

function weightOf(row: Row, weighted: readonly Row[], unit: string): number {
  const text =
    row.WeightedCapacity ?? weighted.find((each) => each.InstanceType === row.InstanceType)?.WeightedCapacity;
  if (text === undefined && weighted.length === 0 && unit === 'units') return 1;
  const weight = sizeIn(text);
  if (!weight) throw new Error(`the group is sized in ${unit}, and ${row.InstanceId} has no usable weight`);
  return weight;
}
