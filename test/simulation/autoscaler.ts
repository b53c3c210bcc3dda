/** A caller that keeps a size of its own, which it refreshes now and then and which sometimes drifts. */
import { weigh } from '../../src/simulator/fleet.ts';
import type { Random } from '../support/random.ts';
import type { Op } from './cloud.ts';
import type { Harness } from './harness.ts';
import type { Stage } from './stage.ts';
import { CONTROLLER_LAG_MS, isLive, stateOf, type Vm } from './world.ts';

export class Autoscaler {
  private size: number | undefined;
  private known: readonly Readonly<Vm>[] = [];

  constructor(
    private readonly stage: Stage,
    private readonly harness: Harness,
  ) {}

  /** Draws its choices first, so that it makes the same ones with the guard and without. */
  async step(random: Random) {
    const { world } = this.stage;
    const { flavour, careless } = world.traits;
    const odds = [0.55, 0.2, 0.02, 0.18, 0.16, world.stockouts > 0 ? 0.5 : 0.15];
    const [reads, lists, drifts, grows, shrinks, trims] = odds.map(random.chance);
    const looksFirst = !careless && (grows || shrinks || trims);
    const count = random.between(1, 3);
    if (this.size === undefined || reads || looksFirst) await this.read();
    if (lists || looksFirst) await this.list();
    if (this.size === undefined) return;
    if (drifts && careless) this.size = random.between(0, this.size);
    // On Cluster API it gives up the Machines that have no Node.
    const filled = weigh(this.known.filter(({ node }) => flavour !== 'cluster-api' || node !== 'none'));
    const undrained = this.stage.deletes.blunder(world.holders().filter((vm) => this.knows(vm)));
    if (undrained.length > 0) await this.remove(undrained, random);
    else if (grows && this.size < 25) await this.write(this.size + count);
    else if (shrinks) await this.scaleDown(Math.min(count, 2), random);
    else if (trims && filled < this.size && (careless || world.stockouts > 0)) await this.write(filled);
  }

  async read() {
    const { world, harm } = this.stage;
    const before = world.target;
    const { outcome, size, rows } = await this.harness.ask({ do: 'read' });
    world.note(`read: ${outcome === 'passes' ? size : outcome}`);
    if (outcome !== 'passes') return;
    this.size = size ?? 0;
    if (rows) this.known = rows.filter(isLive);
    harm.served(this.size, [before, world.target]);
  }

  async list() {
    const { world } = this.stage;
    // Machines are watched, and the guard does not read that stream.
    if (world.traits.flavour === 'cluster-api') return void (this.known = world.live().map((vm) => ({ ...vm })));
    const { rows } = await this.harness.ask({ do: 'list' });
    if (rows) this.known = rows.filter(isLive);
    world.note(`list: ${rows?.map(({ name }) => name).join(' ')}`);
  }

  private async write(to: number) {
    const { world, losses } = this.stage;
    const { flavour } = world.traits;
    const by = to - this.size!;
    const safe = () => {
      const target = flavour === 'grpc' ? world.target + by : to;
      if (target < 0) return false;
      return (flavour === 'cluster-api' ? losses.wouldLose(target, []) : world.victims(target)).length === 0;
    };
    const passed = await this.send(flavour === 'grpc' ? { do: 'add', by } : { do: 'set', to }, safe);
    if (passed) this.size = to;
    return passed;
  }

  private async scaleDown(count: number, random: Random) {
    const { world, clock } = this.stage;
    const chosen = world
      .holders()
      .filter((vm) => this.knows(vm) && vm.node === 'ready')
      .slice(-count);
    for (const vm of chosen) vm.node = 'tainted';
    await this.remove(chosen, random);
    for (const vm of chosen) {
      clock.after(random.seconds(30, 120), () => {
        if (stateOf(vm) === 'running' && vm.node === 'tainted') vm.node = 'ready';
      });
    }
  }

  private knows(vm: Vm) {
    return this.known.some(({ id }) => id === vm.id);
  }

  private async remove(chosen: Vm[], random: Random) {
    const { flavour } = this.stage.world.traits;
    if (flavour === 'cluster-api') for (const vm of chosen) await this.markAndLower(vm, random);
    else if (flavour === 'aws') for (const vm of chosen) await this.delete([vm], random);
    else if (chosen.length > 0) await this.delete(chosen, random);
  }

  private async delete(vms: Vm[], random: Random) {
    const { world, clock } = this.stage;
    const op: Op = { do: 'delete', ids: vms.map(({ name }) => name) };
    if (await this.send(op, () => vms.every(({ node }) => node === 'tainted')))
      this.size = Math.max(0, this.size! - weigh(vms));
    for (let odds = world.traits.flavour === 'aws' ? 0.15 : 0.05; random.chance(odds); odds = 0.4) {
      await clock.wait(random.chance(0.5) ? 0 : random.seconds(0, 20));
      await this.send(op, () => false);
    }
  }

  /** A repeat meets a controller that may not have acted on the first try. */
  private async markAndLower(vm: Vm, random: Random) {
    const { world, clock } = this.stage;
    let everLowered = false;
    do {
      if (!(await this.send({ do: 'mark', machine: vm.id }, () => false))) break;
      await this.read();
      const lowered = this.size! > 0 && (await this.write(this.size! - 1));
      if (!lowered && random.chance(0.9)) await this.send({ do: 'unmark', machine: vm.id }, () => false);
      everLowered ||= lowered;
    } while (isLive(vm) && random.chance(0.08));
    // A drop may also be spent on an unfilled slot, or be undone before the controller acts.
    clock.after(
      everLowered ? CONTROLLER_LAG_MS : 0,
      () => vm.mark && isLive(vm) && world.leaveMark(vm, random.seconds(60, 300)),
    );
  }

  private async send(op: Op, safe: () => boolean) {
    const { world, harm, deletes } = this.stage;
    const safeBefore = safe() && !deletes.is('the group is frozen') && !deletes.is('Nodes cannot be looked up');
    world.note(JSON.stringify(op));
    const { outcome } = await this.harness.ask(op);
    world.note(`-> ${outcome}`);
    if (safeBefore && (outcome === 'passes' || safe())) harm.answeredSafe(outcome);
    return outcome === 'passes';
  }
}
