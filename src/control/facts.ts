/** What the policy is told. Sizes and weights share one unit; times are epoch milliseconds. */

export type GroupId = string;
export type InstanceId = string;

export interface Config {
  readonly mode: 'enforce' | 'observe';
  readonly cacheTtl: number;
  readonly confirmAfter: number;
  readonly settle: number;
  readonly passthrough: readonly string[];
  readonly shield: boolean;
  /** The guard is set up to watch Nodes, though its view may not be current. */
  readonly hasWitness: boolean;
  /** How many instances the cloud may be asked about at a time. 0: it cannot be asked by id. */
  readonly probesAtOnce: number;
  /** A launch can land after a write has dropped its slot. */
  readonly launchesLate: boolean;
  /** A spot eviction may lower the target. */
  readonly evictionsShrink: boolean;
  /** The cloud itself drains each Node that it removes. */
  readonly drainsOnDelete: boolean;
}

/** One row of a cloud's instance list. */
export interface Instance {
  readonly id: InstanceId;
  readonly weight: number;
  /**
   * `counts` includes starting, failed and stopped instances. On Cluster API a drop takes the `marked` Machines first,
   * and then those that are `next-to-go`, in the order of the list.
   */
  readonly status: 'counts' | 'terminating' | 'holds-no-slot' | 'marked' | 'next-to-go';
  /** Tells apart two VMs that had the same id in turn. */
  readonly identity?: string | undefined;
  /** What it was called before it had this id. */
  readonly formerId?: InstanceId | undefined;
  /** The cloud's own records give it no Node. With a VM, those records may be behind. */
  readonly unjoined?: 'with-vm' | 'without-vm' | undefined;
  readonly createdAt?: number | undefined;
  /** `running` unless given. `joined`: the cloud knows a healthy Node of it. No floor depends on this. */
  readonly health?: 'starting' | 'unhealthy' | 'running' | 'joined' | undefined;
  /** AWS: whether a drop of the target passes it over. `pending`: that cannot be set yet. */
  readonly protection?: 'on' | 'off' | 'pending' | undefined;
  /** The cloud could not create it. */
  readonly failed?: boolean | undefined;
}

/** A fresh reading of one group with its whole instance list. Either may be wrong. */
export interface Census {
  /** Changes when the group is recreated under the same name. */
  readonly identity?: string | undefined;
  /** The target that the cloud reports. Undefined when it is missing or not a size. */
  readonly reading: number | undefined;
  readonly instances: readonly Instance[];
  /** The most that may stand above the target on purpose. Never derived from the reading. */
  readonly surge: readonly { readonly units: number; readonly why: SurgeCause }[];
  /** The members that it lacks, and that another group lists. */
  readonly elsewhere?: readonly InstanceId[];
  /** Its instance may not be listed yet. */
  readonly launchUnderWay?: boolean;
  /** When the newest launch began, by the cloud's clock, if it has failed. */
  readonly launchFailedAt?: number | undefined;
  /** How many instances hold no slot, yet would go with the group. */
  readonly parked?: number;
  /** Cluster API: what picks the Machines that a drop takes, if not the order of one MachineSet. */
  readonly victimsPickedBy?: 'rollout' | 'pool' | undefined;
  readonly minSize?: number | undefined;
  /** Slots that no Node has filled, where the provider knows better than its list shows. */
  readonly unfilled?: number;
  /** No Machine is marked, so a drop is no scale-down but the autoscaler's size repair. */
  readonly dropIsRepair?: boolean;
  /** Its maximum is 0, and so is its target. */
  readonly retired?: boolean;
  /** The cloud's own words, where it says that protection keeps the group above its target. */
  readonly heldBack?: string | undefined;
  /** The cloud may take these instances back. */
  readonly spot?: boolean;
}

/** `failed` and `unnamed` are rows of the list that may or may not hold a slot. */
type SurgeCause = 'replacement' | 'rollout' | 'weight-remainder' | 'failed' | 'unnamed';

/** What the cloud says of one instance when asked by id. */
export type Probe = 'present' | 'gone' | 'detached' | 'leaving' | 'failed' | 'unsupported';

/** `down`: not Ready, being removed, or lately deleted. */
export type NodeState = 'ready' | 'down';

export interface Nodes {
  /** Lacks the instances for which no Node is known. */
  readonly states: ReadonlyMap<InstanceId, NodeState>;
  /** The instances whose Ready Node names this group in its provider id. */
  readonly claimed: readonly InstanceId[];
  /** Has an entry wherever `states` has. `closed`: cordoned or tainted for removal, when it was last seen. */
  readonly known?: ReadonlyMap<
    InstanceId,
    { readonly name: string; readonly spot: boolean; readonly closed: boolean; readonly deleted: boolean }
  >;
}

/** A fresh look at the Nodes of the instances that a write names. */
export interface Inspection {
  /** The Nodes that are Ready and not being removed, with the pods that would be lost, if those could be listed. */
  readonly serving: ReadonlyMap<InstanceId, { readonly node: string; readonly pods: readonly string[] | undefined }>;
  /** When each Ready worker Node was created that belongs to no known instance. */
  readonly strays: readonly number[];
}

export const LOSS_CAUSES = [
  'outside-resize',
  'evicted',
  'replaced',
  'observed-write',
  'busy-delete',
  'unknown',
] as const;
export type LossCause = (typeof LOSS_CAUSES)[number];

/** What the cluster and the cloud can tell of an instance that has gone. */
export interface Account {
  /** When its Node was closed to new pods, if it was and has no work left on it. */
  readonly drainedSince?: number | undefined;
  /** The cloud's own record of why it ended the instance. */
  readonly said?: { readonly at: number; readonly cause: LossCause | undefined; readonly quote: string } | undefined;
}

/** What every rule may consult. */
export interface World {
  readonly config: Config;
  readonly now: number;
  /** Undefined without a current view. */
  readonly nodes: Nodes | undefined;
}

export type Resize =
  /** `from`: the write is meant only for a group that still reads this size. */
  | { readonly kind: 'set'; readonly size: number; readonly from?: number; readonly deletesGroup?: boolean }
  /** Lowers the target only if it stands above this. */
  | { readonly kind: 'cap'; readonly size: number }
  /** Added to the provider's own reading, however wrong that is. */
  | { readonly kind: 'add'; readonly delta: number };

/** A write that picks instances for removal. */
export interface Naming {
  readonly ids: readonly InstanceId[];
  /** The group runs whole or not at all. */
  readonly allOrNothing?: boolean;
  /** The cloud knows a healthy Node of each. */
  readonly joined?: boolean;
}

export interface Delete extends Naming {
  readonly kind: 'delete';
  /**
   * How the cloud lowers the target with it. `per-name`: also for an instance that holds no slot any more.
   * `from-reading`: to its own reading less the number of names.
   */
  readonly lowers: 'never' | 'per-instance' | 'per-name' | 'from-reading';
}

/** Sets or lifts scale-in protection. */
export interface Protection {
  readonly kind: 'protect' | 'lift';
  readonly instances: readonly InstanceId[];
  /** An operator's word, for a group that stands above its target. */
  readonly evenIfItTerminates?: boolean;
}

export type Write =
  | Resize
  | Delete
  | Protection
  /** Cluster API: a caller marks or deletes a Machine. That changes no target. */
  | ({ readonly kind: 'pick' } & Naming)
  /** The guard's repair marks a Machine, or anyone takes a mark back. */
  | { readonly kind: 'mark' | 'unmark'; readonly instance: Instance }
  /** Changes no target, and ends no instance that it does not name. */
  | { readonly kind: 'harmless' }
  | { readonly kind: 'unknown'; readonly name: string }
  /** Its meaning is not certain, or a lookup that would tell it failed. `forbidden`: it abuses the guard's credentials. */
  | { readonly kind: 'unreadable' | 'lookup-failed' | 'forbidden'; readonly cause: string };

export function holdsSlot({ status }: Instance): boolean {
  return status !== 'terminating' && status !== 'holds-no-slot';
}

export function weightOf(items: Iterable<{ readonly weight: number }>): number {
  let sum = 0;
  for (const { weight } of items) sum += weight;
  return sum;
}

/** The value as a size, or undefined if it is anything but a whole number from 0 to the clouds' int32 limit. */
export function asSize(value: unknown): number | undefined {
  return typeof value === 'number' && Number.isInteger(value) && value >= 0 && value < 2 ** 31 ? value : undefined;
}
