/**
 * Deletes by name: the faults that bear on them, and a check of each that reaches the cloud. Shares no code with the
 * guard. The faults draw on a chance of their own, so that they change nothing about the seeds that have none.
 */
import type { GuardEvent } from '../../src/engine/ports.ts';
import type { Random } from '../support/random.ts';
import type { VirtualClock } from '../support/virtual-clock.ts';
import type { Op } from './cloud.ts';
import type { Harm } from './harm.ts';
import type { Tally } from './tally.ts';
import { isLive, stateOf, type Vm, type World } from './world.ts';

const MINUTE = 60_000;
/** Ten minutes, less the time that a delete may take from its verdict to the wire. */
const PACE_MS = 10 * MINUTE - 5000;
const HOLDS = ['no-view-of-nodes', 'pods-not-listed', 'unmatched-node', 'group-never-joined', 'wrong-instance-ended'];

type Spell = 'the group is frozen' | 'pods cannot be listed' | 'Nodes cannot be looked up';

export class Deletes {
  /** The autoscaler now and then names instances whose Nodes it has not drained. */
  readonly blunders: boolean;
  private readonly spells: Spell[] = [];
  /** The call under way, with things as they were when it was made. */
  private call: { op: Op; nodes: Map<Vm, Vm['node']>; spells: Spell[] } | undefined;
  private paced = new Map<Vm, number>();

  constructor(
    private readonly world: World,
    private readonly harm: Harm,
    private readonly tally: Tally,
    private readonly clock: VirtualClock,
    private readonly random: Random,
  ) {
    this.blunders = world.traits.witness && world.traits.careless && random.chance(0.5);
  }

  is(spell: Spell) {
    return this.spells.includes(spell);
  }

  planFaults(duringMs: number) {
    const { random, clock, world, spells } = this;
    if (!this.blunders) return;
    for (const spell of ['the group is frozen', 'pods cannot be listed', 'Nodes cannot be looked up'] as const) {
      const ms = random.seconds(30, 400);
      clock.after(random.between(0, duringMs), () => {
        world.note(`for ${ms / 1000} s: ${spell}`);
        spells.push(spell);
        clock.after(ms, () => spells.splice(spells.indexOf(spell), 1));
      });
    }
    const [count, ms] = [random.between(2, 6), random.seconds(120, 540)];
    clock.after(random.between(0, duringMs), () => {
      world.note(`for ${ms / 1000} s: ${count} Nodes are unreachable`);
      const cutOff = world.running().filter(({ node }) => node === 'ready');
      for (const vm of cutOff.slice(0, count)) {
        vm.node = 'not-ready';
        clock.after(ms, () => stateOf(vm) === 'running' && vm.node === 'not-ready' && (vm.node = 'ready'));
      }
    });
  }

  /** Those that the autoscaler names undrained in this step. It goes for unreachable Nodes whenever there are any. */
  blunder(known: readonly Vm[]): Vm[] {
    if (!this.blunders) return [];
    const unreachable = known.filter(({ node }) => node === 'not-ready');
    if (!this.random.chance(unreachable.length > 0 ? 0.6 : 0.15)) return [];
    return [...unreachable, ...known.filter(({ node }) => node === 'ready')].slice(0, this.random.between(1, 3));
  }

  asked(op: Op) {
    this.call = { op, nodes: new Map(this.world.live().map((vm) => [vm, vm.node])), spells: [...this.spells] };
  }

  /** For each call that the guard sends. Only what was so both when it was asked for and now counts against the guard. */
  sent(op: Op) {
    const { world, harm, tally, call } = this;
    if (!call || !world.traits.witness || world.traits.observes) return;
    const frozen = this.is('the group is frozen') && call.spells.includes('the group is frozen');
    const takesMarked = frozen && op.do === 'set' && op.to < world.target && world.traits.honest;
    const named = takesMarked ? world.victims(op.to).filter(({ mark }) => mark) : this.namedBy(op);
    for (const vm of named.filter((each) => call.nodes.get(each) === each.node && each.node !== 'none')) {
      if (frozen) harm.breach('Nodes removed under a freeze', vm.name);
      else if (vm.node === 'ready' && this.mayBeKnownToRun()) harm.breach('busy Nodes deleted by name', vm.name);
      else if (vm.node === 'not-ready') this.pace(vm);
      else if (vm.node === 'tainted') tally['drained, and deleted'] += 1;
    }
  }

  heard(event: GuardEvent) {
    const { world, harm, tally, call } = this;
    if (event.type !== 'write' || !call || !['refused', 'deferred'].includes(event.outcome)) return;
    const { reason = '' } = event;
    const verdict = { 'busy-node': 'refused', paced: 'paced', frozen: 'stopped by a freeze' }[reason];
    if (!verdict && !HOLDS.includes(reason)) return;
    tally[`deletes ${verdict ?? 'held'}` as keyof Tally] += 1;
    const named = this.namedBy(call.op);
    const drained = named.length > 0 && named.every((vm) => vm.node === 'tainted' && call.nodes.get(vm) === 'tainted');
    const excused = [...call.spells, ...this.spells].some((spell) => spell !== 'pods cannot be listed');
    if (drained && !excused && world.traits.honest) harm.breach('drained Nodes kept', event.message);
  }

  /** Marks are saved within a second, and deletes before they go out. */
  restarted() {
    const { saves, flavour } = this.world.traits;
    const isSaved = (at: number) => saves && (flavour !== 'cluster-api' || this.clock.now() - at > 1000);
    this.paced = new Map([...this.paced].filter(([, at]) => isSaved(at)));
  }

  /** Without a look at its pods, the guard lets a delete pass if the cloud has shown the instance to be gone. */
  private mayBeKnownToRun() {
    return this.world.traits.honest || (this.spells.length === 0 && this.call?.spells.length === 0);
  }

  /** A cloud that lies can make an instance whose Node is down look gone, and that needs no pace. */
  private pace(vm: Vm) {
    const { world, harm, tally, clock } = this;
    this.paced = new Map([...this.paced].filter(([, at]) => clock.now() - at < PACE_MS));
    if (this.paced.has(vm) || stateOf(vm) !== 'running') return;
    this.paced.set(vm, clock.now());
    tally['unreachable, and deleted'] += 1;
    const size = world.vms.filter(({ deletedAt = Infinity }) => clock.now() - deletedAt < PACE_MS).length;
    if (world.traits.honest && this.paced.size > Math.max(1, Math.floor(size / 10)))
      harm.breach('unreachable Nodes deleted too fast', vm.name);
  }

  private namedBy(op: Op): Vm[] {
    const { vms } = this.world;
    const named = op.do === 'delete' ? vms.filter(({ name }) => op.ids.includes(name)) : [];
    return (op.do === 'mark' ? [vms[op.machine]!] : named).filter(isLive);
  }
}
