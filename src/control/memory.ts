/** What the guard remembers of a group across a restart. */
import type { DeleteMemory } from '../deletes/state.ts';
import type { Ledger } from '../kernel/ledger.ts';
import type { SavedLosses } from '../losses/state.ts';
import type { Shield } from '../shield/state.ts';

export interface Memory extends SavedLosses {
  readonly ledger: Ledger;
  readonly deletes?: DeleteMemory | undefined;
  readonly shield?: Shield | undefined;
}

/** No part has been replaced. Each part is replaced whenever it changes. */
export function isSame(a: Memory, b: Memory): boolean {
  return (
    a.ledger === b.ledger &&
    a.deletes === b.deletes &&
    a.histories === b.histories &&
    a.observedWrite === b.observedWrite &&
    a.shield === b.shield
  );
}
