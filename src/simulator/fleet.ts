/**
 * The truth behind every simulated cloud: groups whose instances really start and really go. The demo, the tests, the
 * seeded runs and the benchmark all use this model.
 */
import { randomUUID } from 'node:crypto';

export interface Machine {
  /** Unique within the fleet. */
  readonly id: number;
  readonly weight: number;
  readonly launchedAt: number;
  /** When its deletion began. */
  deletedAt?: number;
  evictedAt?: number;
  /** It is switched off, and stays in its group. Only the Azure simulator shows that. */
  deallocated?: boolean;
  /** When it shows in lists, runs and is gone. Each follows from the fleet's delays unless it is set. */
  listedAt?: number;
  runsAt?: number;
  goneAt?: number;
  /** A drop of the target passes it over. */
  protected?: boolean;
  /** Cluster API's delete annotation. A stale one was left behind, and nobody wants the Machine gone now. */
  mark?: 'fresh' | 'stale' | undefined;
  /** Where its name sorts, which is how Cluster API breaks ties. Its id unless set. */
  readonly order?: number;
  /** It was launched above the target, ahead of this instance, which it is to replace. */
  replaces?: Machine | undefined;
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

export function weigh(machines: readonly { readonly weight: number }[]): number {
  return machines.reduce((sum, { weight }) => sum + weight, 0);
}

export class Pool<M extends Machine = Machine> {
  readonly uid: string = randomUUID();
  target = 0;
  /** Instances that a drop of the target deleted, though nobody named them. */
  lost = 0;
  lies: Lies = {};
  /** Of each new instance. */
  weight = 1;
  /** Launches beyond this many instances fail, and their slots stay unfilled. */
  quota = Infinity;
  /** New instances are listed, but never boot. */
  failsToBoot = false;
  /** The group's own deletion has begun. Only the Azure simulator shows that. */
  beingDeleted = false;
  private machines: M[] = [];

  constructor(
    protected readonly fleet: Fleet,
    readonly name: string,
    /** Adds to each new instance whatever else a test keeps about it. */
    private readonly extend: (machine: Machine) => M,
  ) {}

  /** Every instance that exists, oldest first. */
  all(): M[] {
    const [now, delay] = [this.fleet.now(), this.fleet.delays.delete ?? 0];
    this.machines = this.machines.filter(({ deletedAt = Infinity, goneAt = deletedAt + delay }) => now < goneAt);
    return this.machines;
  }

  stateOf({ launchedAt, runsAt, deletedAt }: Machine): 'starting' | 'running' | 'deleting' {
    if (deletedAt !== undefined) return 'deleting';
    return this.fleet.now() < (runsAt ?? launchedAt + (this.fleet.delays.boot ?? 0)) ? 'starting' : 'running';
  }

  /** Starting or running. */
  live(): M[] {
    return this.all().filter(({ deletedAt }) => deletedAt === undefined);
  }

  running(): M[] {
    return this.all().filter((machine) => this.stateOf(machine) === 'running');
  }

  /** The instances that hold a slot of the target, oldest first. */
  holders(): M[] {
    return this.live().filter(({ replaces }) => !replaces);
  }

  /** The part of the target that no instance fills. Negative while the group is above its target. */
  unfilled(): number {
    return this.target - weigh(this.holders());
  }

  /** The instances that a scale-in to this target takes. The oldest go first, because they are the busy ones. */
  victims(target: number = this.target, holders: readonly M[] = this.holders()): M[] {
    const first = holders.filter((machine) => this.goesFirst(machine));
    first.sort((a, b) => Number(!a.mark) - Number(!b.mark) || (a.order ?? a.id) - (b.order ?? b.id));
    const victims: M[] = [];
    let spare = weigh(holders) - Math.max(0, target);
    for (const machine of [...first, ...holders.filter((each) => !this.goesFirst(each))]) {
      if (machine.protected || machine.weight > spare) continue;
      victims.push(machine);
      spare -= machine.weight;
    }
    return victims;
  }

  /** The size as the API reports it. */
  reported(): number | undefined {
    return this.lies.reading === 'missing' ? undefined : (this.lies.reading ?? this.target);
  }

  /** The instances as the API lists them. */
  listed(): M[] {
    const [now, delay] = [this.fleet.now(), this.fleet.delays.list ?? 0];
    const visible = this.all().filter(({ launchedAt, listedAt = launchedAt + delay }) => now >= listedAt);
    return visible.slice(0, this.lies.listed);
  }

  /** One instance as the API finds it by id. */
  probed(id: number): M | undefined {
    return this.lies.probes === 'gone' ? undefined : this.all().find((machine) => machine.id === id);
  }

  resize(target: number): void {
    this.target = target;
    this.converge();
  }

  /** Deletes instances by name. One that is already going is passed over. */
  remove(ids: readonly number[], shrink: boolean): void {
    for (const machine of this.live().filter(({ id }) => ids.includes(id))) {
      this.retire(machine);
      if (shrink) this.target = Math.max(0, this.target - machine.weight);
    }
    this.converge();
  }

  /** The cloud takes instances back, as in a spot eviction. They vanish, and the target drops with them. */
  evict(count: number): void {
    for (const machine of this.live().slice(0, count)) {
      machine.evictedAt = machine.goneAt = this.fleet.now();
      this.target = Math.max(0, this.target - machine.weight);
    }
  }

  launch(launchedAt: number = this.fleet.now(), weight: number = this.weight): M {
    const machine = this.extend({ id: this.fleet.nextId(), weight, launchedAt });
    if (this.failsToBoot) machine.runsAt = Infinity;
    this.machines.push(machine);
    return machine;
  }

  /** Deletes or launches until the instances match the target. */
  converge(): void {
    this.scaleIn();
    this.fill();
  }

  /** Begins the deletion of one instance. */
  retire(machine: M): void {
    machine.deletedAt = this.fleet.now();
  }

  protected scaleIn(): void {
    for (const machine of this.victims()) {
      if (!this.goesFirst(machine)) this.lost += 1;
      this.retire(machine);
    }
  }

  protected fill(): void {
    let missing = this.unfilled();
    for (let count = this.live().length; missing > 0 && count < this.quota; count += 1) missing -= this.launch().weight;
  }

  protected hasHealthyNode(machine: M): boolean {
    return this.stateOf(machine) === 'running';
  }

  private goesFirst(machine: M): boolean {
    return this.fleet.isClusterApi && (machine.mark !== undefined || !this.hasHealthyNode(machine));
  }
}

export class Fleet {
  readonly pools = new Map<string, Pool>();
  /** A scale-in takes marked Machines first, and then those without a healthy Node. Neither counts as lost. */
  isClusterApi = false;
  private ids = 0;

  constructor(
    readonly delays: Delays = {},
    readonly now: () => number = Date.now,
  ) {}

  /** Adds a group whose instances have been running for a day. */
  add(name: string, instances: number, weight: number = 1): Pool {
    const pool = new Pool(this, name, (machine) => machine);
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
