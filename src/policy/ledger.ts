/** How writes and operators change a ledger. Every exported rule returns a new one. */
import type { Change, Instance, InstanceId, Ledger, Member, NamedDelete, World } from './model.ts';

/** A private copy of a ledger, for a rule to edit before returning it. */
export type Draft = { -readonly [K in keyof Ledger]: Ledger[K] } & {
  members: Map<InstanceId, Member>;
  deletes: Map<InstanceId, NamedDelete>;
  departed: Map<InstanceId, number>;
};

export function draftOf(ledger: Ledger): Draft {
  const { identity, trusted, shown, suspect, raise, lowering } = ledger;
  const [members, deletes, departed] = [new Map(ledger.members), new Map(ledger.deletes), new Map(ledger.departed)];
  // With a spread, V8 would give each ledger a shape of its own, and a list of many groups would be slow to judge.
  return { identity, trusted, shown, suspect, members, deletes, departed, raise, lowering } satisfies Record<
    keyof Ledger,
    unknown
  >;
}

/** Takes the weight of an instance that was deleted by name off the targets that included it. */
export function subtractNamed(
  draft: Draft,
  weight: number,
  { at, shrinks }: Pick<NamedDelete, 'at' | 'shrinks'>,
): void {
  // A target written after the delete already allows for it, however late the delete is confirmed.
  const less = (change: Change | undefined): Change | undefined =>
    change && change.at <= at ? { ...change, target: Math.max(0, change.target - weight) } : change;
  draft.raise = less(draft.raise);
  if (draft.shown !== undefined) draft.shown = Math.max(0, draft.shown - weight);
  if (!shrinks) return;
  draft.lowering = less(draft.lowering);
  if (draft.trusted !== undefined) draft.trusted = Math.max(0, draft.trusted - weight);
}

export function confirmDelete(draft: Draft, id: InstanceId): void {
  const named = draft.deletes.get(id);
  if (!named || named.confirmed) return;
  draft.deletes.set(id, { ...named, confirmed: true });
  // Only a member has weight to subtract, so a repeat counts once.
  subtractNamed(draft, draft.members.get(id)?.weight ?? 0, named);
  draft.members.delete(id);
}

/** Members whose named delete is not confirmed yet. */
export function pendingDeletes(ledger: Ledger): InstanceId[] {
  return [...ledger.deletes].filter(([id, named]) => !named.confirmed && ledger.members.has(id)).map(([id]) => id);
}

export function missingMembers(ledger: Ledger): InstanceId[] {
  const ids: InstanceId[] = [];
  for (const [id, member] of ledger.members) if (member.missing) ids.push(id);
  return ids;
}

export function membersOf(ledger: Ledger): Instance[] {
  return [...ledger.members].map(([id, { weight }]) => ({ id, weight, leaving: false }));
}

export interface Deletion {
  readonly ids: readonly InstanceId[];
  readonly shrinks: boolean;
}

export function recordDelete(ledger: Ledger, { ids, shrinks }: Deletion, confirmed: boolean, world: World): Ledger {
  const draft = draftOf(ledger);
  for (const id of ids) {
    const unvouched = world.nodes.stateOf(id) !== 'vouches';
    if (!draft.deletes.has(id)) draft.deletes.set(id, { at: world.now, shrinks, confirmed: false, unvouched });
    if (confirmed) confirmDelete(draft, id);
  }
  return draft;
}

export interface Resize {
  readonly target: number;
  /** From the write's own census, if it had one. */
  readonly reading: number | undefined;
  /** The cloud accepted it. Otherwise it may have. */
  readonly certain: boolean;
}

export function recordResize(ledger: Ledger, { target, reading, certain }: Resize, world: World): Ledger {
  const draft = draftOf(ledger);
  const change = { target, at: world.now };
  const trusted = ledger.trusted ?? 0;
  // Any one of these may stand above the real target, so a target above any of them may launch instances.
  if (target > Math.min(trusted, reading ?? 0, (ledger.lowering ?? ledger.raise)?.target ?? Infinity))
    draft.raise = change;
  draft.lowering = target < trusted ? change : undefined;
  if (!certain) return draft;
  for (const [id, named] of draft.deletes) draft.deletes.set(id, { ...named, shrinks: false });
  draft.trusted = target;
  return draft;
}

/** For when the cloud agrees with the ledger again: the next fault gets the whole of `confirm-after` to itself. */
export function restartTimers(ledger: Ledger): Ledger {
  const draft = draftOf(ledger);
  for (const [id, { weight }] of draft.members) draft.members.set(id, { weight });
  draft.suspect = false;
  return draft;
}

/** An operator's word that the members which the cloud no longer lists are gone. The next reading takes a census. */
export function acceptMissing(ledger: Ledger, world: World): Ledger {
  const draft = draftOf(ledger);
  for (const id of missingMembers(ledger)) {
    draft.members.delete(id);
    draft.departed.set(id, world.now);
  }
  draft.suspect = false;
  draft.trusted = undefined;
  return draft;
}
