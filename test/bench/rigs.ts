/** Each provider's simulated cloud, and a client that calls it as the autoscaler does. */
import { rig as aws } from '../../src/simulator/aws/index.ts';
import { rig as azure } from '../../src/simulator/azure/index.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import { rig as grpc } from '../../src/simulator/grpc/index.ts';
import { Rejected, type Rig } from '../../src/simulator/rig.ts';
import type { Provider } from './model/cloud.ts';

export const RIGS: Record<Provider, Rig> = { azure, aws, grpc, 'cluster-api': clusterApi };

/** Whether the guard let a call through. Any error but the guard's own no is thrown. */
export function passes(call: Promise<void>): Promise<boolean> {
  return call.then(
    () => true,
    (error: unknown) => (error instanceof Rejected && error.kind !== 'error' ? false : Promise.reject(error)),
  );
}
