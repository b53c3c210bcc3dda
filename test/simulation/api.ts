/** What the cloud's API says of the world, truly or not. Shares no code with the guard. */
import type { Random, VirtualClock } from './time.ts';
import type { Vm, World } from './world.ts';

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
  target: number;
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
    const lie = { kind, target: this.world.target, rows: this.rows(), share: this.random.between(1, 9) / 10 };
    this.lies[channel] = lie;
    this.clock.after(ms, () => {
      if (this.lies[channel] !== lie) return;
      delete this.lies[channel];
      this.world.note(`the ${channel} is true again`);
    });
  }

  /** The size that the API holds, which a relative write starts from. */
  believed(): number | undefined {
    const lie = this.lies.reading;
    if (!lie || lie.kind === 'throttled') return this.world.target;
    const { target, share } = lie;
    return { zero: 0, stale: target, low: Math.floor(target * share), high: target + 5 }[lie.kind as string];
  }

  reading() {
    this.lieOn('reading');
    return this.believed();
  }

  list(): Row[] {
    const lie = this.lieOn('list');
    if (!lie) return this.rows();
    if (lie.kind === 'any') return this.rows().filter(() => this.random.chance(lie.share));
    if (lie.kind === 'some') return this.rows().filter(({ name }) => name < lie.share * 1e6);
    return lie.kind === 'stale' ? lie.rows : [];
  }

  probe(id: string): Vm['state'] {
    const lie = this.lieOn('probe');
    if (lie?.kind === 'failing') throw new Error('the cloud answered with a server error');
    const rows = lie?.kind === 'stale' ? lie.rows : lie ? [] : this.world.vms;
    return rows.findLast((row) => row.id === id)?.state ?? 'gone';
  }

  private lieOn(channel: Channel) {
    if (this.lies[channel]?.kind === 'throttled') throw new Busy();
    return this.lies[channel];
  }

  private rows(): Row[] {
    return this.world.vms.filter((vm) => vm.listed && vm.state !== 'gone').map((vm) => ({ ...vm, vm }));
  }
}
