/** What the cloud's API says of the world, truly or not. Shares no code with the guard. */
import type { Random } from '../support/random.ts';
import type { VirtualClock } from '../support/virtual-clock.ts';
import { type State, stateOf, type Vm, type World } from './world.ts';

/** An instance as it was when a list was made. */
export type Row = Readonly<Vm> & { readonly vm: Vm };

/** `some`: one arbitrary sub-list for as long as the lie lasts. `any`: another for each call. */
export const LIES = {
  reading: ['zero', 'zero', 'missing', 'stale', 'low', 'high', 'throttled'],
  list: ['empty', 'some', 'any', 'stale', 'throttled'],
  probe: ['gone', 'gone', 'stale', 'failing', 'throttled'],
} as const;

export type Channel = keyof typeof LIES;

interface Lie {
  kind: (typeof LIES)[Channel][number];
  rows: Row[];
  /** How much of the size or the list is left. */
  share: number;
}

export class Busy extends Error {}

export class Api {
  private readonly lies: Partial<Record<Channel, Lie>> = {};

  constructor(
    private readonly world: World,
    private readonly clock: VirtualClock,
    private readonly random: Random,
  ) {}

  lie(channel: Channel, kind: Lie['kind'], ms: number) {
    // A Kubernetes list with no resource version is never stale.
    if (channel === 'list' && kind === 'stale' && this.world.traits.flavour === 'cluster-api') return;
    const lie = { kind, rows: this.rows(), share: this.random.between(1, 9) / 10 };
    const { world } = this;
    const low = Math.floor(world.target * lie.share);
    const sizes = { zero: 0, missing: 'missing', stale: world.target, low, high: world.target + 5 } as const;
    this.lies[channel] = lie;
    if (channel === 'reading') world.lies.reading = sizes[kind as keyof typeof sizes];
    this.clock.after(ms, () => {
      if (this.lies[channel] !== lie) return;
      delete this.lies[channel];
      if (channel === 'reading') world.lies = {};
      world.note(`the ${channel} is true again`);
    });
  }

  reading() {
    this.lieOn('reading');
    return this.world.reported();
  }

  list(): Row[] {
    const lie = this.lieOn('list');
    if (!lie) return this.rows();
    if (lie.kind === 'any') return this.rows().filter(() => this.random.chance(lie.share));
    if (lie.kind === 'some') return this.rows().filter(({ order }) => order < lie.share * 1e6);
    return lie.kind === 'stale' ? lie.rows : [];
  }

  probe(name: string): State {
    const lie = this.lieOn('probe');
    if (lie?.kind === 'failing') throw new Error('the cloud answered with a server error');
    const rows = lie?.kind === 'stale' ? lie.rows : lie ? [] : this.world.all();
    const found = rows.find((row) => row.name === name);
    return found ? stateOf(found) : 'gone';
  }

  private lieOn(channel: Channel) {
    if (this.lies[channel]?.kind === 'throttled') throw new Busy();
    return this.lies[channel];
  }

  private rows(): Row[] {
    return this.world.listed().map((vm) => ({ ...vm, vm }));
  }
}
