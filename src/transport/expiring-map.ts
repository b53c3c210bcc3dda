import { LRUCache } from 'lru-cache';
import type { Clock } from '../lib/clock.ts';

export interface Bounds<Value> {
  /** An entry is forgotten this long after it was last set. */
  readonly ms: number;
  /** Beyond this total size, the entries that were set longest ago are forgotten early. */
  readonly maxSize: number;
  /** Each entry counts 1 unless this is given. */
  readonly sizeOf?: (value: Value) => number;
}

/**
 * A cache whose keys come and go, such as instance ids. It frees old entries as it takes new ones. With a size limit
 * alone, as with lru-cache's own `ttl`, the guard's memory would creep up for months until that limit was reached.
 */
export class ExpiringMap<Key extends string, Value> {
  private readonly entries: LRUCache<Key, { readonly value: Value; readonly expiresAt: number }>;

  constructor(
    private readonly clock: Pick<Clock, 'now'>,
    private readonly bounds: Bounds<Value>,
  ) {
    const { maxSize, sizeOf } = bounds;
    this.entries = new LRUCache({ maxSize, sizeCalculation: ({ value }): number => sizeOf?.(value) ?? 1 });
  }

  get(key: Key): Value | undefined {
    const entry = this.entries.peek(key);
    return entry && this.clock.now() < entry.expiresAt ? entry.value : undefined;
  }

  set(key: Key, value: Value): void {
    const now = this.clock.now();
    while ((this.entries.rvalues().next().value?.expiresAt ?? Infinity) <= now) this.entries.pop();
    this.entries.set(key, { value, expiresAt: now + this.bounds.ms });
  }

  delete(key: Key): void {
    this.entries.delete(key);
  }

  /** Those that are still in memory. */
  values(): Value[] {
    return [...this.entries.values()].map(({ value }) => value);
  }
}
