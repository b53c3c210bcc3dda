/** The record that outlives the pod: what happened, oldest first, within a bound. Replicas merge theirs. */

/** Beyond either, entries are dropped: the least weighty first, and of those the oldest. */
export const JOURNAL_LIMITS = { entries: 1000, bytes: 512 * 1024 } as const;
export const WEIGHTS = ['routine', 'notable', 'grave'] as const;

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
  readonly instances?: readonly { readonly id: string; readonly node?: string | undefined }[] | undefined;
  /** Of a reading: the call, the cloud's id for it, and the part of the reply that gives the size. */
  readonly call?: string | undefined;
  readonly requestId?: string | undefined;
  readonly quote?: string | undefined;
}

export class Journal {
  entries: readonly JournalEntry[] = [];
  /** Rises with each entry of this guard's own, and not with those of another replica. */
  revision = 0;
  onChange: (() => void) | undefined;
  private readonly sizes = new WeakMap<JournalEntry, number>();

  /** An entry with a known id replaces the earlier form of it. */
  put(entry: JournalEntry): void {
    this.merge([entry]);
    this.revision += 1;
    this.onChange?.();
  }

  merge(others: readonly JournalEntry[]): void {
    const byId = new Map(this.entries.map((entry) => [entry.id, entry]));
    for (const entry of others) if (entry.times > (byId.get(entry.id)?.times ?? 0)) byId.set(entry.id, entry);
    const all = [...byId.values()].sort((a, b) => a.at - b.at);
    // The latest mode is always kept, since the next change is told by it.
    const mode = all.findLast(({ kind }) => kind === 'mode');
    const rank = (entry: JournalEntry): number => (entry === mode ? WEIGHTS.length : WEIGHTS.indexOf(entry.weight));
    let bytes = all.reduce((sum, entry) => sum + this.sizeOf(entry), 0);
    for (const entry of all.toSorted((a, b) => rank(a) - rank(b) || a.lastAt - b.lastAt)) {
      if (byId.size <= JOURNAL_LIMITS.entries && bytes <= JOURNAL_LIMITS.bytes) break;
      byId.delete(entry.id);
      bytes -= this.sizeOf(entry);
    }
    this.entries = all.filter(({ id }) => byId.has(id));
  }

  private sizeOf(entry: JournalEntry): number {
    const size = this.sizes.get(entry) ?? Buffer.byteLength(JSON.stringify(entry));
    this.sizes.set(entry, size);
    return size;
  }
}
