/** What the shield remembers of one group. The kernel never reads it. */
import type { Instance, InstanceId } from '../control/facts.ts';

/** The part that is saved. AWS does not record who set an instance's protection, so the guard has to. */
export interface Shield {
  /** The instances that the guard protected. `tried`: the call may not have taken effect, and a later list will tell. */
  readonly ours: ReadonlyMap<InstanceId, 'set' | 'tried'>;
  /** An operator has turned the shield off for this group with `unshield`. */
  readonly off: boolean;
}

export const NO_SHIELD: Shield = { ours: new Map(), off: false };

/** A group that scale-in protection keeps above its desired capacity, or whose maximum is 0. `status --json` prints it. */
export interface Held {
  /** The desired capacity that AWS reports. */
  readonly reading: number;
  /** The surplus: how many instances AWS would terminate if they were not protected. */
  readonly count: number;
  /** The desired capacity that would keep every instance. */
  readonly size: number;
  /** The maximum is 0, as when the group is about to be deleted. */
  readonly retired: boolean;
  /** The guard set some of the protection. */
  readonly byShield: boolean;
  /** The scaling activity in which AWS confirms that protection stopped a scale-in. */
  readonly quote: string | undefined;
}

export interface ShieldState {
  readonly claims?: Shield | undefined;
  /** When the autoscaler last read this group's size. */
  readonly readAt?: number;
  /** The last size that AWS reported and the guard agreed with. */
  readonly lastAgreedSize?: number | undefined;
  /** A size that AWS has reported and the guard did not expect, until a census explains it. */
  readonly unexpectedSize?: number | undefined;
  /** Someone lowered the group, and AWS has not yet terminated the instances above its desired capacity. */
  readonly scalingIn?: boolean;
  /** Each instance's protection as the latest list shows it, with the guard's own calls since. */
  readonly protection?: ReadonlyMap<InstanceId, NonNullable<Instance['protection']>>;
  /** No call to protect goes out before this time. Infinity while one is under way. */
  readonly nextCallAt?: number | undefined;
  readonly held?: Held | undefined;
  /** The operator has been told that the guard's protection is still on, though it runs without `--shield`. */
  readonly leftoverReported?: boolean;
}

export function isProtected(protection: Instance['protection']): boolean {
  return protection === 'on' || protection === 'locked';
}

/** For saved state that could be read only after the guard had been at work for a while. */
export function mergeClaims(older: Shield | undefined, newer: Shield | undefined): Shield | undefined {
  if (!older || !newer) return older ?? newer;
  return { ours: new Map([...older.ours, ...newer.ours]), off: older.off || newer.off };
}
