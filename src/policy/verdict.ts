/** The two rules: what to serve for a reading, and whether a write may pass. */
import { type Evidence, standingFloor, weigh } from './floor.ts';
import { missingMembers, pendingDeletes, recordDelete } from './ledger.ts';
import type { Census, InstanceId, Ledger, World } from './model.ts';
import type { Reconciled } from './reconcile.ts';

/** A write that may change how many instances a group holds. */
export type Write =
  | { readonly to: number }
  /** Lowers the target only if it stands above this. */
  | { readonly atMost: number }
  /** Added to the provider's own reading, however wrong that is. */
  | { readonly by: number }
  /** A named delete that the provider may carry out as its own reading less the number of names. */
  | { readonly without: readonly InstanceId[] };

export type Verdict =
  /** `target` is the group's target once the cloud accepts. A clamped write may go out only with the delta `by`. */
  | { readonly outcome: 'forwarded'; readonly target: number }
  | { readonly outcome: 'clamped'; readonly target: number; readonly by: number; readonly evidence: Evidence }
  /** `waiting`: unfinished probes or an unconfirmed named delete may yet excuse the write. */
  | { readonly outcome: 'refused' | 'deferred' | 'waiting'; readonly target: number; readonly evidence: Evidence }
  | { readonly outcome: 'unverifiable'; readonly cause: string };

/** The size to serve when no census could be had in time. Undefined when there is no usable number at all. */
export function serveUnconfirmed(ledger: Ledger, reading: number | undefined, world: World): number | undefined {
  // With no history, a list outweighs only a reading of nothing: against any other it may be showing a surge.
  if (ledger.trusted === undefined) return reading || (ledger.shown ?? reading);
  return Math.max(reading ?? 0, standingFloor(ledger, world));
}

/** A census with no reading and no instance shows nothing, and 0 must not be made of nothing. */
export function isBlank(ledger: Ledger, census: Census): boolean {
  return (
    census.reading === undefined && ledger.trusted === undefined && !ledger.members.size && !census.instances.length
  );
}

/** Judges a write on a ledger that was just reconciled with this census. */
export function judge({ ledger, unprobed }: Reconciled, census: Census, write: Write, world: World): Verdict {
  const target = targetOf(write, census.reading);
  if (target === undefined) return { outcome: 'unverifiable', cause: 'the provider reports no size to add it to' };
  const named = 'without' in write ? write.without : [];
  const evidence = weighWithout(named, ledger, census, world);
  const trusted = ledger.trusted ?? 0;

  if (target >= evidence.floor) {
    if (census.launching && target < trusted) return { outcome: 'deferred', target, evidence };
    return { outcome: 'forwarded', target: 'atMost' in write ? Math.min(target, trusted) : target };
  }
  const doubtful = [...pendingDeletes(ledger), ...(unprobed ? missingMembers(ledger) : [])];
  const atBest = weighWithout(
    [...named, ...doubtful],
    { ...ledger, suspect: ledger.suspect && !unprobed },
    census,
    world,
  );
  // While probes are out, they also decide between a refusal and a mere deferral.
  if (target >= (unprobed ? atBest.held : atBest.floor)) return { outcome: 'waiting', target, evidence };

  const decreasedFrom = 'by' in write && write.by < 0 ? target - write.by : 0;
  if (decreasedFrom > evidence.floor) {
    return { outcome: 'clamped', target: evidence.floor, by: evidence.floor - decreasedFrom, evidence };
  }
  const settlingAlone = target >= evidence.held || decreasedFrom > evidence.held;
  return { outcome: settlingAlone ? 'deferred' : 'refused', target, evidence };
}

/** The verdict on a write that can wait no longer. */
export function giveUp(verdict: Verdict): Verdict {
  return verdict.outcome === 'waiting' && verdict.target >= verdict.evidence.held
    ? { ...verdict, outcome: 'deferred' }
    : verdict;
}

/** Judges a write whose census failed. */
export function judgeBlind(ledger: Ledger, write: Write, allowGrowth: boolean, cause: string, world: World): Verdict {
  const { trusted } = ledger;
  const target = targetOf(write, undefined);
  if (!allowGrowth || trusted === undefined || target === undefined) return { outcome: 'unverifiable', cause };
  if (target < Math.max(trusted, ledger.shown ?? 0, standingFloor(ledger, world)))
    return { outcome: 'unverifiable', cause };
  return { outcome: 'forwarded', target: 'atMost' in write ? trusted : target };
}

/** The size that a write asks for. Undefined if that depends on a reading and there is none. */
export function targetOf(write: Write, reading: number | undefined): number | undefined {
  if ('to' in write) return write.to;
  if ('atMost' in write) return write.atMost;
  if (reading === undefined) return undefined;
  return reading + ('by' in write ? write.by : -write.without.length);
}

/** The weight that has come to stand above a lowered target, as the size that would keep it. */
export function lateLaunch(ledger: Ledger, census: Census, world: World): number | undefined {
  // Any other reading is wrong or someone else's write, and "raising" from it could lower the real target.
  if (!ledger.lowering || census.reading !== ledger.lowering.target) return undefined;
  const { listed, surge } = weigh(ledger, census, world);
  return listed - surge > census.reading ? listed - surge : undefined;
}

/** The evidence as it would be once these instances had been deleted by name. */
function weighWithout(ids: readonly InstanceId[], ledger: Ledger, census: Census, world: World): Evidence {
  return weigh(ids.length > 0 ? recordDelete(ledger, { ids, shrinks: true }, true, world) : ledger, census, world);
}
