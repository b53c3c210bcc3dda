/**
 * The record that outlives the pod: what happened, oldest first. Replicas merge theirs.
 *
 * It has three parts with room of their own, so that a flood of routine writes or wrong readings cannot push a loss
 * out. A part that is full drops its oldest entries, and leaves a note of how far it has dropped them.
 */

/** For each part. */
export const JOURNAL_LIMITS = { entries: 500, bytes: 256 * 1024, ageMs: 90 * 24 * 3_600_000 } as const;
export const WEIGHTS = ['routine', 'notable', 'grave'] as const;
/** The kind of the note that a part leaves. Its time is that of the newest entry that was dropped. */
export const DROPPED = 'dropped';

const PARTS = {
  losses: 'losses',
  routine: 'routine writes and readings',
  other: 'refusals, wrong readings and overrides',
} as const;
type Part = keyof typeof PARTS;

export interface JournalEntry {
  readonly id: string;
  /** Epoch milliseconds of the first and the last of its `times`. */
  readonly at: number;
  readonly lastAt: number;
  readonly times: number;
  /** Empty for the guard as a whole, and for a call that names no known group. */
  readonly group: string;
  readonly kind: string;
  readonly weight: (typeof WEIGHTS)[number];
  readonly message: string;
  /** The rule behind a verdict, the cause of a loss, or the new mode. */
  readonly reason?: string | undefined;
  /** Of a loss. `instances` may hold only the first of them. */
  readonly count?: number | undefined;
  readonly instances?: readonly RecordedInstance[] | undefined;
  /** Of a reading: the call, the cloud's id for it, and the part of the reply that gives the size. */
  readonly call?: string | undefined;
  readonly requestId?: string | undefined;
  readonly quote?: string | undefined;
}

export interface RecordedInstance {
  readonly id: string;
  readonly node?: string | undefined;
  readonly instanceType?: string | undefined;
  /** How many pods died with the Node, if they could be listed, and the first of them. */
  readonly podCount?: number | undefined;
  readonly pods?: readonly { readonly name: string; readonly owner?: string | undefined }[] | undefined;
}

export class Journal {
  entries: readonly JournalEntry[] = [];
  /** Rises with each entry of this guard's own, and not with those of another replica. */
  revision = 0;
  onChange: (() => void) | undefined;
  private readonly sizes = new WeakMap<JournalEntry, number>();
  /** Ages go by this guard's own latest entry, so that another replica's wrong clock cannot empty the record. */
  private now = -Infinity;

  /** An entry with a known id replaces the earlier form of it. */
  put(entry: JournalEntry): void {
    this.now = entry.lastAt;
    this.merge([entry]);
    this.revision += 1;
    this.onChange?.();
  }

  merge(others: readonly JournalEntry[]): void {
    const byId = new Map(this.entries.map((entry) => [entry.id, entry]));
    const addIfNewer = (entry: JournalEntry): void => {
      const known = byId.get(entry.id);
      if (!known || entry.times > known.times || entry.lastAt > known.lastAt) byId.set(entry.id, entry);
    };
    others.forEach(addIfNewer);
    const newestFirst = [...byId.values()].sort((a, b) => a.lastAt - b.lastAt).reverse();
    // The latest mode is always kept, since the next change is told by it.
    const mode = newestFirst.find(({ kind }) => kind === 'mode');
    const used = new Map<Part, { entries: number; bytes: number }>();
    for (const entry of newestFirst) {
      if (entry === mode || entry.kind === DROPPED) continue;
      const part = partOf(entry);
      const newer = used.get(part) ?? { entries: 0, bytes: 0 };
      used.set(part, { entries: newer.entries + 1, bytes: newer.bytes + this.sizeOf(entry) });
      const fits = newer.entries < JOURNAL_LIMITS.entries && newer.bytes + this.sizeOf(entry) <= JOURNAL_LIMITS.bytes;
      if ((fits || newer.entries === 0) && this.now - entry.lastAt <= JOURNAL_LIMITS.ageMs) continue;
      byId.delete(entry.id);
      addIfNewer(noteOfDropped(part, entry.lastAt));
    }
    this.entries = [...byId.values()].sort((a, b) => a.at - b.at);
  }

  private sizeOf(entry: JournalEntry): number {
    const size = this.sizes.get(entry) ?? Buffer.byteLength(JSON.stringify(entry));
    this.sizes.set(entry, size);
    return size;
  }
}

/** Says what the record lacks of the time from `since` on. */
export function gapsIn(entries: readonly JournalEntry[], since: number): string[] {
  return entries.filter(({ kind, lastAt }) => kind === DROPPED && lastAt >= since).map(({ message }) => message);
}

function partOf({ kind, weight }: JournalEntry): Part {
  if (kind === 'lost') return 'losses';
  return weight === 'routine' ? 'routine' : 'other';
}

function noteOfDropped(part: Part, at: number): JournalEntry {
  const until = new Date(at).toISOString().replace(/\.\d+/, '');
  const message = `The record has dropped its ${PARTS[part]} up to ${until}, because of their age or number. The guard's log has them.`;
  return { id: `${DROPPED}-${part}`, at, lastAt: at, times: 1, group: '', kind: DROPPED, weight: 'routine', message };
}
