import type { JournalEntry } from '../lib/journal.ts';
import type { StateBackend } from '../state/backends.ts';
import { decode } from '../state/format.ts';

/** The record in the state that a backend has read. */
export function recordIn(data: Buffer | undefined, backend: StateBackend): readonly JournalEntry[] {
  if (!data) throw new Error(`no state is saved in ${backend.name}`);
  const decoded = decode(data, backend);
  if (decoded.kind !== 'readable') throw new Error(`cannot open the state in ${backend.name}: ${decoded.cause}`);
  return decoded.journal ?? [];
}
