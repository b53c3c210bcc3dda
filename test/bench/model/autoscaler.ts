/** cluster-autoscaler's loop, with its default times and its reactions to a failure. Each group has its own demand. */
import { type Clock, sleep } from '../../../src/lib/clock.ts';
import type { Client } from '../clients/client.ts';
import type { Node } from './cluster.ts';
import { HOUR, MINUTE, SECOND } from './time.ts';
import type { World } from './world.ts';

const SCAN = 10 * SECOND;
const PROVISION = 15 * MINUTE;
const INSTANCES_CACHED = 2 * MINUTE;
const BACK_OFF = { first: 5 * MINUTE, most: 30 * MINUTE, reset: 3 * HOUR };
const SCALE_DOWN = { unneeded: 10 * MINUTE, afterAdd: 10 * MINUTE, afterFailure: 3 * MINUTE, taint: 5 * SECOND };
const DELETES_AT_ONCE = 10;

class Group {
  readonly name: string;
  readonly nodes: Map<number, Node>;
  size = 0;
  instances: readonly number[] = [];
  listedAt = -Infinity;
  /** Since when each instance has had no Node. */
  unregistered = new Map<number, number>();
  /** Since when each surplus node has been one, oldest first. */
  unneeded: number[] = [];
  /** When the scale-up under way times out. */
  scalingUntil: number | undefined;
  shortfall: { key: string; since: number } | undefined;
  backOff = { lasts: 0, until: -Infinity };

  constructor(name: string, nodes: Map<number, Node>) {
    this.name = name;
    this.nodes = nodes;
  }

  usable(): Node[] {
    return [...this.nodes.values()].filter(({ ready, tainted }) => ready && !tainted);
  }

  /** A dead Node keeps its pods until it is deleted, which here is before their five-minute toleration ends. */
  holdingPods(): Node[] {
    return [...this.nodes.values()].filter(({ tainted }) => !tainted);
  }

  /** Slots that it expects to become Nodes. A Node that is down and has left the cloud's list holds none. */
  upcoming(now: number): number {
    const registered = this.holdingPods().filter(({ id, ready }) => ready || this.instances.includes(id));
    return Math.max(0, this.size - registered.length - this.overdue(now).length);
  }

  overdue(now: number): number[] {
    return [...this.unregistered].flatMap(([id, since]) => (now - since >= PROVISION ? [id] : []));
  }

  fail(now: number): void {
    const { lasts, until } = this.backOff;
    this.scalingUntil = undefined;
    if (now < until) return;
    const next = now - until > BACK_OFF.reset ? BACK_OFF.first : Math.min(2 * lasts, BACK_OFF.most);
    this.backOff = { lasts: next, until: now + next };
  }
}

/** Told of each scale-up and drained delete as it begins. It returns what to call if that fails. */
export type Watcher = (what: 'scale-up' | 'delete', group: string) => (error: unknown) => void;

export class Autoscaler {
  /** Loops that an error ended before any scaling. */
  aborted = 0;
  /** From the start until a loop first ran to its end. */
  firstLoopMs: number | undefined;
  private readonly world: World;
  private readonly client: Client;
  private readonly clock: Clock;
  private readonly begin: Watcher;
  private readonly groups: Group[];
  private noScaleDownUntil = 0;
  private deleting = 0;

  constructor(world: World, client: Client, clock: Clock, begin: Watcher) {
    this.world = world;
    this.client = client;
    this.clock = clock;
    this.begin = begin;
    this.groups = [...world.groups.keys()].map((name) => new Group(name, world.cluster.nodes(name)));
  }

  /** Loops start on a fixed beat, so that a slow call does not put two runs out of step for good. */
  async run(): Promise<never> {
    for (const began = this.clock.now(); ;) {
      try {
        await this.loop();
        this.firstLoopMs ??= this.clock.now() - began;
      } catch (error) {
        if (error instanceof TypeError) throw error;
        this.aborted++;
      }
      await sleep(this.clock, SCAN - (this.clock.now() % SCAN));
    }
  }

  private async loop(): Promise<void> {
    await this.client.refresh(this.groups.flatMap(({ nodes }) => [...nodes.values()]));
    for (const group of this.groups) await this.observe(group);
    for (const group of this.groups) if (await this.cleanUp(group)) return;
    for (const group of this.groups) if (await this.repair(group)) return;
    for (const group of this.groups) if (await this.scaleUp(group)) return;
    for (const group of this.groups) this.scaleDown(group);
  }

  private async observe(group: Group): Promise<void> {
    const now = this.clock.now();
    group.size = await this.client.size(group.name);
    if (group.scalingUntil !== undefined || now - group.listedAt >= INSTANCES_CACHED) {
      group.instances = await this.client.instances(group.name);
      group.listedAt = now;
    }
    const unregistered = group.instances.filter((id) => !group.nodes.has(id));
    group.unregistered = new Map(unregistered.map((id) => [id, group.unregistered.get(id) ?? now]));
    if (group.upcoming(now) === 0) group.scalingUntil = undefined;
    else if (now > (group.scalingUntil ?? Infinity)) group.fail(now);

    const key = `${group.nodes.size} of ${group.size}`;
    const lacking = group.nodes.size > 0 && group.nodes.size + unregistered.length < group.size;
    group.shortfall = !lacking ? undefined : group.shortfall?.key === key ? group.shortfall : { key, since: now };
  }

  /** Gives up instances that never joined, and launches that the cloud says have failed. An error is only logged. */
  private async cleanUp(group: Group): Promise<boolean> {
    const failed = this.client.failed?.(group.name) ?? [];
    const ids = failed.length > 0 ? failed : group.overdue(this.clock.now());
    if (ids.length === 0) return false;
    if (failed.length > 0 && group.scalingUntil !== undefined) group.fail(this.clock.now());
    group.listedAt = -Infinity;
    const removed = await this.client.remove(group.name, ids).then(
      () => true,
      () => false,
    );
    if (removed) await this.observe(group);
    return removed && failed.length > 0;
  }

  /** Ends the loop for every group, whether it works or is refused. */
  private async repair({ name, shortfall, nodes, size }: Group): Promise<boolean> {
    if (!shortfall || this.clock.now() - shortfall.since < PROVISION) return false;
    await this.client.decrease(name, size - nodes.size);
    return true;
  }

  /** One group in a loop. */
  private async scaleUp(group: Group): Promise<boolean> {
    const now = this.clock.now();
    const pending = this.world.groups.get(group.name)!.demand - group.holdingPods().length - group.upcoming(now);
    if (pending <= 0 || now < group.backOff.until) return false;
    const failed = this.begin('scale-up', group.name);
    try {
      await this.client.increase(group.name, pending);
      group.scalingUntil = now + PROVISION;
      this.noScaleDownUntil = now + SCALE_DOWN.afterAdd;
    } catch (error) {
      failed(error);
      group.fail(now);
    }
    return true;
  }

  private scaleDown(group: Group): void {
    const now = this.clock.now();
    const usable = group.usable();
    const surplus = Math.max(0, usable.length - this.world.groups.get(group.name)!.demand);
    group.unneeded = Array.from({ length: surplus }, (_, index) => group.unneeded[index] ?? now);
    if (now < this.noScaleDownUntil) return;
    const due = group.unneeded.filter((since) => now - since >= SCALE_DOWN.unneeded).length;
    const count = Math.min(due, DELETES_AT_ONCE - this.deleting, group.size);
    group.unneeded.splice(0, count);
    for (const node of usable.slice(usable.length - count)) void this.drain(node);
  }

  private async drain(node: Node): Promise<void> {
    const { cluster } = this.world;
    this.deleting++;
    cluster.change(node, { tainted: true });
    await sleep(this.clock, SCALE_DOWN.taint);
    const failed = this.begin('delete', node.group);
    try {
      await this.client.remove(node.group, [node.id]);
    } catch (error) {
      failed(error);
      cluster.change(node, { tainted: false });
      this.noScaleDownUntil = Math.max(this.noScaleDownUntil, this.clock.now() + SCALE_DOWN.afterFailure);
    }
    this.deleting--;
  }
}
