/** What the guard remembers of a group across a restart. */
import type { Ledger } from '../kernel/ledger.ts';
import type { SavedLosses } from '../losses/state.ts';
import type { Shield } from '../shield/state.ts';

export interface Memory extends SavedLosses {
  readonly ledger: Ledger;
  readonly shield?: Shield | undefined;
}

/** No part has been replaced. Each part is replaced whenever it changes. */
export function isSame(a: Memory, b: Memory): boolean {
  return (
    a.ledger === b.ledger && a.histories === b.histories && a.observedWrite === b.observedWrite && a.shield === b.shield
  );
}
