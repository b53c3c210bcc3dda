/** `unfilled-target`: slots that a group's target has held for a long time, and that nothing has filled. */
import { type Census, holdsSlot, type InstanceId, weightOf } from '../control/facts.ts';
import type { Guard } from '../engine/guard.ts';
import type { GroupStatus } from '../engine/status.ts';
import type { Attempt } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import type { Detector, Problem } from './detector.ts';

/** Censuses cost API quota. In each `--unfilled-after`, a full group gets this many and a short one this many. */
const CENSUSES = { full: 3, short: 15 };
const MIN_CENSUS_GAP_MS = 1000;
/** A finding is withdrawn when no census has confirmed it for this long, or for `--unfilled-after` if that is longer. */
const STALE_MS = 5 * 60_000;

export interface UnfilledOptions {
  readonly guard: Pick<Guard, 'status' | 'peek'>;
  readonly clock: Clock;
  readonly after: number;
  /** Whether the autoscaler is calling this replica. */
  leading(): boolean;
  /** Absent where the provider has no repair. */
  readonly trim: ((group: GroupStatus, slots: number) => Promise<Attempt>) | undefined;
}

/** It is about the target at `since`. A later raise is not part of it, so a group that keeps growing stays quiet. */
interface Shortfall {
  readonly since: number;
  /** The lowest target, and the fewest empty slots of it, since then. */
  promised: number;
  slots: number;
  /** From the latest census. */
  target: number;
  filled: number;
  at: number;
  /** The instances that fill a slot, and those that have been without a Node ever since. */
  readonly filling: ReadonlySet<InstanceId>;
  readonly waiting: ReadonlySet<InstanceId>;
}

export class UnfilledTargets implements Detector {
  readonly name = 'unfilled-target';
  private readonly groups = new Map<string, { askedAt: number; short?: Shortfall | undefined }>();
  private stopped = false;

  constructor(private readonly options: UnfilledOptions) {}

  async scan(): Promise<Problem[]> {
    const { guard, clock, after, leading } = this.options;
    const groups = guard.status();
    const known = new Set(groups.map(({ id }) => id));
    for (const id of this.groups.keys()) if (!known.has(id)) this.groups.delete(id);
    for (const group of groups) {
      const { askedAt = -Infinity, short } = this.groups.get(group.id) ?? {};
      // The autoscaler may give the slots up and ask for them again between two censuses.
      if (short) short.promised = Math.min(short.promised, group.trusted ?? Infinity);
      const gap = Math.max(MIN_CENSUS_GAP_MS, after / CENSUSES[short ? 'short' : 'full']);
      if (clock.now() - askedAt >= gap && leading() && !this.stopped) await this.measure(group);
    }
    return groups.flatMap((group) => this.problemOf(group) ?? []);
  }

  stop(): void {
    this.stopped = true;
  }

  private async measure({ id }: GroupStatus): Promise<void> {
    const { guard, clock } = this.options;
    const census = await guard.peek(id);
    const { short } = this.groups.get(id) ?? {};
    this.groups.set(id, { askedAt: clock.now(), short: census ? advance(short, census, clock.now()) : short });
  }

  private overdue({ id }: GroupStatus): Shortfall | undefined {
    const { clock, after } = this.options;
    const { short } = this.groups.get(id) ?? {};
    const confirmed = short && clock.now() - short.at < Math.max(after, STALE_MS);
    return confirmed && short.at - short.since >= after && short.promised > short.filled ? short : undefined;
  }

  private problemOf(group: GroupStatus): Problem | undefined {
    const short = this.overdue(group);
    if (!short) return undefined;
    const { trim, leading } = this.options;
    const { target, filled, slots, since, at } = short;
    const minutes = Math.round((at - since) / 60_000);
    const lower = trim ? 'turn on --repair unfilled-target' : 'lower the target by the unfilled part';
    // Paused, or with a standby's old ledger, the write check would not stop a wrong repair.
    const checked = group.pausedUntil === undefined && leading();
    return {
      subject: group.name,
      cause: `${group.name} has a target of ${target} with ${filled} filled, and ${slots} have stayed unfilled for ${minutes} min, so the provider keeps retrying.`,
      fix: `Look for quota or capacity errors at the provider. If the nodes are no longer needed, ${lower}. From 1.36 the autoscaler reverts a failed scale-up itself.`,
      repair: trim && checked ? (): Promise<Attempt> => this.repair(group, trim) : undefined,
    };
  }

  private async repair(group: GroupStatus, trim: NonNullable<UnfilledOptions['trim']>): Promise<Attempt> {
    await this.measure(group);
    const short = this.overdue(group);
    if (!short) return { outcome: 'skipped', detail: 'the slots were filled or given up meanwhile' };
    const attempt = await trim(group, short.slots);
    await this.measure(group);
    return attempt;
  }
}

function advance(short: Shortfall | undefined, census: Census, at: number): Shortfall | undefined {
  const { reading: target, instances, unfilled } = census;
  if (target === undefined || census.victimsPickedBy === 'rollout') return undefined;
  const rows = instances.filter(holdsSlot);
  const joined = rows.filter(({ unjoined }) => !unjoined);
  const filled = unfilled === undefined ? weightOf(joined) : target - unfilled;
  if (filled >= target) return undefined;
  const latest = { target, filled, at, filling: new Set(joined.map(({ id }) => id)) };
  const unjoined = rows.flatMap(({ id, formerId = id, unjoined }) => (unjoined ? formerId : []));
  if (short) {
    const promised = Math.min(short.promised, target);
    const waiting = new Set(unjoined.filter((id) => short.waiting.has(id)));
    // While instances are replaced in turn, the count stays short though each slot is soon filled.
    const arrived = weightOf(joined.filter(({ id }) => !short.filling.has(id)));
    const slots = Math.min(short.slots, promised - filled, Math.max(waiting.size, short.slots - arrived));
    if (slots > 0) return { ...latest, since: short.since, promised, slots, waiting };
  }
  return { ...latest, since: at, promised: target, slots: target - filled, waiting: new Set(unjoined) };
}
