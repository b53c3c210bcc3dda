/** What Auto Scaling does to one group by itself: retrying launches, scaling in late, and recording both. */
import type { Fleet, Machine, Pool } from '../fleet.ts';
import { type AwsOptions, type Bounds, type Fields, instanceId } from './models.ts';

const RETRY_MS = 60_000;
const DIFFERENCE = 'in response to a difference between desired and actual capacity';
const ALL_PROTECTED =
  'Could not scale to desired capacity because all remaining instances are protected from scale-in.';

export class Scaling {
  readonly bounds: Bounds = { min: 0, max: 1000 };
  /** Every machine that the group has had, and the cause of its end if a call named it. */
  private readonly history = new Map<Machine, string | undefined>();
  private readonly failures: number[] = [];
  /** When a scale-in last came to a stop at protected instances, and its target. */
  private readonly blocked: { at: number; target: number }[] = [];
  private retryAt = 0;
  private aboveSince: number | undefined;

  constructor(
    private readonly fleet: Fleet,
    readonly pool: Pool,
    private readonly options: AwsOptions,
  ) {}

  /** Catches up with the clock. Runs before each request, so nothing happens between two. */
  advance(): void {
    const { pool } = this;
    const now = this.fleet.now();
    this.aboveSince = this.excess().length > 0 ? (this.aboveSince ?? now) : undefined;
    if (now >= (this.aboveSince ?? -Infinity) + (this.options.scaleInDelay ?? 0)) pool.converge();
    const excess = this.excess();
    const stuck = excess.length > 0 && excess.every((machine) => machine.protected);
    if (stuck && this.blocked.at(-1)?.target !== pool.target) this.blocked.push({ at: now, target: pool.target });
    if (pool.unfilled() > 0 && now >= this.retryAt) {
      this.failures.push(now);
      this.retryAt = now + RETRY_MS;
    }
    for (const machine of pool.all()) if (!this.history.has(machine)) this.history.set(machine, undefined);
  }

  setDesired(target: number): void {
    const { pool } = this;
    let late = target < pool.target ? (this.options.lateLaunches ?? 0) : 0;
    while (late-- > 0 && pool.unfilled() > 0) pool.launch();
    pool.target = target;
    this.retryAt = 0;
    this.advance();
  }

  terminate(machine: Machine, decrement: boolean): Fields {
    const from = this.pool.target;
    this.pool.remove([machine.id], decrement);
    const shrinking = decrement ? `, shrinking the capacity from ${from} to ${this.pool.target}` : '';
    this.history.set(machine, `in response to a user request${shrinking}`);
    return this.termination(machine, machine.deletedAt ?? 0);
  }

  /** Newest first. */
  activities(): Fields[] {
    const failed = this.failures.map((at) => ({
      ...this.activity('Launching a new EC2 instance.  Status Reason: no capacity.', DIFFERENCE, at, at),
      StatusCode: 'Failed',
    }));
    const cancelled = this.blocked.map(({ at, target }) => ({
      ...this.activity(ALL_PROTECTED, `a user request explicitly set group desired capacity to ${target}`, at, at),
      StatusCode: 'Cancelled',
    }));
    const { list = 0, boot = 0 } = this.fleet.delays;
    const recorded = [...this.history.keys()].flatMap((machine) => {
      const { id, launchedAt: at, evictedAt, deletedAt = evictedAt } = machine;
      const description = `Launching a new EC2 instance: ${instanceId(id)}`;
      const launch = this.activity(description, `an instance was started ${DIFFERENCE}`, at, at + Math.max(list, boot));
      return deletedAt === undefined ? [launch] : [launch, this.termination(machine, deletedAt)];
    });
    return [...recorded, ...failed, ...cancelled].sort((a, b) => a.StartTime.localeCompare(b.StartTime)).reverse();
  }

  /** The instances of which any one could go without taking the group below its target. */
  private excess(): Machine[] {
    const spare = -this.pool.unfilled();
    return this.pool.live().filter(({ weight }) => weight <= spare);
  }

  private termination(machine: Machine, at: number): Fields & { StartTime: string } {
    const named = this.history.get(machine) ?? DIFFERENCE;
    const why = machine.evictedAt === undefined ? named : 'in response to an EC2 Spot Instance interruption notice';
    const cause = `an instance was taken out of service ${why}`;
    const end = at + (this.fleet.delays.delete ?? 0);
    return this.activity(`Terminating EC2 instance: ${instanceId(machine.id)}`, cause, at, end);
  }

  private activity(Description: string, cause: string, start: number, end: number): Fields & { StartTime: string } {
    const StartTime = new Date(start).toISOString();
    const finished = this.fleet.now() >= end;
    return {
      ActivityId: `${start}-${Description.slice(-8)}`,
      AutoScalingGroupName: this.pool.name,
      Description,
      Cause: `At ${StartTime} ${cause}.`,
      StartTime,
      EndTime: finished ? new Date(end).toISOString() : undefined,
      StatusCode: finished ? 'Successful' : 'InProgress',
    };
  }
}
