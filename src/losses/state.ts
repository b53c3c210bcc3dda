/** What loss reports remember of one group. The kernel never reads it. */
import type { Instance, InstanceId } from '../control/facts.ts';

/** A write through the guard has named the instance for removal. */
export interface Name {
  readonly at: number;
  /** What its end counts as, if its Node was not drained. */
  readonly loss?: 'busy-delete' | 'unknown' | undefined;
  /** How its Node was out of service then. `back`: it is in service again, so the name excuses nothing any more. */
  readonly node?: 'closed' | 'down' | 'back' | undefined;
}

export interface History {
  readonly identity?: string | undefined;
  /** Undefined if it was there when the guard first saw the group. */
  readonly arrivedAt?: number | undefined;
  /** The name of its Node. */
  readonly node?: string | undefined;
  readonly spot?: boolean | undefined;
  /** Its Node was cordoned or tainted for removal when it was last seen. */
  readonly closed?: boolean | undefined;
  /** When a list last showed it in its slot. */
  readonly listedAt?: number | undefined;
  /** What the latest list said. */
  readonly health?: Instance['health'];
  /** Some list has shown it running. */
  readonly ran?: boolean | undefined;
  readonly named?: Name | undefined;
  /** Since when the list has lacked it, or shown it leaving. */
  readonly missingSince?: number | undefined;
  /** Whether the group's target has fallen since then, though no write through the guard lowered it. */
  readonly targetFell?: boolean | undefined;
  /** `due`: it has gone, and may be a loss. `asked`: the inquiry is under way. */
  readonly end?: { readonly at: number; readonly stage: 'due' | 'asked' | Closed } | undefined;
}

export type Closed = 'excused' | 'reported';

export type Histories = ReadonlyMap<InstanceId, History>;

/** The part that outlives a restart. */
export interface SavedLosses {
  readonly histories: Histories;
  /** The last unsafe write that went out unenforced. Unless `harmful`, it ends nothing if the missing instances are gone. */
  readonly observedWrite?: { readonly at: number; readonly harmful: boolean } | undefined;
}

export interface LossState extends SavedLosses {
  /** When a write last went out that lowered the target. */
  readonly loweredAt?: number;
  /** When the cloud last gave a list of the group. */
  readonly heardAt?: number;
  /** How many instances have gone that no write had named as drained. */
  readonly departures?: number;
  /** No running instance has a Node that the guard knows. */
  readonly unmatched?: boolean;
}

/** If the saved state comes `late`, what the guard has seen since its start is newer. */
export function restoreLosses(state: LossState, saved: SavedLosses, late: boolean, now: number): LossState {
  const observedWrite = saved.observedWrite && { ...saved.observedWrite, at: Math.min(saved.observedWrite.at, now) };
  if (!late) return { ...state, histories: saved.histories, observedWrite };
  const histories = new Map([...saved.histories, ...state.histories]);
  return { ...state, histories, observedWrite: state.observedWrite ?? observedWrite };
}
