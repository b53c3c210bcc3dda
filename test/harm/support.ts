/** What the tests of harm to an honest cloud share. They see the guard only as a caller and an operator do. */
import { expect } from 'vitest';
import { paramsIn } from '../../src/simulator/aws/auto-scaling.ts';
import { providerId as awsId } from '../../src/simulator/aws/index.ts';
import { vmId } from '../../src/simulator/azure/models.ts';
import type { Delays, Machine } from '../../src/simulator/fleet.ts';
import { providerId as grpcId } from '../../src/simulator/grpc/index.ts';
import type { Asked } from '../../src/simulator/http.ts';
import type { Rig } from '../../src/simulator/rig.ts';
import { fakeApi, PATIENT } from '../kubernetes/fake-api.ts';
import { type CloudName, CLOUDS } from '../losses/support.ts';
import { type FastClock, fastClock } from '../support/fast-clock.ts';
import { intercepted } from '../support/intercept.ts';
import { GROUP, stage } from '../support/stage.ts';

export { addOne, type CloudName, CLOUDS, MINUTE, outcomeOf, tally } from '../losses/support.ts';

export const EVERY_CLOUD = Object.keys(CLOUDS) as CloudName[];
export const WITH_PROBES: CloudName[] = ['AWS', 'Azure Uniform', 'Azure Flexible'];

export const PROVIDER_IDS: Record<CloudName, (id: number) => string> = {
  AWS: awsId,
  'Azure Uniform': (id) => `azure://${vmId(GROUP, id, {})}`,
  'Azure Flexible': (id) => `azure://${vmId(GROUP, id, { flexible: true })}`,
  gRPC: (id) => grpcId(GROUP, id),
  'Cluster API': (id) => `simulated://${GROUP}-${id}`,
};

export interface Setup {
  /** In place of the named cloud's plain one. */
  rig?: Rig;
  instances?: number;
  weight?: number;
  delays?: Delays;
  settings?: Record<string, unknown>;
  /** In place of the ids by which the cloud's Nodes name their instances. */
  providerId?: (id: number) => string;
}

/** A guard on a fast clock. `front` stands before every cloud but gRPC's. */
export function scene(name: CloudName, setup: Setup = {}) {
  return sceneOn(fastClock(), name, setup);
}

/** The same with a witness, which has a Ready Node for each instance. Its Lease stops when the instance goes. */
export async function witnessed(name: CloudName, setup: Setup = {}) {
  const clock = fastClock();
  const { instances = 90, settings } = setup;
  const nodes = await cluster(clock, setup.providerId ?? PROVIDER_IDS[name], instances);
  const staged = await sceneOn(clock, name, { ...setup, settings: { ...settings, kubeconfig: nodes.kubeconfig } });
  for (const machine of staged.pool.all()) nodes.api.kubelet(`n${machine.id}`).machine = machine;
  await nodes.watched();
  return { ...staged, nodes };
}

async function sceneOn(clock: FastClock, name: CloudName, setup: Setup) {
  const [provider, plain] = CLOUDS[name];
  const { rig: inner = plain, settings, ...world } = setup;
  const { front, rig } = intercepted(inner);
  const staged = await stage(provider, name === 'gRPC' ? inner : rig, settings, { ...world, clock });
  return { ...staged, clock, front };
}

/** A cluster with Ready Nodes for the first instances of a fleet. A change resolves once a watch has carried it. */
export async function cluster(clock: FastClock, providerId: (id: number) => string, instances: number) {
  const api = await fakeApi(clock);
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  const put = (id: number) => api.put({ metadata: { name: `n${id}` }, spec: { providerID: providerId(id) }, status });
  for (let id = 0; id < instances; id += 1) put(id);
  return {
    api,
    kubeconfig: api.kubeconfig,
    watched: () => expect.poll(() => api.watches.size, PATIENT).toBe(1),
    join(machines: readonly Machine[]) {
      for (const machine of machines) {
        put(machine.id);
        api.kubelet(`n${machine.id}`).machine = machine;
      }
      return clock.wait(500);
    },
    leave(machines: readonly Machine[]) {
      for (const { id } of machines) api.remove(`n${id}`);
      return clock.wait(500);
    },
  };
}

export function isRead(asked: Asked) {
  return asked.method === 'GET' || paramsIn(asked).get('Action')?.startsWith('Describe') === true;
}

/** The message with which a call fails. */
export function complaintOf(call: Promise<unknown>) {
  return call.then(
    () => 'it passed',
    (error: Error) => error.message,
  );
}
