/**
 * When the guard may lift its scale-in protection. In a group that is above its desired capacity, lifting it makes AWS
 * terminate instances.
 */
import type { Census, InstanceId, Protection, World } from '../control/facts.ts';
import { floorOf } from '../kernel/floor.ts';
import type { Verdict } from '../kernel/judge.ts';
import { counted, type Entry, isDenied, type Ledger, nodeOf } from '../kernel/ledger.ts';
import { observe } from '../kernel/observe.ts';
import { isProtected, NO_SHIELD, type Shield, type ShieldState } from './state.ts';

/** What `unshield` would do to a group. */
export interface LiftPlan {
  /** The instances whose protection the guard set, and can lift now. */
  readonly liftable: readonly InstanceId[];
  /** Those that it protected, in a state in which AWS does not let the protection be changed. */
  readonly locked: readonly InstanceId[];
  /** Those that it protected and that may still run, though AWS does not list them. */
  readonly unlisted: readonly InstanceId[];
  /** How many instances someone else has protected. */
  readonly others: number;
  /** The weight that AWS would terminate if nothing were protected. */
  readonly atRisk: number;
}

/** The ledger need not have observed the census, and stays as it is. */
export function planLift(claims: Shield | undefined, ledger: Ledger, census: Census, world: World): LiftPlan {
  const isOurs = (id: InstanceId): boolean => claims?.ours.has(id) === true;
  const ours = (wanted: 'on' | 'locked'): InstanceId[] =>
    census.instances.filter(({ id, protection }) => protection === wanted && isOurs(id)).map(({ id }) => id);
  return {
    liftable: ours('on'),
    locked: ours('locked'),
    unlisted: unlistedIn(census, ledger, world).filter(isOurs),
    others: census.instances.filter(({ id, protection }) => isProtected(protection) && !isOurs(id)).length,
    atRisk: weightAtRisk(observe(ledger, { type: 'census', census }, world), census, world),
  };
}

/** The instances that may still run, though this census does not list them. */
export function unlistedIn({ instances }: Census, ledger: Ledger, world: World): InstanceId[] {
  const listed = new Set(instances.map(({ id }) => id));
  return counted(ledger).flatMap((entry) => (listed.has(entry.id) || hasEnded(entry, world) ? [] : entry.id));
}

/** The instances on which the guard's protection may still be, as far as it knows without asking AWS. */
export function stillProtected({ claims, protection }: ShieldState, { entries }: Ledger): InstanceId[] {
  return [...(claims?.ours.keys() ?? [])].filter((id) =>
    protection?.has(id) ? isProtected(protection.get(id)) : entries.has(id) && !entries.get(id)?.gone,
  );
}

/** Why a call to set or lift protection must not go out, if there is a reason. A `lift` needs a census of its own. */
export function objectToProtection(
  write: Protection,
  claims: Shield | undefined,
  ledger: Ledger,
  census: Census | undefined,
  world: World,
): Verdict | undefined {
  const { ours, off } = claims ?? NO_SHIELD;
  if (write.kind === 'lift' && !census) return { outcome: 'unverifiable', reason: 'census-failed' };
  if (!write.instances.every((id) => ours.has(id))) return { outcome: 'refused', reason: 'not-its-protection' };
  if (write.kind === 'protect') return off ? { outcome: 'deferred', reason: 'shield-off' } : undefined;
  const terminates = census && !write.evenIfItTerminates && weightAtRisk(ledger, census, world) > 0;
  return terminates ? { outcome: 'refused', reason: 'would-terminate' } : undefined;
}

/** The weight that AWS would terminate if nothing were protected. That includes an instance that it is replacing. */
function weightAtRisk(ledger: Ledger, census: Census, world: World): number {
  const surge = census.surge.filter(({ why }) => why === 'weight-remainder');
  // Saved state may list instances that went long ago, and a command cannot wait for --confirm-after.
  const entries = new Map([...ledger.entries].filter(([, entry]) => !world.nodes || !hasEnded(entry, world)));
  return Math.max(0, floorOf({ ...ledger, entries }, { ...census, surge }, world) - (census.reading ?? 0));
}

/** Neither the list nor a probe finds the instance, and it has no Ready Node. */
function hasEnded(entry: Entry, world: World): boolean {
  return isDenied(entry, world) && nodeOf(entry, world) !== 'ready';
}
