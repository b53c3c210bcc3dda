/** When the guard may lift its scale-in protection. Above the target, lifting it makes AWS terminate instances. */
import type { Census, InstanceId, Protection, World } from '../control/facts.ts';
import { floorOf } from '../kernel/floor.ts';
import type { Verdict } from '../kernel/judge.ts';
import { counted, type Entry, isDenied, type Ledger, nodeOf } from '../kernel/ledger.ts';
import { observe } from '../kernel/observe.ts';
import { NO_SHIELD, type Shield } from './state.ts';

/** The instances whose protection the guard may lift: its own, as far as this census shows them protected. */
export function liftable(claims: Shield | undefined, { instances }: Census): InstanceId[] {
  return instances.filter(({ id, protection }) => protection === 'on' && claims?.ours.has(id)).map(({ id }) => id);
}

/** The instances that may run, though this census lacks them. */
export function unseen(ledger: Ledger, { instances }: Census, world: World): InstanceId[] {
  const shown = new Set(instances.map(({ id }) => id));
  return counted(ledger).flatMap((entry) => (shown.has(entry.id) || isAbsent(entry, world) ? [] : entry.id));
}

/** What `weightAtRisk` would be once the ledger had observed this census. The ledger itself stays as it is. */
export function weightAtRiskAfter(ledger: Ledger, census: Census, world: World): number {
  return weightAtRisk(observe(ledger, { type: 'census', census }, world), census, world);
}

/** The weight that AWS would terminate if nothing were protected. A replacement waits for just that, so it counts. */
function weightAtRisk(ledger: Ledger, census: Census, world: World): number {
  const surge = census.surge.filter(({ why }) => why === 'weight-remainder');
  // Saved state may list instances that went long ago, and a command cannot wait for confirm-after.
  const entries = new Map([...ledger.entries].filter(([, entry]) => !world.nodes || !isAbsent(entry, world)));
  return Math.max(0, floorOf({ ...ledger, entries }, { ...census, surge }, world) - (census.reading ?? 0));
}

/** Undefined if there is nothing to object to. A `lift` is judged on a census of its own. */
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

/** List and probe lack the instance, and no Ready Node says otherwise. */
function isAbsent(entry: Entry, world: World): boolean {
  return isDenied(entry, world) && nodeOf(entry, world) !== 'ready';
}
