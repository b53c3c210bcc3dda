/** The truth behind every simulated cloud: groups whose instances really start and really go. */
import { randomUUID } from 'node:crypto';

export interface Machine {
  /** Unique within the fleet. */
  readonly id: number;
  readonly weight: number;
  readonly launchedAt: number;
  /** When its deletion began. */
  deletedAt?: number;
  evictedAt?: number;
  /** A drop of the target passes it over. */
  protected?: boolean;
}

/** What the cloud's API says in place of the truth. */
export interface Lies {
  reading?: number | 'missing';
  /** The list shows only this many instances. */
  listed?: number;
  /** Every probe says that the instance is gone, or fails. */
  probes?: 'gone' | 'failing';
  /** Every read is throttled. Writes still work. */
  throttled?: boolean;
}

/** Milliseconds. All are 0 unless given. */
export interface Delays {
  /** From launch until an instance shows in lists. */
  readonly list?: number;
  /** From launch until it runs. */
  readonly boot?: number;
  /** From the start of a deletion until it is gone. */
  readonly delete?: number;
}

export class Pool {
  readonly uid: string = randomUUID();
  target = 0;
  /** Instances that a drop of the target deleted, though nobody named them. */
  lost = 0;
  lies: Lies = {};
  /** Of each new instance. */
  weight = 1;
  /** Launches beyond this many instances fail, and their slots stay unfilled. */
  quota = Infinity;
  private machines: Machine[] = [];

  constructor(
    protected readonly fleet: Fleet,
    readonly name: string,
  ) {}

  /** Every instance that exists, oldest first. */
  all(): Machine[] {
    const { now, delays } = this.fleet;
    this.machines = this.machines.filter(({ deletedAt }) => now() < (deletedAt ?? Infinity) + (delays.delete ?? 0));
    return this.machines;
  }

  stateOf(machine: Machine): 'starting' | 'running' | 'deleting' {
    if (machine.deletedAt !== undefined) return 'deleting';
    return this.fleet.now() < machine.launchedAt + (this.fleet.delays.boot ?? 0) ? 'starting' : 'running';
  }

  /** Starting or running. */
  live(): Machine[] {
    return this.all().filter(({ deletedAt }) => deletedAt === undefined);
  }

  running(): Machine[] {
    return this.all().filter((machine) => this.stateOf(machine) === 'running');
  }

  /** The size as the API reports it. */
  reported(): number | undefined {
    return this.lies.reading === 'missing' ? undefined : (this.lies.reading ?? this.target);
  }

  /** The instances as the API lists them. */
  listed(): Machine[] {
    const visible = this.all().filter(
      ({ launchedAt }) => this.fleet.now() >= launchedAt + (this.fleet.delays.list ?? 0),
    );
    return visible.slice(0, this.lies.listed);
  }

  /** One instance as the API finds it by id. */
  probed(id: number): Machine | undefined {
    return this.lies.probes === 'gone' ? undefined : this.all().find((machine) => machine.id === id);
  }

  resize(target: number): void {
    this.target = target;
    this.converge();
  }

  /** Deletes instances by name. One that is already going is passed over. */
  remove(ids: readonly number[], shrink: boolean): void {
    for (const machine of this.live().filter(({ id }) => ids.includes(id))) {
      machine.deletedAt = this.fleet.now();
      if (shrink) this.target = Math.max(0, this.target - machine.weight);
    }
    this.converge();
  }

  /** The cloud takes instances back, as in a spot eviction. They vanish, and the target drops with them. */
  evict(count: number): void {
    const taken = new Set(this.live().slice(0, count));
    this.machines = this.machines.filter((machine) => !taken.has(machine));
    for (const machine of taken) {
      machine.evictedAt = this.fleet.now();
      this.target = Math.max(0, this.target - machine.weight);
    }
  }

  launch(launchedAt: number = this.fleet.now()): Machine {
    const machine = { id: this.fleet.nextId(), weight: this.weight, launchedAt };
    this.machines.push(machine);
    return machine;
  }

  /** Launches or deletes until the instances match the target. The oldest go first: they are the busy ones. */
  converge(): void {
    const live = this.live();
    let total = live.reduce((sum, { weight }) => sum + weight, 0);
    for (let count = live.length; total < this.target && count < this.quota; count += 1) total += this.launch().weight;
    for (const machine of live) {
      if (machine.protected || total - machine.weight < this.target) continue;
      machine.deletedAt = this.fleet.now();
      total -= machine.weight;
      this.lost += 1;
    }
  }
}

export class Fleet {
  readonly pools = new Map<string, Pool>();
  private ids = 0;

  constructor(
    readonly delays: Delays = {},
    readonly now: () => number = Date.now,
  ) {}

  /** Adds a group whose instances have been running for a day. */
  add(name: string, instances: number, weight: number = 1): Pool {
    const pool = new Pool(this, name);
    pool.weight = weight;
    for (let count = 0; count < instances; count += 1) pool.launch(this.now() - 86_400_000);
    pool.target = instances * weight;
    this.pools.set(name, pool);
    return pool;
  }

  nextId(): number {
    return this.ids++;
  }
}
