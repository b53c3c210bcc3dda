import { expect, test } from 'vitest';
import * as aws from '../../src/simulator/aws/index.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { vmId } from '../../src/simulator/azure/models.ts';
import * as clusterApi from '../../src/simulator/cluster-api/index.ts';
import * as grpc from '../../src/simulator/grpc/index.ts';
import { GROUP, skippingClock, stage } from '../support/stage.ts';
import { fakeApi, PATIENT } from './fake-api.ts';
import { azureNode } from './nodes.ts';

const flexible = { flexible: true };

test.each([
  ['azure', azureRig(flexible), (id: number) => `azure://${vmId(GROUP, id, flexible)}`],
  ['aws', aws.rig, aws.providerId],
  ['grpc', grpc.rig, (id: number) => grpc.providerId(GROUP, id)],
  ['cluster-api', clusterApi.rig, (id: number) => `simulated://${GROUP}-${id}`],
])('on %s, where ids name no group, Nodes hold the instances that a list has shown', async (provider, rig, idOf) => {
  const clock = skippingClock();
  const api = await fakeApi(clock);
  for (let id = 0; id < 30; id += 1) api.put({ ...azureNode(GROUP, id), spec: { providerID: idOf(id) } });
  const { pool, scaler } = await stage(provider, rig, { kubeconfig: api.kubeconfig }, { instances: 30, clock });
  await expect.poll(() => api.watches.size, PATIENT).toBe(1);
  expect(await scaler.read(GROUP)).toBe(30);
  pool.lies = { reading: 0, listed: 0, probes: 'gone' };
  for (let round = 0; round < 3; round += 1) {
    expect(await scaler.read(GROUP)).toBe(30);
    clock.skip(10 * 60_000);
  }
  await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  expect(pool.live()).toHaveLength(30);

  pool.evict(10);
  pool.lies = {};
  for (let id = 0; id < 10; id += 1) api.remove(`${GROUP}-${id}`);
  await expect.poll(() => scaler.read(GROUP), PATIENT).toBe(20);
});
