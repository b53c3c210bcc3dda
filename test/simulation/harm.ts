/** Counts what the guard costs: sizes that it inflates, and against an honest cloud, what it corrects or refuses. */
import type { Answer } from './cloud.ts';
import type { Losses } from './losses.ts';
import type { BREACHES, Tally } from './tally.ts';
import { SETTLE_MS, type Told } from './told.ts';
import { stateOf, type World } from './world.ts';

/** How long the guard may remember a named delete. */
const NAMED_MS = 301_000;

export class Harm {
  constructor(
    private readonly world: World,
    private readonly told: Told,
    private readonly losses: Losses,
    private readonly tally: Tally,
    private readonly now: () => number,
  ) {}

  breach(kind: (typeof BREACHES)[number], text: string) {
    this.tally[kind] += 1;
    this.world.note(`BREACH: ${text}`);
  }

  /** `truths`: the true target when the read began and when it ended. */
  served(size: number, truths: number[]) {
    const { tally, world, told } = this;
    for (const truth of truths) told.size(truth);
    if (size > Math.max(world.peak, told.largest)) {
      this.breach(
        'sizes above anything true or reported',
        `${size} is more than the group ever was, or was said to be`,
      );
    }
    if (!world.traits.honest || world.traits.observes) return;
    tally['true readings'] += 1;
    if (truths.includes(size)) return;
    const settling = this.now() - this.losses.lastWriteAt < SETTLE_MS + 5000;
    this.count(settling || this.isConfirming() ? 'corrected while confirming or settling' : 'corrected otherwise');
  }

  /** For a write that would have ended nothing that it does not name, neither when it was sent nor when it was answered. */
  answeredSafe(outcome: Answer['outcome']) {
    const { tally, world } = this;
    if (!world.traits.honest || world.traits.observes || outcome === 'error') return;
    tally['safe writes'] += 1;
    if (outcome === 'passes') return;
    if (outcome === 'deferred') this.count('deferred');
    else if (world.holders().filter(({ mark }) => mark).length > 1) this.count('refused for a second mark');
    else if (this.isConfirming()) this.count('refused while a drop was being confirmed');
    else this.count('refused otherwise');
  }

  private count(harm: keyof Tally) {
    this.tally[harm] += 1;
    this.world.note(`harm: ${harm}`);
  }

  /** An instance has gone that nobody named, and there has not been the time or the Node to be sure of it. */
  private isConfirming() {
    return this.world.vms.some((vm) => {
      const { omittedSince, denied, namedAt = -Infinity } = this.told.about(vm);
      return (
        stateOf(vm) === 'gone' &&
        omittedSince !== undefined &&
        (!denied || vm.node === 'ready') &&
        this.now() - namedAt > NAMED_MS
      );
    });
  }
}
