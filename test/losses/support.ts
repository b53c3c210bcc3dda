/** What the tests of lost instances share. They see the guard only as a caller and an operator do. */
import type { Clock } from '../../src/lib/clock.ts';
import { rig as aws } from '../../src/simulator/aws/index.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import type { Pool } from '../../src/simulator/fleet.ts';
import { rig as grpc } from '../../src/simulator/grpc/index.ts';
import { Rejected, type Scaler } from '../../src/simulator/rig.ts';
import { GROUP } from '../support/stage.ts';

export const MINUTE = 60_000;

export const CLOUDS = {
  AWS: ['aws', aws],
  'Azure Uniform': ['azure', azureRig()],
  'Azure Flexible': ['azure', azureRig({ flexible: true })],
  gRPC: ['grpc', grpc],
  'Cluster API': ['cluster-api', clusterApi],
} as const;

export type CloudName = keyof typeof CLOUDS;

/** What the guard made of a call. An error from the cloud is thrown. */
export function outcomeOf(call: Promise<void>) {
  return call.then(
    () => 'passes' as const,
    (error: unknown) => {
      if (!(error instanceof Rejected) || error.kind === 'error') throw error;
      return error.kind;
    },
  );
}

/** A scale-up as the autoscaler makes it: the size that it is served, plus one. */
export async function addOne(scaler: Scaler) {
  const served = await scaler.read(GROUP);
  return { served, outcome: await outcomeOf(scaler.write(GROUP, served + 1, served)) };
}

export function tally(pool: Pool) {
  return { running: pool.running().length, lost: pool.lost };
}

/** Makes polls come round twenty times as fast. Longer timers are deadlines, and keep their length. */
export function hurry(clock: Clock) {
  const after = clock.after.bind(clock);
  clock.after = (ms, run) => after(ms <= 2000 ? ms / 20 : ms, run);
}
