/** What the cloud and the Nodes have said to the guard, instance by instance. It never asks what the guard made of it. */
import { weigh } from '../../src/simulator/fleet.ts';
import type { Row } from './api.ts';
import type { Op } from './cloud.ts';
import { isLive, type State, type Vm, type World } from './world.ts';

/** The defaults of `confirm-after` and `settle`. */
export const CONFIRM_MS = 120_000;
export const SETTLE_MS = 120_000;

const STAYS_READY_MS = 75_000;

interface Said {
  /** By a list, or by a Ready Node that names the group. */
  readonly shown?: boolean;
  readonly listed?: boolean;
  /** A delete has named it, or a list has shown it leaving. */
  readonly ending?: boolean;
  readonly namedAt?: number;
  /** Every census since then has lacked it. */
  readonly omittedSince?: number | undefined;
  /** A probe has called it gone since it was last listed. */
  readonly probedGone?: boolean;
  /** Its Lease had missed a renewal when it was last read, and no list has shown it since. */
  readonly leaseStopped?: boolean;
  /** The cloud has denied it for long enough to be believed, were there no Ready Node. */
  readonly denied?: boolean;
}

export type Memory = ReadonlyMap<Vm, Said>;

export interface Census {
  readonly reading: number | undefined;
  /** The true target when the reading was taken, and how many instances the group had ever had. */
  readonly target: number;
  readonly launched: number;
  readonly rows: readonly Row[];
  readonly surge: number;
}

export class Told {
  /** The latest census for a write, with what was true of Nodes and marks when it ended. */
  census: (Census & { readonly ready: Set<Vm>; readonly marked: Set<Vm> }) | undefined;
  /** The largest size that a caller has asked for, or the cloud has reported: outright, or by a list, its probes and the Ready Nodes that it has long lacked. */
  largest = 0;
  /** When the guard last started with no memory. */
  coldAt = 0;
  private said = new Map<Vm, Said>();
  private atWrite: Memory = new Map();
  /** The weights of the instances that the latest census listed, that a probe has found since, or that only a Node shows. */
  private running = new Map<string, { weight: number }>();

  constructor(
    private readonly world: World,
    private readonly now: () => number,
  ) {}

  about(vm: Vm): Said {
    return this.said.get(vm) ?? {};
  }

  /** What is said while a write is on its way comes too late for its verdict. */
  beforeWrite(vm: Vm): Said {
    return this.atWrite.get(vm) ?? {};
  }

  memory(): Memory {
    return new Map(this.said);
  }

  /** A guard that restarts has been told only what it had saved. */
  restart(saved: Memory | undefined) {
    this.said = new Map(saved);
    if (!this.world.traits.saves) this.coldAt = this.now();
    for (const vm of this.said.keys()) this.note(vm, { omittedSince: undefined });
  }

  size(size: number | undefined) {
    this.largest = Math.max(this.largest, size ?? 0);
  }

  list(rows: readonly Row[]) {
    for (const row of rows) {
      const ending = this.about(row.vm).ending || !isLive(row);
      const cleared = { omittedSince: undefined, probedGone: false, leaseStopped: false, denied: false };
      this.note(row.vm, { shown: true, listed: true, ending, ...cleared });
    }
  }

  tookCensus(census: Census, forWrite: boolean) {
    const { traits, vms } = this.world;
    const ready = new Set(vms.filter(({ node }) => traits.witness && node === 'ready'));
    this.size(census.reading);
    this.list(census.rows);
    if (forWrite) {
      const vouched = new Set([...ready].filter((vm) => this.vouches(vm)));
      this.census = { ...census, ready: vouched, marked: new Set(vms.filter(({ mark }) => mark)) };
    }
    this.running = new Map(census.rows.filter(isLive).map((row) => [row.name, row]));
    const listed = new Set(census.rows.map(({ vm }) => vm));
    for (const vm of vms) {
      const { shown, omittedSince = this.now() } = this.about(vm);
      if (listed.has(vm) || !(shown || (traits.flavour === 'azure' && ready.has(vm)))) continue;
      this.note(vm, { shown: true, omittedSince });
      // A Node that stays Ready for this long after the list has dropped its instance says that the instance runs.
      const saidToRun = !this.about(vm).listed || this.now() - omittedSince >= STAYS_READY_MS;
      if (ready.has(vm) && saidToRun) this.size(weigh([...this.running.set(vm.name, vm).values()]));
      this.review(vm);
    }
  }

  probed(id: string, state: State) {
    const isThere = state !== 'leaving' && state !== 'gone';
    for (const vm of this.world.vms.filter((each) => each.name === id)) {
      this.note(vm, { probedGone: !isThere });
      this.review(vm);
      if (isThere) this.size(weigh([...this.running.set(id, vm).values()]));
    }
  }

  /** A Lease that has stopped counts like a Node that is down. */
  lease(vm: Vm, hasStopped: boolean) {
    this.note(vm, { leaseStopped: hasStopped });
    if (this.vouches(vm)) this.census?.ready.add(vm);
    else if (hasStopped) this.census?.ready.delete(vm);
    this.review(vm);
  }

  /** A write is on its way. If it fails, nobody knows whether the cloud acted. */
  sent(op: Op) {
    if (op.do === 'read' || op.do === 'list') return;
    this.atWrite = this.memory();
    // What the write itself changes has not changed behind the guard's back.
    if (op.do === 'unmark') this.census?.marked.delete(this.world.vms[op.machine]!);
    if (op.do === 'set') this.size(op.to);
    if (op.do === 'add') this.size((this.census?.reading ?? 0) + op.by);
    if (op.do !== 'delete') return;
    const named = this.world.all().filter(({ name }) => op.ids.includes(name));
    for (const vm of named) this.note(vm, { namedAt: this.now() });
  }

  /** The guard has heard the cloud's answer to a write. */
  ended(op: Op) {
    if (op.do !== 'delete') return;
    for (const vm of this.world.vms) if (op.ids.includes(vm.name)) this.note(vm, { ending: true });
  }

  private review(vm: Vm) {
    const { witness, hasProbes } = this.world.traits;
    const { omittedSince, probedGone, namedAt, denied } = this.about(vm);
    if (omittedSince === undefined || denied) return;
    const nodes = this.world.vms.filter(({ name, node }) => witness && name === vm.name && node !== 'none');
    const nodeDown = nodes.length > 0 && !nodes.some((each) => this.vouches(each));
    const waited = namedAt !== undefined || this.now() - omittedSince >= CONFIRM_MS;
    const vouched = nodes.length > 0 && !nodeDown;
    if (nodeDown || (!vouched && waited && (probedGone || !hasProbes))) this.note(vm, { denied: true });
  }

  private vouches(vm: Vm) {
    return vm.node === 'ready' && !this.about(vm).leaseStopped;
  }

  private note(vm: Vm, said: Said) {
    this.said.set(vm, { ...this.about(vm), ...said });
  }
}
