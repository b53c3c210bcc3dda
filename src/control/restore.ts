/** What the guard saves of a group, and what it makes of that after a restart. */
import { restoreDeletes } from '../deletes/state.ts';
import { differ } from '../kernel/facts.ts';
import type { Ledger } from '../kernel/ledger.ts';
import { observe } from '../kernel/observe.ts';
import { restoreLosses } from '../losses/state.ts';
import { mergeClaims } from '../shield/state.ts';
import type { World } from './facts.ts';
import type { GroupState, Turn } from './group.ts';
import type { Memory } from './memory.ts';
import { record } from './served-size.ts';
import { factOf } from './writes.ts';

/** Each write that is on its way is saved as if it may have landed. */
export function toSave(state: GroupState, world: World): Memory {
  const facts = state.writes.flatMap((write) => factOf(write, 'unknown') ?? []);
  // With no such write the histories stay the same object, which spares the store from comparing their content.
  let { histories } = state.losses;
  const undrained = state.writes.flatMap(({ verdict }) => verdict?.undrained ?? []);
  if (undrained.length > 0) {
    const copy = new Map(histories);
    for (const { id, loss } of undrained) copy.set(id, { ...copy.get(id), named: { at: world.now, loss } });
    histories = copy;
  }
  return {
    ...memoryOf(state),
    histories,
    ledger: facts.reduce((each, fact) => observe(each, fact, world), state.ledger),
  };
}

export function memoryOf({ ledger, deletes, losses: { histories, observedWrite }, shield }: GroupState): Memory {
  return { ledger, deletes: deletes.memory, histories, observedWrite, shield: shield.claims };
}

/** `late`: the saved state could not be read at first, and the guard has been at work without it. */
export function restore(turn: Turn, memory: Memory, late: boolean): void {
  const { state, now } = turn;
  const saved = observe(datedNoLaterThan(now, memory.ledger), { type: 'interrupted' }, turn);
  if (late && differ(state.ledger.identity, saved.identity)) return;
  if (late) record(turn, { type: 'loaded-late', saved });
  else [state.ledger, state.trusted] = [saved, saved.target];
  // Nobody watched the size meanwhile, so a late launch after the saved write can only be reported.
  if (state.ledger.lastSent === saved.lastSent) state.lowering = saved.raise ? undefined : 'contested';
  state.deletes = restoreDeletes(state.deletes, memory.deletes, late);
  state.losses = restoreLosses(state.losses, memory, late, now);
  state.shield = { ...state.shield, claims: late ? mergeClaims(memory.shield, state.shield.claims) : memory.shield };
  state.latest = undefined;
}

/** The clock of the guard that saved the ledger may have run fast. */
function datedNoLaterThan(now: number, ledger: Ledger): Ledger {
  const past = <Dated extends { readonly at: number }>(each: Dated | undefined): Dated | undefined =>
    each && { ...each, at: Math.min(each.at, now) };
  const entries = [...ledger.entries].map(
    ([id, entry]) => [id, { ...entry, gone: past(entry.gone), deleteSent: past(entry.deleteSent) }] as const,
  );
  return { ...ledger, entries: new Map(entries), raise: past(ledger.raise), lastSent: past(ledger.lastSent) };
}
