/** What the rule for deletes by name remembers of one group. The kernel never reads it. */
import type { InstanceId } from '../control/facts.ts';

/** Why a delete waits. Each is also the name of its rule in logs. All but `paced` wait for evidence or an operator. */
export const WAIT_REASONS = [
  'no-view-of-nodes',
  'pods-not-listed',
  'unmatched-node',
  'group-never-joined',
  'wrong-instance-ended',
  'paced',
] as const;
export type WaitReason = (typeof WAIT_REASONS)[number];

/** What the guard has seen of one instance. */
export interface Sighting {
  /** The time of the last full list before it appeared, or before its Node was deleted. Undefined: it was there at first sight. */
  readonly newSince?: number | undefined;
  /** `down`: failed or stopped. `absent`: leaving, or not in the latest list. */
  readonly listed: 'starting' | 'running' | 'down' | 'absent';
  /** Some list has shown it running. */
  readonly ran: boolean;
  /** Undefined if it has never had a Node. */
  readonly node?: 'present' | 'deleted-empty' | 'deleted-with-work' | undefined;
  /** The latest delete of it that went out. */
  readonly deleted?: { readonly at: number; readonly accepted: boolean } | undefined;
  /** The cloud accepted its delete and kept it, and this other instance went, which nobody had named. */
  readonly endedInstead?: InstanceId | undefined;
}

/** A delete that is waiting. It is only a record for operators: each call is judged afresh. */
export interface Hold {
  readonly reason: WaitReason;
  readonly since: number;
  readonly lastAskedAt: number;
  /** The Node that is at risk, if one is known. */
  readonly node?: string | undefined;
  /** An operator has run `accept`, so the next delete passes. */
  readonly released?: boolean | undefined;
}

/** The part that outlives a restart. */
export interface DeleteMemory {
  readonly sightings: ReadonlyMap<InstanceId, Sighting>;
  /** Some instance of the group has matched a Node of this cluster. */
  readonly matched: boolean;
  readonly holds: ReadonlyMap<InstanceId, Hold>;
  /** When each recent paced delete went out. */
  readonly paced: ReadonlyMap<InstanceId, number>;
}

export interface DeleteState {
  readonly memory: DeleteMemory;
  /** When this process last saw a whole list of the group. */
  readonly listedAt?: number | undefined;
  /** When it last saw one that filled the target. A shorter list may be hiding instances that run. */
  readonly filledAt?: number | undefined;
}

export const NO_DELETES: DeleteMemory = { sightings: new Map(), matched: false, holds: new Map(), paced: new Map() };

/** If the saved state comes `late`, the guard has been at work without it, and both are kept. */
export function restoreDeletes(state: DeleteState, saved: DeleteMemory = NO_DELETES, late: boolean): DeleteState {
  if (!late) return { memory: saved };
  const { sightings, matched, holds, paced } = state.memory;
  const memory = {
    sightings: new Map([...sightings, ...saved.sightings]),
    matched: matched || saved.matched,
    holds: new Map([...saved.holds, ...holds]),
    paced: new Map([...saved.paced, ...paced]),
  };
  return { ...state, memory };
}
