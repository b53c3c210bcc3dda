/** What the shield remembers of one group. The kernel never reads it. */
import type { Instance, InstanceId } from '../control/facts.ts';

/** The guard's own protection. This part outlives a restart. */
export interface Shield {
  /** `tried`: the call may not have taken effect, and a later list will tell. */
  readonly ours: ReadonlyMap<InstanceId, 'set' | 'tried'>;
  /** An operator has turned the shield off for this group. */
  readonly off: boolean;
}

export const NO_SHIELD: Shield = { ours: new Map(), off: false };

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

export interface ShieldState {
  readonly claims?: Shield | undefined;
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

export function mergeClaims(older: Shield | undefined, newer: Shield | undefined): Shield | undefined {
  if (!older || !newer) return older ?? newer;
  return { ours: new Map([...older.ours, ...newer.ours]), off: older.off || newer.off };
}
