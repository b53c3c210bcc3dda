/** Passes facts to the kernel, and keeps the size that is served in step with its ledger. */
import { settlingRaise } from '../kernel/floor.ts';
import { type Fact, observe } from '../kernel/observe.ts';
import type { Turn } from './group.ts';

/** `at` is when the fact was seen, if that was earlier than now. */
export function record(turn: Turn, fact: Fact, at: number = turn.now): void {
  const { state, config, nodes } = turn;
  const { target: before = 0, entries: known } = state.ledger;
  const world = { config, nodes, now: at };
  state.ledger = observe(state.ledger, fact, world);
  const { target, entries } = state.ledger;
  if (fact.type === 'list' && entries.size > known.size) state.latest &&= { ...state.latest, outgrown: true };
  if (fact.type === 'census' || (fact.type === 'answers' && fact.census)) {
    // While a raise settles, a scale-up must start from the raised size, or it would be deferred.
    state.trusted = Math.max(target ?? 0, settlingRaise(state.ledger, world));
  } else if (fact.type === 'operator' || fact.type === 'loaded-late' || (fact.type === 'resized' && fact.accepted)) {
    state.trusted = target;
  } else state.trusted &&= state.trusted - (before - (target ?? 0));
}
