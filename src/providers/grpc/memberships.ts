/**
 * Remembers `NodeGroupForNode` answers from one loop of the autoscaler to the next. One is given again only while the
 * group's latest list holds the node, and this loop's `NodeGroups` describes the group just as the answer does.
 */
import { type GroupId, holdsSlot, type Instance, type InstanceId } from '../../control/facts.ts';
import { ExpiringMap } from '../../transport/expiring-map.ts';
import { LIMITS } from '../../lib/limits.ts';
import type { Clock } from '../../lib/clock.ts';
import type { Call, Reply } from '../../engine/provider.ts';
import { messageOf } from '../../transport/grpc.ts';
import { readDescriptions } from './messages.ts';

/** An older list proves no membership. The autoscaler asks for each one every 2 minutes. */
const LIST_STANDS_MS = 5 * 60_000;
/** The least recently used answer is dropped. */
const ANSWER_BYTES = 16 * 2 ** 20;
const ANSWER_OVERHEAD_BYTES = 512;

const MAX_OWNERS = 50_000;

/** The group that the provider named for a node, when the autoscaler asked. */
interface Owner {
  readonly group: GroupId | undefined;
}

interface Answer {
  readonly reply: Reply;
  readonly group: GroupId;
  readonly description: string;
}

/** The time from one `Refresh` or write to the next. */
export interface Loop {
  readonly at: number;
  /** The message of a `NodeGroups` reply that was asked for in it. */
  groups?: Buffer;
  descriptions?: Promise<ReadonlyMap<GroupId, string> | undefined>;
}

export class Memberships {
  private readonly lists: ExpiringMap<GroupId, { ids: Set<InstanceId>; at: number }>;
  private readonly answers: ExpiringMap<string, Answer>;
  private readonly owners: ExpiringMap<InstanceId, Owner>;
  /** By the body of the call that asks for each. */
  private readonly deletes = new WeakMap<Buffer, { group: GroupId; ids: readonly InstanceId[] }>();
  private current: Loop | undefined;

  constructor(private readonly clock: Clock) {
    const sizeOf = ({ reply }: Answer): number => 2 * reply.body.length + ANSWER_OVERHEAD_BYTES;
    this.lists = new ExpiringMap(clock, { ms: LIMITS.forgetMs, maxSize: LIMITS.groups });
    this.answers = new ExpiringMap(clock, { ms: LIMITS.forgetMs, maxSize: ANSWER_BYTES, sizeOf });
    this.owners = new ExpiringMap(clock, { ms: LIST_STANDS_MS, maxSize: MAX_OWNERS });
  }

  loop(): Loop {
    const at = this.clock.now();
    if (!this.current || at - this.current.at >= LIMITS.lastingReplyMs) this.current = { at };
    return this.current;
  }

  /** For after a call that is no read. */
  endLoop(call: Call): void {
    this.current = undefined;
    const { group = '', ids = [] } = this.deletes.get(call.body) ?? {};
    for (const id of ids) this.lists.get(group)?.ids.delete(id);
  }

  listed(group: GroupId, instances: readonly Instance[]): void {
    const ids = new Set(instances.filter(holdsSlot).map(({ id }) => id));
    this.lists.set(group, { ids, at: this.clock.now() });
  }

  isListed(id: InstanceId): boolean {
    return this.lists.values().some(({ ids }) => ids.has(id));
  }

  /** They leave the list once the call has gone out: until then its own census still shows them. */
  deleting(call: Call, group: GroupId, ids: readonly InstanceId[]): void {
    this.deletes.set(call.body, { group, ids });
  }

  remember(key: string, id: InstanceId, reply: Reply): void {
    const [[group, description] = ['', '']] = readDescriptions(messageOf(reply));
    this.owners.set(id, { group: group || undefined });
    // With no group the node is unmanaged, which may change at any time.
    if (group === '') this.answers.delete(key);
    // A copy, so that a few bytes do not keep the socket's whole read buffer alive.
    else this.answers.set(key, { reply: { ...reply, body: Buffer.from(reply.body) }, group, description });
  }

  /** The provider's recent answer to the autoscaler. It saves a call, and the provider saw the Node's labels. */
  recentOwner(id: InstanceId): Owner | undefined {
    return this.owners.get(id);
  }

  /** `askGroups` runs at most once in a loop, and only if the autoscaler has not asked for the groups itself. */
  async recall(key: string, id: InstanceId, askGroups: () => Promise<Buffer>): Promise<Reply | undefined> {
    const answer = this.answers.get(key);
    const list = answer && this.lists.get(answer.group);
    if (!answer || !list?.ids.has(id) || this.clock.now() - list.at >= LIST_STANDS_MS) return undefined;
    // An answer that is in use must not expire.
    this.answers.set(key, answer);
    const loop = this.loop();
    loop.descriptions ??= Promise.resolve(loop.groups ?? askGroups())
      .then(readDescriptions)
      .catch(() => undefined);
    return (await loop.descriptions)?.get(answer.group) === answer.description ? answer.reply : undefined;
  }
}
