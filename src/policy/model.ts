/** The terms that the rules are written in. Sizes and weights share one unit; times are epoch milliseconds. */

export type GroupId = string;
export type InstanceId = string;

export interface Instance {
  readonly id: InstanceId;
  readonly weight: number;
  /** Holds no slot of the target, or is sure to go first. Starting, failed and stopped instances are not leaving. */
  readonly leaving: boolean;
  /** Leaving because the cloud's own records mark it for deletion by name. */
  readonly named?: boolean;
}

/** A fresh reading of one group with its complete instance list. */
export interface Census {
  /** Changes when the group is recreated under the same name. */
  readonly identity?: string | undefined;
  /** The reported target; undefined when it is missing or not a size. */
  readonly reading: number | undefined;
  readonly instances: readonly Instance[];
  /** The weight shown to stand above the target on purpose. Never derived from the reading. */
  readonly surge: number;
  /** A launch is under way whose instance may not be listed yet. */
  readonly launching?: boolean;
  /** Slots that no Node has filled, where the provider knows better than its list shows. For findings only. */
  readonly unfilled?: number;
}

/** What the cloud says about one instance when asked by id. */
export type Probe = 'present' | 'gone' | 'detached' | 'leaving' | 'failed' | 'unsupported';

/** What the cluster's Nodes say about one group. */
export interface Nodes {
  /** `down`: not Ready, being removed or deleted. Undefined: no Node is known. */
  stateOf(id: InstanceId): 'vouches' | 'down' | undefined;
  /** Instances whose Node vouches for them and whose provider id names this group. */
  vouched(): Iterable<InstanceId>;
}

/** Everything outside the ledger and the census that a rule may consult. */
export interface World {
  readonly now: number;
  readonly nodes: Nodes;
  readonly confirmAfter: number;
  readonly settle: number;
}

export interface Member {
  readonly weight: number;
  /** The latest census did not list it. */
  readonly missing?: boolean;
  /** Since when nothing has contradicted its absence. */
  readonly absentSince?: number;
}

export interface NamedDelete {
  readonly at: number;
  /** The trusted target drops when the delete is confirmed. */
  readonly shrinks: boolean;
  readonly confirmed: boolean;
  /** No Node has vouched for the instance at some point since, so one that does now vouches *again*. */
  readonly unvouched: boolean;
}

export interface Change {
  readonly target: number;
  readonly at: number;
}

/** What the guard remembers of a group. */
export interface Ledger {
  readonly identity?: string | undefined;
  /** Undefined until the first census. */
  readonly trusted?: number | undefined;
  /** The weight of a list that passed through and stood above the trusted target, until a census explains it. */
  readonly shown?: number | undefined;
  /** A probe failed, or found an instance that the list lacks. */
  readonly suspect: boolean;
  readonly members: ReadonlyMap<InstanceId, Member>;
  readonly deletes: ReadonlyMap<InstanceId, NamedDelete>;
  /** When instances were seen to leave. Their Nodes stay Ready for a while and must not bring them back. */
  readonly departed: ReadonlyMap<InstanceId, number>;
  readonly raise?: Change | undefined;
  /** The last write, if it lowered the target. */
  readonly lowering?: Change | undefined;
}

export const EMPTY_LEDGER: Ledger = { suspect: false, members: new Map(), deletes: new Map(), departed: new Map() };

export const NO_NODES: Nodes = { stateOf: () => undefined, vouched: () => [] };

/** The value as a size, or undefined if it is anything but a whole number from 0 to the clouds' int32 limit. */
export function asSize(value: unknown): number | undefined {
  return typeof value === 'number' && Number.isInteger(value) && value >= 0 && value < 2 ** 31 ? value : undefined;
}
