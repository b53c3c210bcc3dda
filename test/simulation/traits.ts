/** What sets one seed's cloud, guard and autoscaler apart from another's. */
import type { Random } from '../support/random.ts';

/**
 * azure: deletes lag, and Nodes name their group. aws: one reply holds size and list, and a name pays each time.
 * grpc: deltas, and no probes. cluster-api: marks, a lagging controller, and no probes.
 */
export const FLAVOURS = ['azure', 'aws', 'grpc', 'cluster-api'] as const;

export type Traits = ReturnType<typeof traitsOf>;

export function traitsOf(fate: Random) {
  const flavour = fate.pick(['azure', 'aws', ...FLAVOURS] as const);
  const hasProbes = flavour === 'azure' || flavour === 'aws';
  const reusesIds = flavour === 'azure' && fate.chance(0.5);
  const launchesLate = flavour === 'aws' && fate.chance(0.5);
  return {
    flavour,
    hasProbes,
    /** The group replaces instances by launching first. */
    surges: hasProbes && fate.chance(0.3),
    /** A new VM takes the lowest free id. */
    reusesIds,
    showsVmId: flavour === 'azure' && fate.chance(0.5),
    weighted: flavour === 'aws' && fate.chance(0.3),
    launchesLate,
    witness: fate.chance(0.5),
    saves: fate.chance(0.5),
    observes: fate.chance(0.06),
    /** The API never lies. Everything else still happens. */
    honest: fate.chance(0.3),
    /** The autoscaler writes from old readings and lists, and its own idea of the size sometimes goes wrong. */
    careless: fate.chance(0.7),
  };
}
