/** Holds what the guard reports against what the world knows was lost. */
import type { LossEvent } from '../../src/engine/losses.ts';
import type { GuardEvent } from '../../src/engine/ports.ts';
import type { Row } from './api.ts';
import type { Stage } from './stage.ts';
import { isLive, type Vm } from './world.ts';

const PAGING = ['outside-resize', 'observed-write', 'busy-delete'];
/** A guard that is killed this soon after a report has not saved that it made it. */
const UNSAVED_MS = 1000;

export class Audit {
  /** Someone other than the autoscaler has changed the target. */
  resizedOutside = false;
  diedAtWrite = false;
  private readonly reports = new Map<Vm | undefined, number[]>();
  /** The instances that a guard has had on a list and could still remember. */
  private readonly shown = new Set<Vm>();
  private readonly restarts: number[] = [];

  constructor(private readonly stage: Pick<Stage, 'world' | 'tally' | 'harm' | 'clock'>) {}

  listed(rows: readonly Row[]) {
    for (const row of rows)
      if (isLive(row) && (row.hasVm || this.stage.world.traits.flavour !== 'cluster-api')) this.shown.add(row.vm);
  }

  restarted() {
    this.restarts.push(this.stage.clock.now());
    if (!this.stage.world.traits.saves) this.shown.clear();
  }

  heard(event: GuardEvent) {
    if (event.type === 'instances-lost') this.onLoss(event);
    if (event.type === 'write' && event.outcome === 'would_refuse') this.page(event.message);
    if (event.type === 'reading' && event.wrong && event.outcome === 'would_correct') this.page('a wrong reading');
  }

  /** Once all is quiet. Only a witness can tell the guard which Nodes were Ready. */
  close() {
    const { world, tally, harm } = this.stage;
    const { witness, showsVmId } = world.traits;
    if (!witness) return;
    for (const vm of world.vms) {
      const times = this.reports.get(vm) ?? [];
      const unsaved = (at: number) =>
        this.restarts.some((restart) => restart >= at && (!world.traits.saves || restart - at < UNSAVED_MS));
      if (times.slice(0, -1).some((at) => !unsaved(at)))
        harm.breach('losses counted twice', `${vm.name} at ${times.join()}`);
      if (times.length > 0 && isLive(vm)) tally['reported, though it runs'] += 1;
      if (vm.nodeAtEnd !== 'ready') continue;
      tally['lost with a Ready Node'] += 1;
      if (times.length > 0) tally['lost and reported'] += 1;
      else if (!showsVmId && world.vms.some(({ name, id }) => name === vm.name && id > vm.id))
        tally['lost to a VM with the same id'] += 1;
      else if (this.shown.has(vm)) harm.breach('losses not reported', `${vm.name} went unreported`);
      else tally['lost before any list showed it'] += 1;
    }
  }

  private onLoss({ instances, cause, message }: LossEvent) {
    const { world, clock } = this.stage;
    world.note(`  ${message}`);
    for (const { id } of instances) {
      // Where VMs have had the id in turn, it means one that has gone and is not reported yet.
      const holders = world.vms.filter((vm) => vm.name === id && (this.shown.has(vm) || vm.node !== 'none'));
      const open = holders.filter((vm) => !isLive(vm) && !this.reports.has(vm));
      const vm =
        open.findLast((each) => each.nodeAtEnd === 'ready' && this.shown.has(each)) ?? open.at(-1) ?? holders.at(-1);
      this.reports.set(vm, [...(this.reports.get(vm) ?? []), clock.now()]);
    }
    if (PAGING.includes(cause)) this.page(message);
  }

  /** A careless autoscaler really does harm in observe mode, and that should page. */
  private page(text: string) {
    const { world, harm } = this.stage;
    const { honest, careless, observes, witness } = world.traits;
    // Only a Node's taint could tell a new guard of the delete that its predecessor died in.
    if (this.diedAtWrite && !witness) return;
    if (honest && !this.resizedOutside && !(careless && observes)) harm.breach('pages for nothing', text);
  }
}
