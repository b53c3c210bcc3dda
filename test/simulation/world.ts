/** One group in a cloud, with its Nodes, as it truly is. Shares no code with the guard. */
import type { Random, VirtualClock } from './time.ts';
import type { Traits } from './traits.ts';

export interface Vm {
  /** Unlike an id, never used twice. */
  readonly serial: number;
  readonly id: string;
  readonly weight: number;
  /** Cluster API breaks ties by this. */
  readonly name: number;
  state: 'pending' | 'starting' | 'running' | 'leaving' | 'gone';
  listed: boolean;
  /** A Machine may not have one yet. */
  hasVm: boolean;
  node: 'none' | 'ready' | 'tainted' | 'not-ready' | 'deleted';
  /** What its Node was when its end began. */
  nodeAtEnd?: Vm['node'];
  endedBy?: 'evicted' | 'replaced';
  protected?: boolean;
  /** When a read of the autoscaler's first showed it running, with its Node Ready. */
  readReadyAt?: number | undefined;
  /** `stale`: left behind, and nobody wants the Machine gone now. */
  mark?: 'fresh' | 'stale' | undefined;
  /** Launched above the target, ahead of the instance that it replaces. */
  replaces?: Vm | undefined;
}

/** Why the group stands above its target for a while. */
export type Excess = 'caller' | 'outsider' | 'late launch';

/** How long the witness remembers a Node that was deleted. */
const DELETED_NODE_MS = 10 * 60_000;

export const MAX_WEIGHT = 4;
/** How long Cluster API may take to act on a new size. */
export const CONTROLLER_LAG_MS = 60_000;

export const weigh = (vms: readonly { weight: number }[]) => vms.reduce((sum, { weight }) => sum + weight, 0);
export const isLive = ({ state }: Pick<Vm, 'state'>) => state !== 'leaving' && state !== 'gone';

export class World {
  readonly vms: Vm[] = [];
  target: number;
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
    this.target = random.between(0, 14);
    while (this.unfilled() > 0)
      Object.assign(this.add(), { state: 'running', listed: true, hasVm: true, node: 'ready' });
  }

  live() {
    return this.vms.filter(isLive);
  }

  /** The instances that hold a slot of the target, oldest first. */
  holders() {
    return this.vms.filter((vm) => isLive(vm) && !vm.replaces);
  }

  unfilled() {
    return this.target - weigh(this.holders());
  }

  /** Whom a scale-in to this target takes: the oldest, which are the busy ones, unless Cluster API prefers others. */
  victims(target = this.target, holders = this.holders()) {
    const rank = ({ mark, node, name }: Vm) =>
      mark ? name : node === 'none' || node === 'not-ready' ? 1e6 + name : 2e6;
    const queue = this.traits.flavour === 'cluster-api' ? holders.toSorted((a, b) => rank(a) - rank(b)) : holders;
    let spare = weigh(holders) - Math.max(0, target);
    return queue.filter((vm) => !vm.protected && vm.weight <= spare && ((spare -= vm.weight), true));
  }

  resize(target: number, by: 'caller' | 'outsider') {
    const { random, traits } = this;

    this.target = Math.max(0, target);
    if (by === 'outsider') this.excess &&= by;
    if (traits.flavour === 'cluster-api')
      this.delay(random.chance(0.8) ? random.seconds(0, 2) : random.between(2000, CONTROLLER_LAG_MS), by);
    this.reconcile();
  }

  /** A launch that nothing showed lands after its slot was dropped, and the cloud soon ends another instance for it. */
  launchLate() {
    this.delay(this.random.seconds(5, 30), 'late launch');
    this.launch().listed = true;
    this.note('a launch lands late');
  }

  reconcile() {
    const onClusterApi = this.traits.flavour === 'cluster-api';
    if (this.excess && onClusterApi) return;
    const victims = this.excess ? [] : this.victims();
    this.onScaleIn(victims);
    for (const vm of victims) this.remove(vm);
    while ((this.stockouts === 0 || onClusterApi) && this.unfilled() > 0) this.launch();
    if (this.stockouts === 0) for (const vm of this.vms) if (vm.state === 'pending') this.boot(vm);
  }

  /** Ends an instance, and the replacement that was on its way. */
  remove(vm: Vm) {
    for (const each of [...this.live().filter(({ replaces }) => replaces === vm), vm]) this.retire(each);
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
    for (const old of this.holders().slice(0, count)) this.launch(old.weight).replaces = old;
  }

  private delay(ms: number, cause: Excess) {
    if (this.excess) return;
    this.excess = cause;
    this.clock.after(ms, () => {
      this.onLateScaleIn(this.victims(), this.excess!);
      this.excess = undefined;
      this.reconcile();
    });
  }

  /** A weighted group comes to rest above its target by less than its smallest weight. */
  private add(
    weight = this.traits.weighted ? Math.max(2, Math.min(this.random.between(2, MAX_WEIGHT), this.unfilled() + 1)) : 1,
  ) {
    const serial = this.vms.length;
    let number = this.traits.reusesIds ? 0 : serial;
    while (this.vms.some(({ id, state }) => id === `vm${number}` && state !== 'gone')) number += 1;
    const name = this.random.between(0, 999) * 1000 + serial;
    const vm: Vm = {
      serial,
      id: `vm${number}`,
      weight,
      name,
      state: 'pending',
      listed: false,
      hasVm: false,
      node: 'none',
    };
    this.vms.push(vm);
    this.peak = Math.max(this.peak, weigh(this.live()));
    return vm;
  }

  private launch(weight?: number): Vm {
    const vm = this.add(weight);
    vm.listed = this.traits.flavour === 'cluster-api';
    if (this.stockouts === 0 || !vm.listed) this.boot(vm);
    return vm;
  }

  private boot(vm: Vm) {
    vm.state = 'starting';
    this.clock.after(this.random.seconds(0, 25), () => (vm.listed = vm.hasVm = true));
    this.clock.after(this.random.seconds(40, 150), () => {
      if (vm.state !== 'starting') return;
      vm.state = 'running';
      vm.node = 'ready';
      if (vm.replaces) this.retire(Object.assign(vm.replaces, { endedBy: 'replaced' }));
    });
  }

  private retire(vm: Vm) {
    vm.nodeAtEnd ??= vm.node;
    vm.state = 'leaving';
    this.handOver(vm);
    this.clock.after(this.random.seconds(1, 90), () => this.vanish(vm));
  }

  private handOver(vm: Vm) {
    for (const other of this.vms) if (other.replaces === vm) other.replaces = undefined;
  }

  private vanish(vm: Vm) {
    vm.nodeAtEnd ??= vm.node;
    vm.state = 'gone';
    this.handOver(vm);
    if (vm.node === 'none') return;
    const deleted = this.random.chance(0.7);
    this.clock.after(this.random.seconds(30, 55), () => {
      vm.node = deleted ? 'deleted' : 'not-ready';
      if (deleted) this.clock.after(DELETED_NODE_MS, () => (vm.node = 'none'));
    });
  }
}
