/** The kubelets' Leases. They draw on a chance of their own, so that they change nothing else about a seed. */
import { lastRenewal } from '../../src/simulator/node-api.ts';
import type { Random } from '../support/random.ts';
import type { VirtualClock } from '../support/virtual-clock.ts';
import type { Told } from './told.ts';
import type { Vm, World } from './world.ts';

/** `undated`: the API server does not say when a Lease was written. `patchy`: a third of the Nodes have none. */
const KINDS = ['whole', 'whole', 'whole', 'undated', 'patchy', 'forbidden'] as const;

export class Kubelets {
  readonly kind: (typeof KINDS)[number];
  /** Since when each running instance has failed to renew its Lease. */
  private readonly silentSince = new Map<Vm, number>();

  constructor(
    private readonly world: World,
    private readonly told: Told,
    private readonly clock: VirtualClock,
    private readonly random: Random,
  ) {
    this.kind = random.pick(KINDS);
  }

  /** Now and then the Leases of running instances go stale for up to a minute, while their Nodes stay Ready. */
  planFaults(duringMs: number) {
    const { random, clock, world, silentSince } = this;
    for (let faults = random.between(0, 3); faults > 0; faults--) {
      const [count, ms] = [random.pick([1, 1, 2, 4, 99]), random.seconds(10, 60)];
      clock.after(random.between(0, duringMs), () => {
        const silent = world.running().filter((vm) => !silentSince.has(vm));
        world.note(`for ${ms / 1000} s: ${count} Leases are not renewed`);
        for (const vm of silent.slice(0, count)) {
          silentSince.set(vm, clock.now());
          clock.after(ms, () => vm.goneAt === Infinity && silentSince.delete(vm));
        }
      });
    }
  }

  /** As the guard reads it. Each Node's clock is off by up to three minutes. */
  leaseOf(vm: Vm): { renewTime: string; ageMs?: number } | undefined {
    if (this.kind === 'forbidden' || (this.kind === 'patchy' && vm.order % 3 === 0)) return undefined;
    const now = this.clock.now();
    const renewedAt = lastRenewal(now, Math.min(vm.goneAt!, this.silentSince.get(vm) ?? Infinity));
    const hasStopped = renewedAt < lastRenewal(now);
    this.told.lease(vm, hasStopped);
    this.world.note(`  Lease of ${vm.name}: renewed ${(now - renewedAt) / 1000} s ago`);
    const renewTime = new Date(renewedAt + ((vm.order % 7) - 3) * 60_000).toISOString();
    return this.kind === 'undated' ? { renewTime } : { renewTime, ageMs: now - renewedAt };
  }
}
