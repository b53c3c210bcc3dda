/** Censuses and probes. */
import type { Activity, AutoScalingInstanceDetails } from '@aws-sdk/client-auto-scaling';
import {
  type Account,
  type Census,
  type GroupId,
  holdsSlot,
  type InstanceId,
  type Probe,
  weightOf,
} from '../../control/facts.ts';
import type { Log } from '../../engine/ports.ts';
import type { Clock } from '../../lib/clock.ts';
import { type Ask, type Cloud, GroupNotFound, type Reply } from '../../engine/provider.ts';
import { Pages } from '../../transport/pages.ts';
import { isLaunching, lastFailure, launchedAhead, wasDetached } from './activities.ts';
import { endsIn, heldBackIn } from './causes.ts';
import { AwsError, type Connection } from './connection.ts';
import { statusOf, type Zones } from './instances.ts';
import { withParams } from './query.ts';
import { type Described, describedIn, isOverfull } from './replies.ts';

/** The reads that the guard can work without, and what is then lost. */
export const OPTIONAL_READS = {
  DescribeAutoScalingInstances:
    'instances that a list lacks are not probed, and the group of an unlisted Node stays unknown',
  DescribeScalingActivities: 'launches under way, rebalancing, detached instances and the causes of a loss go unseen',
} as const;

/** The API's own maxima. Older activities than one full page holds are not read. */
export const IDS_PER_PROBE = 50;
const NAMES_PER_CALL = 50;
const ACTIVITIES_PER_PAGE = 100;
/** But for the causes of a large loss, which get this many. */
const MAX_ACTIVITIES = 1000;

export class AwsCloud implements Cloud {
  private batch: { readonly names: GroupId[]; readonly described: Promise<Described[]> } | undefined;
  private readonly warned = new Set<string>();

  constructor(
    readonly connection: Connection,
    private readonly zones: Zones,
    private readonly log: Log,
    private readonly clock: Clock,
  ) {}

  async census(group: GroupId, ask: Ask, forWrite: boolean): Promise<Census> {
    const described = await (forWrite ? this.describe([group], ask) : this.describeWithOthers(group, ask));
    const census = described.find((each) => each.group === group)?.census;
    if (census === undefined) throw new GroupNotFound(`AWS lists no group of that name in ${this.connection.region}`);
    if (typeof census === 'string') throw new Error(census);
    const counted = census.instances.filter(holdsSlot);
    // A group at rest has nothing under way to ask about.
    const unsettled = isOverfull(census) || (forWrite && weightOf(counted) < (census.reading ?? 0));
    const activities = unsettled ? await this.activities(group, ask) : [];
    const units = launchedAhead(activities ?? [], counted, this.clock.now());
    return {
      ...census,
      surge: [...census.surge, { units, why: 'replacement' }],
      // With no answer a launch may be under way. That holds back a lowering, and never a raise.
      launchUnderWay: !activities || isLaunching(activities, census.instances, this.clock.now()),
      heldBack: heldBackIn(activities ?? [], census.reading),
      launchFailedAt: lastFailure(activities ?? []),
    };
  }

  async whyEnded(group: GroupId, ids: readonly InstanceId[], ask: Ask): Promise<Map<InstanceId, Account['said']>> {
    // Each end may have brought a launch with it, and instances that were picked together may be asked about singly.
    const count = Math.min(ACTIVITIES_PER_PAGE * Math.ceil((2 * ids.length) / ACTIVITIES_PER_PAGE), MAX_ACTIVITIES);
    return endsIn((await this.activities(group, ask, count)) ?? []);
  }

  async owner(id: InstanceId, ask: Ask): Promise<GroupId | undefined> {
    return (await this.find([id], ask))?.get(id)?.AutoScalingGroupName;
  }

  async owners(ids: readonly InstanceId[], ask: Ask): Promise<Map<InstanceId, GroupId | undefined>> {
    const rows = await this.find(ids, ask);
    const ownerOf = (id: InstanceId): GroupId | undefined => {
      const row = rows?.get(id);
      return row && statusOf(row) === 'counts' ? row.AutoScalingGroupName : undefined;
    };
    return new Map(rows ? ids.map((id) => [id, ownerOf(id)]) : []);
  }

  /** The groups that are asked about before the call goes out share it. */
  private describeWithOthers(group: GroupId, ask: Ask): Promise<Described[]> {
    if (this.batch && this.batch.names.length < NAMES_PER_CALL) {
      this.batch.names.push(group);
      return this.batch.described;
    }
    const names = [group];
    const close = (): void => {
      if (this.batch?.names === names) this.batch = undefined;
    };
    const closing: Ask = (send) =>
      ask((signal) => {
        close();
        return send(signal);
      });
    this.batch = { names, described: this.describe(names, closing).finally(close) };
    return this.batch.described;
  }

  private describe(names: readonly GroupId[], ask: Ask): Promise<Described[]> {
    const send = (NextToken: string | undefined, signal: AbortSignal): Promise<Reply> => {
      const named = names.map((name, index) => [`AutoScalingGroupNames.member.${index + 1}`, name]);
      const params = {
        Action: 'DescribeAutoScalingGroups',
        ...Object.fromEntries(named),
        ...(NextToken && { NextToken }),
      };
      return this.connection.describe(withParams({ headers: { 'user-agent': 'capacity-guard' } }, params), signal);
    };
    return everyPage(
      async (token) => describedIn((await ask((signal) => send(token, signal))).body, this.zones),
      (page) => page.groups,
    );
  }

  async probe(group: GroupId, ids: readonly InstanceId[], ask: Ask): Promise<Probe[]> {
    const rows = await this.find(ids, ask);
    if (!rows) return ids.map(() => 'unsupported');
    const activities = ids.every((id) => rows.has(id)) ? [] : await this.activities(group, ask);
    return ids.map((id) => {
      const row = rows.get(id);
      if (!row) return wasDetached(id, activities ?? []) ? 'detached' : 'gone';
      if (row.AutoScalingGroupName !== group) return 'detached';
      return ({ counts: 'present', terminating: 'leaving', 'holds-no-slot': 'detached' } as const)[statusOf(row)];
    });
  }

  /** Undefined if the role may not ask. `ids` must not be empty: that would list the whole region. */
  private async find(
    ids: readonly InstanceId[],
    ask: Ask,
  ): Promise<Map<string | undefined, AutoScalingInstanceDetails> | undefined> {
    try {
      const rows = await everyPage(
        (NextToken) =>
          ask((abortSignal) =>
            this.connection.sdk.describeAutoScalingInstances({ InstanceIds: [...ids], NextToken }, { abortSignal }),
          ),
        (page) => page.AutoScalingInstances,
      );
      if (!rows.every((row) => row.InstanceId && row.AutoScalingGroupName)) {
        throw new Error('an instance in the reply has no id or no group');
      }
      for (const row of rows) this.zones.note(row.InstanceId ?? '', row.AvailabilityZone);
      return new Map(rows.map((row) => [row.InstanceId, row]));
    } catch (error) {
      if (this.isDenied('DescribeAutoScalingInstances', error)) return undefined;
      throw error;
    }
  }

  /** Undefined if AWS gives no usable answer, and none if the role may not ask. */
  private async activities(group: GroupId, ask: Ask, enough: number = 0): Promise<Activity[] | undefined> {
    try {
      const input = { AutoScalingGroupName: group, MaxRecords: ACTIVITIES_PER_PAGE };
      return await everyPage(
        (NextToken) =>
          ask((abortSignal) => this.connection.sdk.describeScalingActivities({ ...input, NextToken }, { abortSignal })),
        (page) => page.Activities,
        Math.max(enough, ACTIVITIES_PER_PAGE),
      );
    } catch (error) {
      return this.isDenied('DescribeScalingActivities', error) ? [] : undefined;
    }
  }

  /** Says so the first time. The call is still tried each time, so a granted permission needs no restart. */
  private isDenied(action: keyof typeof OPTIONAL_READS, error: unknown): boolean {
    if (!(error instanceof AwsError && error.denied)) return false;
    if (!this.warned.has(action)) {
      const message = `The guard's role lacks autoscaling:${action}, so ${OPTIONAL_READS[action]}`;
      this.log.warn({ event: 'permission-denied', action }, message);
    }
    this.warned.add(action);
    return true;
  }
}

/** The SDK takes a blank reply for success, so a page without its list is an error here. */
async function everyPage<Page extends { NextToken?: string | undefined }, Item>(
  get: (token: string | undefined) => Promise<Page>,
  itemsOf: (page: Page) => Item[] | undefined,
  enough: number = Infinity,
): Promise<Item[]> {
  const items: Item[] = [];
  const pages = new Pages();
  for (let token: string | undefined; ; pages.follow(token)) {
    const page = await get(token);
    const more = itemsOf(page);
    if (!more) throw new Error('the reply holds no list');
    items.push(...more);
    token = page.NextToken;
    if (!token || items.length >= enough) return items;
  }
}
