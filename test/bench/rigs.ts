/** Each provider's simulated cloud, and a client that calls it as the autoscaler does. */
import { rig as aws } from '../../src/simulator/aws/index.ts';
import { rig as azure } from '../../src/simulator/azure/index.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import { rig as grpc } from '../../src/simulator/grpc/index.ts';
import { Rejected, type Rig } from '../../src/simulator/rig.ts';
import type { Provider } from './model/cloud.ts';

export const RIGS: Record<Provider, Rig> = { azure, aws, grpc, 'cluster-api': clusterApi };

/** Why the guard said no to a call, or undefined if it passed. Any other error is thrown. */
export function refusalOf(call: Promise<void>): Promise<string | undefined> {
  return call.then(
    () => undefined,
    (error: unknown) => (error instanceof Rejected && error.kind !== 'error' ? error.message : Promise.reject(error)),
  );
}

export const passes = async (call: Promise<void>) => (await refusalOf(call)) === undefined;
