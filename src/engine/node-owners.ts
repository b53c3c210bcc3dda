/**
 * Finds out which group owns each Ready Node that no instance list has shown.
 *
 * Example: the guard starts while AWS reports a group of 10 as having size 0 and no instances. The ten Nodes are Ready,
 * but their provider ids name no group. Asked about those ids, AWS names the group, so a write of 1 is refused.
 */
import { waitAtMost } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Census, GroupId, InstanceId, Nodes } from '../control/facts.ts';
import type { Context } from './ports.ts';
import type { Ask, Cloud } from './provider.ts';

/** How long each kind of answer is kept. "No group" is kept for as long as the Node is Ready. */
const KEPT_MS = { owned: 10 * 60_000, declined: 60_000 };
/** Two failed lookups that are further apart than this belong to different outages. */
const OUTAGE_GAP_MS = 3_600_000;

interface Answer {
  /** Undefined if the instance is in no group, or the cloud has `declined` to say. */
  readonly owner?: GroupId | undefined;
  readonly declined?: boolean;
  readonly until: number;
}

interface Outage {
  readonly since: number;
  readonly latest: number;
}

export interface Lookup {
  readonly group: GroupId;
  readonly census: Census;
  readonly cloud: Cloud;
  readonly ask: Ask;
  /** How long the answers may be waited for. */
  readonly ms: number;
}

export class NodeOwners {
  /** Only Ready Nodes that no list has shown have an entry, so this never outgrows the cluster. */
  private readonly answers = new Map<InstanceId, Answer>();
  private readonly owned = new Map<GroupId, readonly InstanceId[]>();
  private readonly outages = new Map<GroupId, Outage>();
  /** Lookups take turns, so that many groups at once do not ask about the same Node. */
  private turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly context: Context,
    private readonly isListed: (id: InstanceId) => boolean,
  ) {}

  /** `nodes`, with the Ready Nodes that the cloud has placed in the group added to `claimed`. */
  addTo(nodes: Nodes | undefined, group: GroupId): Nodes | undefined {
    const found = this.owned.get(group)?.filter((id) => nodes?.states.get(id) === 'ready' && !this.isListed(id));
    return nodes && found?.length ? { ...nodes, claimed: [...nodes.claimed, ...found] } : nodes;
  }

  forget(group: GroupId): void {
    this.owned.delete(group);
    this.outages.delete(group);
  }

  /**
   * Asks about the Nodes that could be this group's. Returns why a size write must wait, if it must. Never rejects.
   *
   * A Node that gets no answer may be the group's, so writes wait. They wait for `confirm-after` at most, which is as
   * long as the guard expects a wrong list to last: an honest cloud that cannot answer must not be blocked for good.
   */
  async lookUp(lookup: Lookup): Promise<string | undefined> {
    const { clock, witness, policy, provider } = this.context;
    const { group, census, cloud, ms } = lookup;
    const nodes = witness.nodes(group);
    if (!nodes || !cloud.owners) return undefined;
    const ids = this.candidates(nodes, lookup);

    let cause = 'there was no time left to ask';
    if (ids.some((id) => !this.answers.has(id))) {
      this.turn = this.turn.then(() => this.askAbout(ids, lookup)).catch((error: unknown) => (cause = causeOf(error)));
      await waitAtMost(clock, ms, this.turn);
    }

    const names = [group, provider.nameOf(group)];
    const owned = ids.filter((id) => names.includes(this.answers.get(id)?.owner ?? ''));
    // Where ids have no fixed form, the list may show these very instances under other ids.
    const listedWithoutNode = census.instances.filter(({ id, health }) => !health && !nodes.states.has(id));
    const mayBeListed = !provider.strictIds && listedWithoutNode.length >= owned.length;
    this.owned.set(group, mayBeListed ? [] : owned);

    const failed = ids.filter((id) => !this.answers.has(id)).length;
    // A cloud that declines will do so again, so that holds up only a group whose list shows nothing at all.
    const declined = census.instances.length > 0 ? 0 : ids.filter((id) => this.answers.get(id)?.declined).length;
    if (failed + declined === 0) return void this.outages.delete(group);
    const now = clock.now();
    const earlier = this.outages.get(group);
    const since = earlier && (failed === 0 || now - earlier.latest < OUTAGE_GAP_MS) ? earlier.since : now;
    this.outages.set(group, { since, latest: now });
    const seconds = Math.ceil((since + policy.confirmAfter - now) / 1000);
    if (seconds <= 0) return undefined;
    const why = failed > 0 ? cause : 'it lacks the call, or the guard lacks the permission';
    return `the cloud did not say which group owns ${failed + declined} of the Ready Nodes, which no instance list shows (${why}). Writes to this group wait for that answer, for at most another ${seconds} s`;
  }

  /** Also drops the answers that are old, or no longer needed. */
  private candidates({ states }: Nodes, { group, census, cloud }: Lookup): InstanceId[] {
    const now = this.context.clock.now();
    const isUnplaced = (id: InstanceId): boolean => states.get(id) === 'ready' && !this.isListed(id);
    for (const [id, { until }] of this.answers) if (now >= until || !isUnplaced(id)) this.answers.delete(id);
    const shown = new Set(census.instances.map(({ id }) => id));
    return [...states.keys()].filter((id) => isUnplaced(id) && !shown.has(id) && (cloud.mayOwn?.(group, id) ?? true));
  }

  /** Stops at the first failure. The answers until then are kept, so the next lookup gets further. */
  private async askAbout(ids: readonly InstanceId[], { cloud, ask }: Lookup): Promise<void> {
    const { clock, provider } = this.context;
    const perCall = provider.probeBatch ?? 1;
    const askBatch = async (batch: readonly InstanceId[]): Promise<void> => {
      const owners = await cloud.owners?.(batch, ask);
      for (const id of batch) {
        const [owner, declined] = [owners?.get(id), !owners?.has(id)];
        const keptMs = declined ? KEPT_MS.declined : owner === undefined ? Infinity : KEPT_MS.owned;
        this.answers.set(id, { owner, declined, until: clock.now() + keptMs });
      }
    };
    const open = ids.filter((id) => !this.answers.has(id) && !this.isListed(id));
    while (open.length > 0) {
      const batches = Array.from({ length: LIMITS.ownCallsAtOnce }, () => open.splice(0, perCall));
      await Promise.all(batches.filter((batch) => batch.length > 0).map(askBatch));
    }
  }
}
