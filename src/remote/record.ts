import type { JournalEntry } from '../lib/journal.ts';
import { decode } from '../state/format.ts';

/** The record in a saved state. `place` names that state in errors. */
export function recordIn(data: Buffer | undefined, place: string): readonly JournalEntry[] {
  if (!data) throw new Error(`no state is saved in ${place}`);
  const decoded = decode(data);
  if (decoded.kind !== 'readable') throw new Error(`cannot open the state in ${place}: ${decoded.cause}`);
  return decoded.journal ?? [];
}
