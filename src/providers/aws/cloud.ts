/** Censuses and probes, with the Auto Scaling SDK. */
import type { Activity, AutoScalingGroup, AutoScalingInstanceDetails } from '@aws-sdk/client-auto-scaling';
import {
  asSize,
  type Census,
  type GroupId,
  holdsSlot,
  type InstanceId,
  type Probe,
  weightOf,
} from '../../policy/facts.ts';
import type { Log } from '../../engine/ports.ts';
import type { Clock } from '../../lib/clock.ts';
import type { Cloud } from '../../engine/provider.ts';
import { Pages } from '../../transport/pages.ts';
import { isLaunching, launchedAhead, wasDetached } from './activities.ts';
import { AwsError, type Connection } from './connection.ts';
import { instancesOf, isLeaving, kept, type Zones } from './instances.ts';

/** The reads that the guard can work without, and what is then lost. */
export const OPTIONAL_READS = {
  DescribeAutoScalingInstances: 'instances that a list lacks are not probed',
  DescribeScalingActivities: 'launches under way, rebalancing and detached instances go unseen',
} as const;

/** The API's own maxima. Older activities than one full page holds are not read. */
export const IDS_PER_PROBE = 50;
const ACTIVITIES_PER_PAGE = 100;

export class AwsCloud implements Cloud {
  private readonly warned = new Set<string>();

  constructor(
    readonly connection: Connection,
    private readonly zones: Zones,
    private readonly log: Log,
    private readonly clock: Clock,
  ) {}

  async census(group: GroupId, signal: AbortSignal, forWrite: boolean): Promise<Census> {
    const model = await this.describe(group, signal);
    const instances = instancesOf(model, this.zones);
    const reading = asSize(model.DesiredCapacity);
    const counted = instances.filter(holdsSlot);
    const total = weightOf(counted);
    // AWS ends an instance only if the rest still reach the target, so a weighted total may rest above it.
    const slack = counted.reduce((least, { weight }) => Math.min(least, weight - 1), total);

    // All of an account's calls share one rate limit, and a group at rest has nothing under way to ask about.
    const unsettled = reading === undefined || total - slack > reading || (forWrite && total < reading);
    const activities = unsettled ? await this.activities(group, signal) : [];
    const parked = (model.Instances ?? []).filter((row) => /Standby|Retained/.test(row.LifecycleState ?? ''));
    return {
      identity: model.AutoScalingGroupARN ? kept(model.AutoScalingGroupARN) : undefined,
      reading,
      instances,
      surge: [
        { units: slack, why: 'weight-remainder' },
        { units: launchedAhead(activities ?? [], counted, this.clock.now()), why: 'replacement' },
      ],
      parked: parked.length + (model.WarmPoolSize || 0),
      // With no answer a launch may be under way. That holds back a lowering, and never a raise.
      launchUnderWay: !activities || isLaunching(activities, instances, this.clock.now()),
    };
  }

  async owner(id: InstanceId, signal: AbortSignal): Promise<GroupId | undefined> {
    return (await this.find([id], signal))?.get(id)?.AutoScalingGroupName;
  }

  private async describe(group: GroupId, abortSignal: AbortSignal): Promise<AutoScalingGroup> {
    const groups = await everyPage(
      (NextToken) =>
        this.connection.sdk.describeAutoScalingGroups({ AutoScalingGroupNames: [group], NextToken }, { abortSignal }),
      (page) => page.AutoScalingGroups,
    );
    const model = groups.find((each) => each.AutoScalingGroupName === group);
    if (!model) throw new Error(`AWS lists no group of that name in ${this.connection.region}`);
    return model;
  }

  async probe(group: GroupId, ids: readonly InstanceId[], signal: AbortSignal): Promise<Probe[]> {
    const rows = await this.find(ids, signal);
    if (!rows) return ids.map(() => 'unsupported');
    const activities = ids.every((id) => rows.has(id)) ? [] : await this.activities(group, signal);
    return ids.map((id) => {
      const row = rows.get(id);
      if (!row) return wasDetached(id, activities ?? []) ? 'detached' : 'gone';
      if (row.AutoScalingGroupName !== group) return 'detached';
      return isLeaving(row) ? 'leaving' : 'present';
    });
  }

  /** Undefined if the role may not ask. `ids` must not be empty: that would list the whole region. */
  private async find(
    ids: readonly InstanceId[],
    abortSignal: AbortSignal,
  ): Promise<Map<string | undefined, AutoScalingInstanceDetails> | undefined> {
    try {
      const rows = await everyPage(
        (NextToken) =>
          this.connection.sdk.describeAutoScalingInstances({ InstanceIds: [...ids], NextToken }, { abortSignal }),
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
  private async activities(group: GroupId, abortSignal: AbortSignal): Promise<Activity[] | undefined> {
    try {
      const input = { AutoScalingGroupName: group, MaxRecords: ACTIVITIES_PER_PAGE };
      return await everyPage(
        (NextToken) => this.connection.sdk.describeScalingActivities({ ...input, NextToken }, { abortSignal }),
        (page) => page.Activities,
        ACTIVITIES_PER_PAGE,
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
