/**
 * One group of the simulated cloud, with its Nodes, in which everything takes a random time. Shares no code with the
 * guard.
 */
import { Fleet, type Machine, Pool, weigh } from '../../src/simulator/fleet.ts';
import type { Random } from '../support/random.ts';
import type { VirtualClock } from '../support/virtual-clock.ts';
import type { Traits } from './traits.ts';

export type State = 'pending' | 'starting' | 'running' | 'leaving' | 'gone';

export interface Vm extends Machine {
  /** What the cloud calls it. Unlike its id, a name may be used again. */
  readonly name: string;
  readonly order: number;
  /** A Cluster API Machine that waits for the cloud to have room. */
  pending?: boolean;
  /** A Machine may not have one yet. */
  hasVm: boolean;
  node: 'none' | 'ready' | 'tainted' | 'not-ready' | 'deleted';
  /** What its Node was when its end began. */
  nodeAtEnd?: Vm['node'];
  endedBy?: 'evicted' | 'replaced';
  /** When a read of the autoscaler's first showed it running, with its Node Ready. */
  readReadyAt?: number | undefined;
  replaces?: Vm | undefined;
}

/** Why the group stands above its target for a while. */
export type Excess = 'caller' | 'outsider' | 'late launch';

/** How long the guard remembers a Node that was deleted. */
const DELETED_NODE_MS = 10 * 60_000;

export const MAX_WEIGHT = 4;
/** How long Cluster API may take to act on a new size. */
export const CONTROLLER_LAG_MS = 60_000;

export const isLive = ({ deletedAt }: Readonly<Vm>) => deletedAt === undefined;

/** An instance's times are infinite until they come, so this also holds for a copy that was taken earlier. */
export function stateOf(vm: Readonly<Vm>): State {
  if (!isLive(vm)) return vm.goneAt === Infinity ? 'leaving' : 'gone';
  return vm.pending ? 'pending' : vm.runsAt === Infinity ? 'starting' : 'running';
}

export class World extends Pool<Vm> {
  /** Every instance that the group has had, by id. */
  readonly vms: Vm[] = [];
  /** The most that the group has held at once. */
  peak = 0;
  /** While above 0, launches fail and slots stay unfilled. */
  stockouts = 0;
  /** Hears of the instances that a scale-in takes some time after its cause. */
  onLateScaleIn = (_victims: Vm[], _cause: Excess) => {};
  onScaleIn = (_victims: Vm[]) => {};
  private excess: Excess | undefined;

  constructor(
    readonly traits: Traits,
    private readonly clock: VirtualClock,
    private readonly random: Random,
    readonly note: (text: string) => void,
  ) {
    super(new Fleet({}, clock.now), 'pool', (machine) => this.describe(machine));
    this.fleet.isClusterApi = traits.flavour === 'cluster-api';
    this.target = random.between(0, 14);
    while (this.unfilled() > 0) Object.assign(this.add(), { listedAt: 0, runsAt: 0, hasVm: true, node: 'ready' });
  }

  override resize(target: number, by: 'caller' | 'outsider' = 'caller') {
    const { random } = this;
    if (by === 'outsider') this.excess &&= by;
    if (this.fleet.isClusterApi)
      this.delay(random.chance(0.8) ? random.seconds(0, 2) : random.between(2000, CONTROLLER_LAG_MS), by);
    super.resize(Math.max(0, target));
  }

  override converge() {
    const { isClusterApi } = this.fleet;
    if (this.excess && isClusterApi) return;
    if (!this.excess) {
      this.onScaleIn(this.victims());
      this.scaleIn();
    }
    if (this.stockouts === 0 || isClusterApi) this.fill();
    if (this.stockouts === 0) for (const vm of this.live()) if (vm.pending) this.boot(vm);
  }

  override launch(_at?: number, weight?: number): Vm {
    const vm = this.add(weight);
    if (this.fleet.isClusterApi) Object.assign(vm, { listedAt: this.clock.now(), pending: this.stockouts > 0 });
    if (!vm.pending) this.boot(vm);
    return vm;
  }

  /** The replacement that was on its way goes too. */
  override retire(vm: Vm) {
    for (const each of [...this.live().filter(({ replaces }) => replaces === vm), vm]) this.windDown(each);
  }

  /** A launch that nothing showed lands after its slot was dropped, and the cloud soon ends another instance for it. */
  launchLate() {
    this.delay(this.random.seconds(5, 30), 'late launch');
    this.launch().listedAt = this.clock.now();
    this.note('a launch lands late');
  }

  /** Instances vanish without notice. Their Nodes look Ready for up to a minute more. */
  kill(count: number, replaced: boolean) {
    const dead = this.holders().slice(0, count);
    for (const vm of dead) this.vanish(Object.assign(vm, { endedBy: replaced ? 'replaced' : 'evicted' }));
    this.resize(this.target - (replaced ? 0 : weigh(dead)), 'outsider');
  }

  /** An operator takes it off in the end, but not while a drop relies on it. */
  leaveMark(vm: Vm, ms: number) {
    vm.mark = 'stale';
    this.clock.after(ms, () => vm.mark === 'stale' && !this.excess && (vm.mark = undefined));
  }

  surge(count: number) {
    if (this.stockouts > 0 || this.live().some((vm) => vm.replaces)) return;
    for (const old of this.holders().slice(0, count)) this.launch(undefined, old.weight).replaces = old;
  }

  protected override hasHealthyNode({ node }: Vm) {
    return node !== 'none' && node !== 'not-ready';
  }

  private delay(ms: number, cause: Excess) {
    if (this.excess) return;
    this.excess = cause;
    this.clock.after(ms, () => {
      this.onLateScaleIn(this.victims(), this.excess!);
      this.excess = undefined;
      this.converge();
    });
  }

  /** A weighted group comes to rest above its target by less than its smallest weight. */
  private add(
    weight = this.traits.weighted ? Math.max(2, Math.min(this.random.between(2, MAX_WEIGHT), this.unfilled() + 1)) : 1,
  ) {
    const vm = super.launch(this.clock.now(), weight);
    this.vms.push(vm);
    this.peak = Math.max(this.peak, weigh(this.live()));
    return vm;
  }

  private describe(machine: Machine): Vm {
    let number = this.traits.reusesIds ? 0 : machine.id;
    while (this.all().some(({ name }) => name === `vm${number}`)) number += 1;
    const order = this.random.between(0, 999) * 1000 + machine.id;
    const times = { listedAt: Infinity, runsAt: Infinity, goneAt: Infinity };
    return { ...machine, ...times, name: `vm${number}`, order, hasVm: false, node: 'none', replaces: undefined };
  }

  private boot(vm: Vm) {
    vm.pending = false;
    this.clock.after(this.random.seconds(0, 25), () => Object.assign(vm, { listedAt: this.clock.now(), hasVm: true }));
    this.clock.after(this.random.seconds(40, 150), () => {
      if (!isLive(vm)) return;
      Object.assign(vm, { runsAt: this.clock.now(), node: 'ready' });
      if (vm.replaces) this.windDown(Object.assign(vm.replaces, { endedBy: 'replaced' }));
    });
  }

  private windDown(vm: Vm) {
    this.end(vm);
    this.clock.after(this.random.seconds(1, 90), () => this.vanish(vm));
  }

  private end(vm: Vm) {
    vm.nodeAtEnd ??= vm.node;
    vm.deletedAt ??= this.clock.now();
    for (const other of this.all()) if (other.replaces === vm) other.replaces = undefined;
  }

  private vanish(vm: Vm) {
    this.end(vm);
    vm.goneAt = this.clock.now();
    if (vm.node === 'none') return;
    const deleted = this.random.chance(0.7);
    this.clock.after(this.random.seconds(30, 55), () => {
      vm.node = deleted ? 'deleted' : 'not-ready';
      if (deleted) this.clock.after(DELETED_NODE_MS, () => (vm.node = 'none'));
    });
  }
}
