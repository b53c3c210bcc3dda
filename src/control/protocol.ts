/** What goes into `step` and what comes out. All of it is plain data, so any state can be compared and printed. */
import type { Permit } from '../kernel/permit.ts';
import type { Account, Census, Inspection, Instance, InstanceId, LossCause, Nodes, Probe } from './facts.ts';
import type { Protection, World, Write } from './facts.ts';
import type { Floor } from './floor.ts';
import { type Memory, NO_MEMORY } from './records.ts';
import type { Verdict } from './verdict.ts';
import type { Resized, WriteResult } from './written.ts';

/** Every wait of the policy. Where a caller states a deadline, a wait gets at most half of the time that remains. */
export const WAITS = {
  /** A slower census fails, with all its pages and repeats. */
  census: 2 * 60_000,
  /** For the census of a write that will go out whatever the verdict. */
  observed: 10_000,
  /** Overlapping deletes share a census for this long. A later one waits for its own. */
  shared: 5000,
  /** For a census and its probes. A read is then served from memory. */
  read: 3000,
  /** For earlier writes to the group. The write is then unverifiable. */
  turn: 60_000,
  /** For probes, or for a named delete to show. The write is then unverifiable. */
  confirm: 10_000,
  /** Until such a delete is first asked about again. Each later pause is twice as long. */
  recheck: 250,
  /** For the Nodes and pods behind a named delete. It then passes unchecked. */
  inspection: 5000,
  /** For the cloud's word on why instances went. The cause is then judged without it. */
  inquiry: 20_000,
  /** For a raise to be saved. It then goes out unsaved. */
  save: 2000,
  /** Where no list passes through, a read starts a census if the last is older. */
  refresh: 2 * 60_000,
  /** While a raise settles, a read takes a census if the last list is older, to see whether its instances have come. */
  raiseCheck: 30_000,
  /**
   * The shield looks for new Ready Nodes, takes a census for one that was `pending`, and tries again after a call that
   * `failed` or was `denied`. It `leads` for this long after a read.
   */
  shield: { look: 2000, pending: 15_000, failed: 30_000, denied: 10 * 60_000, leads: 90_000 },
  /** Between two looks for a late launch: the shortest pause, and the longest if the guard would restore it. */
  lateLaunch: [100, 2000],
} as const;

/** Per group. A further write is unverifiable. */
export const MAX_WRITES = 256;

export type CallId = number;

/** What a Permit holds. */
export interface Judged {
  /** The very object that `write-asked` brought. */
  readonly write: Write;
  /** The part of it that may go out, if not all of it may. */
  readonly cutTo: Write | undefined;
}

export interface WaitingRead {
  readonly call: CallId;
  readonly reading: number | undefined;
  readonly identity?: string | undefined;
  readonly until: number;
  readonly census?: 'taken' | 'failed';
  /** It waits for a census even if it agrees with the trusted size. */
  readonly checksRaise?: boolean;
}

export interface WaitingWrite {
  readonly call: CallId;
  readonly write: Write;
  /** Of the Nodes behind the instances that it names. Undefined without a view of the Nodes. */
  readonly inspection?: Inspection | undefined;
  /** The guard's own writes stop in observe mode, and an operator's do not. Neither goes out against its verdict. */
  readonly by: 'caller' | 'guard' | 'operator';
  /** When the caller stops waiting, or stopped. */
  readonly deadline: number;
  readonly phase: 'queued' | 'census' | 'confirming' | 'saving' | 'sent';
  /** When this phase ends at the latest. */
  readonly until: number;
  readonly recheck?: { readonly at: number; readonly pause: number };
  /** From `saving` on: the verdict, and the target that goes out. */
  readonly verdict?: Verdict;
  readonly resized?: Omit<Resized, 'certain'> | undefined;
}

/** A group that stands above its target because of scale-in protection, or that has been retired. */
export interface Held {
  readonly reading: number;
  /** How many instances stand only because they are protected. */
  readonly count: number;
  /** The weight of all that stand. */
  readonly size: number;
  readonly retired: boolean;
  /** Some of the protection is the guard's. */
  readonly byShield: boolean;
  readonly quote: string | undefined;
}

export interface GroupState {
  readonly memory: Memory;
  readonly pausedUntil: number;
  readonly reads: readonly WaitingRead[];
  /** The group's lock: one write at a time is past `queued`, but for named deletes, which may overlap. */
  readonly writes: readonly WaitingWrite[];
  /** What the first of the deletes in flight was judged on, and every name that has gone out on it since. */
  readonly shared?: { census: Census; memory: Memory; ids: readonly InstanceId[]; until: number } | undefined;
  /** Rises with each census and each write. The answer to an earlier census is not believed. */
  readonly epoch: number;
  /** A census is under way, for this reading. */
  readonly asking?: { readonly reading: number | undefined } | undefined;
  /** When a list of the group last passed through, or a census ended. */
  readonly listedAt?: number;
  readonly wantsCensus?: boolean | undefined;
  /** The latest attempt at a census, until a write outdates it. `for` is the reading that called for it. */
  readonly latest?:
    | { readonly at: number; readonly for: number | undefined; readonly census?: Census; readonly cause?: string }
    | undefined;
  /** A round of probes is out, or the next may be asked. Otherwise none is asked until the next census. */
  readonly probes?: 'asked' | 'due' | undefined;
  /** The latest census had a wrong reading, and no reading has agreed with the guard since. */
  readonly overruled?: boolean;
  /** When a write last went out that lowered the target. */
  readonly loweredAt?: number;
  /** When the cloud last gave a list of the group. */
  readonly heardAt?: number;
  /** How many instances have gone that no write had named as drained. */
  readonly departures?: number;
  /** No running instance has a Node that the witness knows. */
  readonly unmatched?: boolean;
  /** When the autoscaler last read the size. */
  readonly readAt?: number;
  /** The last reading that agreed with the guard. */
  readonly lastAgreed?: number | undefined;
  /** As the latest list shows it, with the guard's writes since. */
  readonly protection?: ReadonlyMap<InstanceId, NonNullable<Instance['protection']>>;
  /** Infinity while a call to protect is under way. */
  readonly protectsAgainAt?: number | undefined;
  readonly held?: Held | undefined;
}

export const NEW_GROUP: GroupState = { memory: NO_MEMORY, pausedUntil: 0, reads: [], writes: [], epoch: 0 };

export type Happening =
  /** `fresh`: not from the cache. `unlisted`: no list of this group ever passes through. */
  | ({
      readonly type: 'size-read';
      readonly deadline: number;
      readonly fresh: boolean;
      readonly unlisted?: boolean;
    } & Pick<WaitingRead, 'call' | 'reading' | 'identity'>)
  /** The cloud gave no reply to a read whose failure would stop every group. */
  | { readonly type: 'read-failed'; readonly call: CallId }
  | {
      readonly type: 'list-seen';
      readonly instances: readonly Instance[];
      readonly whole: boolean;
      /** It was asked for before the group's last write had ended. */
      readonly outdated: boolean;
    }
  | ({ readonly type: 'write-asked' } & Pick<WaitingWrite, 'call' | 'write' | 'inspection' | 'by' | 'deadline'>)
  | { readonly type: 'saved'; readonly call: CallId; readonly failed?: boolean }
  | { readonly type: 'caller-left'; readonly call: CallId }
  | { readonly type: 'write-ended'; readonly call: CallId; readonly result: WriteResult }
  | { readonly type: 'census-ended'; readonly epoch: number; readonly census?: Census; readonly cause?: string }
  | { readonly type: 'probes-ended'; readonly results: ReadonlyMap<InstanceId, Probe> }
  | { readonly type: 'inquiry-ended'; readonly accounts: ReadonlyMap<InstanceId, Account> }
  | { readonly type: 'protection-ended'; readonly write: Protection; readonly result: 'accepted' | 'failed' | 'denied' }
  | { readonly type: 'shield-switched'; readonly on: boolean }
  | { readonly type: 'paused'; readonly until: number }
  /** `late`: it could not be read at first, and the guard has been at work without it. */
  | { readonly type: 'restored'; readonly memory: Memory; readonly late?: boolean }
  /** `swept`: a minute has passed in which this guard has led. */
  | { readonly type: 'accepted' | 'tick' | 'swept' };

export type Event = Happening & { readonly at: number; readonly nodes: Nodes | undefined };

export interface Loss {
  readonly id: InstanceId;
  readonly node: string | undefined;
  /** The cloud's own words. */
  readonly quote: string | undefined;
}

export type Effect =
  | {
      readonly type: 'take-census';
      readonly epoch: number;
      readonly timeout: number;
      /** The write that waits for it, if one does. */
      readonly write?: CallId;
    }
  | { readonly type: 'probe'; readonly ids: readonly InstanceId[] }
  | { readonly type: 'census-failed'; readonly cause: string }
  /** `size` is what the guard holds to be right, if it has any number. The caller gets it only if `enforced`. */
  | {
      readonly type: 'serve';
      readonly call: CallId;
      readonly size: number | undefined;
      readonly enforced: boolean;
      readonly confirmed: boolean;
      readonly floor: Floor;
      /** The weight that a census has just shown to run, beyond any surge. A reading below it is wrong for sure. */
      readonly running: number;
      /** The reading is true, and protection keeps the group above it. */
      readonly held: boolean;
    }
  /** Save `toSave(state)` now, and answer with `saved`. */
  | { readonly type: 'save'; readonly call: CallId }
  /** Unless `enforced`, the verdict is only reported. `unsaved`: the store failed, or did not answer in time. */
  | {
      readonly type: 'forward';
      readonly call: CallId;
      readonly permit: Permit<Judged>;
      readonly verdict: Verdict;
      readonly enforced: boolean;
      readonly unsaved: boolean;
    }
  | { readonly type: 'refuse'; readonly call: CallId; readonly verdict: Verdict }
  /** The group holds `size` though it was lowered to `reading`. A `proposal` comes back as a write of the guard's. */
  | { readonly type: 'late-launch'; readonly size: number; readonly reading: number; readonly proposal?: Write }
  /** Find out what became of these instances, and answer with an account of each. */
  | { readonly type: 'inquire'; readonly ids: readonly InstanceId[] }
  | { readonly type: 'lost'; readonly cause: LossCause; readonly instances: readonly Loss[] }
  | { readonly type: 'unmatched' }
  /** The `proposal` comes back as a write of the guard's, and then as `protection-ended`. */
  | { readonly type: 'protect'; readonly proposal: Protection }
  | { readonly type: 'held'; readonly held: Held }
  /** Send a `tick` by then. It replaces any earlier one. */
  | { readonly type: 'wake-at'; readonly at: number };

/** One run of `step`: a private copy of the state, and the effects so far. */
export interface Turn extends World {
  readonly state: { -readonly [Key in keyof GroupState]: GroupState[Key] };
  readonly effects: Effect[];
}

/** The other half of the caller's time is for the cloud's own answer. */
export function waitFor(ms: number, deadline: number, now: number): number {
  return Math.max(0, Math.min(ms, (deadline - now) / 2));
}
