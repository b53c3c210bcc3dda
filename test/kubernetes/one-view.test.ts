import { expect, test } from 'vitest';
import { rig } from '../../src/simulator/grpc/index.ts';
import { GROUP, stage } from '../support/stage.ts';
import { fakeApi, PATIENT } from './fake-api.ts';

test('with findings on, the Nodes are listed and watched once', async () => {
  const api = await fakeApi();
  await stage('grpc', rig, { kubeconfig: api.kubeconfig, findings: true });
  await expect.poll(() => api.watches.size * api.count('GET', '/csinodes'), PATIENT).toBeGreaterThan(0);
  expect([api.count('GET', '/nodes?limit='), api.count('GET', '/nodes?watch=')]).toEqual([1, 1]);
});

test('a gRPC scale-up passes within its deadline while the first list of Nodes is still running', async () => {
  const api = await fakeApi();
  api.fault = (_, url) => (url.pathname.endsWith('/nodes') ? 'hang' : undefined);
  const { pool, scaler } = await stage('grpc', rig, { kubeconfig: api.kubeconfig });
  await scaler.write(GROUP, 91, 90);
  expect(pool.live()).toHaveLength(91);
});
