/**
 * Remembers the instances that were deleted by name while the guard could not tell their group.
 *
 * AWS lowers the desired capacity for every terminate call, even if the instance is already terminating. A group's
 * ledger stops a repeat from doing that. These instances are in no ledger, so they are remembered here.
 */
import { LRUCache } from 'lru-cache';
import type { InstanceId } from '../control/facts.ts';
import type { Call } from './provider.ts';

/** Beyond this many, the oldest is forgotten. */
const MAX_REMEMBERED = 10_000;

export class UnownedDeletes {
  /** Each with the call that first named it. Only its identity matters, so the call itself is not kept alive. */
  private readonly firstCalls = new LRUCache<InstanceId, WeakRef<Call>>({ max: MAX_REMEMBERED });

  has(id: InstanceId): boolean {
    return this.firstCalls.has(id);
  }

  /** Before the call goes out, so that a repeat which overlaps it is known as one. */
  note(call: Call, ids: readonly InstanceId[]): void {
    for (const id of ids) if (!this.has(id)) this.firstCalls.set(id, new WeakRef(call));
  }

  /** For a call that surely changed nothing. */
  takeBack(call: Call, ids: readonly InstanceId[]): void {
    for (const id of ids) if (this.firstCalls.get(id)?.deref() === call) this.firstCalls.delete(id);
  }
}
