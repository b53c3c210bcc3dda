/** What a provider gives the pipeline: its wire format in the core's terms, and no policy. */
import type { Readable } from 'node:stream';
import type { Census, GroupId, Instance, InstanceId, Nodes, Probe } from '../policy/model.ts';

/** Names are lower case. */
export type Headers = Record<string, string | string[] | undefined>;

export interface Call {
  readonly method: string;
  /** Path and query, as the caller spelled them. */
  readonly path: string;
  /** Scheme, host and port by which the caller reached the guard. */
  readonly origin: string;
  readonly headers: Headers;
  readonly body: Buffer;
  /** When the caller stops waiting, if it says so; on the guard's clock. */
  readonly deadline?: number | undefined;
  /** Whether the caller has hung up. */
  gone(): boolean;
}

export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  readonly body: Buffer;
  readonly trailers?: Headers;
  /** The status in words, where the HTTP status does not tell it. */
  readonly reason?: string;
  /** Relayed unbuffered in place of `body`. Only for a call classified as `pass`. */
  readonly stream?: Readable;
}

export interface Reading {
  readonly group: GroupId;
  readonly identity?: string | undefined;
  /** Undefined when it is missing or not a size; see `asSize`. */
  readonly size: number | undefined;
}

export interface Listing {
  readonly group: GroupId;
  readonly instances: readonly Instance[];
  /** Undefined: the whole list. A narrowed list is never a first page. */
  readonly page?: { readonly first: boolean; readonly last: boolean };
}

export interface Correction {
  readonly size: number;
  /** Every instance that the guard holds the group to have. */
  readonly members: readonly Instance[];
}

/** What a successful reply says about groups. */
export interface Readings {
  readonly readings?: readonly Reading[];
  readonly listings?: readonly Listing[];
  /** No list of these groups ever passes through, so a census now and then keeps their members current. */
  readonly unlisted?: boolean;
  /** The reply with these sizes in place of the reported ones, and every other byte as it was. */
  patch?(corrections: ReadonlyMap<GroupId, Correction>): Reply;
}

export interface ReadIntent {
  readonly kind: 'read';
  /** Covers the credential and all else that the reply depends on. Without it the reply is never cached or shared. */
  readonly cacheKey?: string | undefined;
  /** Keep the reply until the next write, not for `cache-ttl`. */
  readonly lasting?: boolean;
  /** For a read whose failure stops every group: answers with the trusted target if the cloud fails or stalls. */
  readonly fallback?: { readonly group: GroupId; reply(size: number): Reply };
  /** A reply that the provider knows to be still true. Asked only while the cache is on. */
  recall?(): Promise<Reply | undefined>;
  /** Called on `accepted` replies. A throw turns the reply into an upstream error. */
  parse(reply: Reply): Readings;
}

export interface ResizeIntent {
  readonly kind: 'resize';
  readonly group: GroupId;
  readonly size: { readonly to: number } | { readonly atMost: number } | { readonly by: number };
  /** The same call with a smaller decrease. Needed with `by`. */
  clamp?(by: number): Call;
}

/** One call that sets several groups, each once and at least one. It passes only if it passes for each. */
export interface ResizeAllIntent {
  readonly kind: 'resize-all';
  readonly targets: readonly { readonly group: GroupId; readonly to: number }[];
}

export interface DeleteIntent {
  readonly kind: 'delete';
  /** Undefined when the call names no group: the ledgers, then `Cloud.owner`, are asked. */
  readonly group: GroupId | undefined;
  readonly ids: readonly InstanceId[];
  /** The cloud lowers the target along with the delete. */
  readonly shrinks: boolean;
  /** The provider may carry it out as its own reading less the number of ids, so it is checked like a resize. */
  readonly relative?: boolean;
}

export type Intent =
  /** Changes nothing and holds no reading. */
  | { readonly kind: 'pass' }
  /** Changes something, but no target. Drops the cache. */
  | { readonly kind: 'mutate' }
  /** A mutating call that the adapter does not know. Refused unless `passthrough` matches `name`. */
  | { readonly kind: 'unknown'; readonly name: string }
  | ReadIntent
  | ResizeIntent
  | ResizeAllIntent
  | DeleteIntent;

/** `pending`: taken, but carried out later. `unknown`: the cloud may or may not have acted. */
export type Outcome = 'accepted' | 'pending' | 'rejected' | 'throttled' | 'unknown';

export interface Refusal {
  readonly kind: 'refused' | 'unverifiable' | 'upstream' | 'bad-request';
  readonly message: string;
  readonly group?: GroupId;
}

/** The guard's own questions to the cloud. They bypass the cache, and throw on anything short of a whole answer. */
export interface Cloud {
  /** `Census.launching` matters only when `forWrite`. `nodes` is for a cloud whose own record of Nodes may lag. */
  census(group: GroupId, signal: AbortSignal, forWrite: boolean, nodes: Nodes): Promise<Census>;
  /** Absent where the cloud has no way to ask about an instance by id. */
  readonly probes?: {
    /** How many ids one call takes. */
    readonly batch: number;
    /** One result per id, in order. */
    ask(group: GroupId, ids: readonly InstanceId[], signal: AbortSignal): Promise<Probe[]>;
  };
  /** The group that an instance belongs to. */
  owner?(id: InstanceId, signal: AbortSignal): Promise<GroupId | undefined>;
  /** Present where a launch can land after its slot was dropped. Such groups are watched after each lowering. */
  raise?(group: GroupId, target: number, signal: AbortSignal): Promise<void>;
}

/** Thrown by a `Cloud` that was told to slow down. The guard asks nothing of that kind about the group meanwhile. */
export class Throttled extends Error {
  readonly retryAfterMs: number;

  constructor(retryAfterMs: number) {
    super('the cloud is throttling requests');
    this.retryAfterMs = retryAfterMs;
  }
}

/** Thrown by `classify` when a lookup fails. As after a failed census, the call is unverifiable and not refused. */
export class Unanswered extends Error {}

export interface Located {
  readonly id: InstanceId;
  readonly group?: GroupId;
}

export interface Provider {
  /** A throw stops the call, with the error's message as the reason. */
  classify(call: Call): Intent | Promise<Intent>;
  /** Sends the call upstream, once. Throws if no whole reply comes. */
  send(call: Call): Promise<Reply>;
  outcome(reply: Reply, call: Call): Outcome;
  refusal(why: Refusal): Reply;
  /** May borrow this call's credentials or region. */
  cloud(call: Call): Cloud;
  /** The instance behind a Node's `spec.providerID`, and its group if the id names one. */
  locate(providerId: string): Located | undefined;
  /** The short name by which operators know a group. */
  nameOf(group: GroupId): string;
  close(): Promise<void>;
}
