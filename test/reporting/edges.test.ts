/** Busy deletes and losses around a restart, beside other people's Nodes, and by other people's calls. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { NodeInspector } from '../../src/kubernetes/inspector.ts';
import { NodeWitness } from '../../src/kubernetes/witness.ts';
import { instanceId, signedHeaders } from '../../src/simulator/aws/index.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { complaintOf, MINUTE } from '../harm/support.ts';
import { clientFor, fakeApi, PATIENT } from '../kubernetes/fake-api.ts';
import { azureNode } from '../kubernetes/nodes.ts';
import { GROUP, scratch } from '../support/stage.ts';
import { logged, lossesIn, podOn, working } from './support.ts';

const status = { conditions: [{ type: 'Ready', status: 'True' }] };

test.for([true, false])('a group whose instances match no Node is warned of once (blank ids: %s)', async (blank) => {
  const staged = await working('AWS', blank ? { providerId: () => '' } : {});
  await staged.loops();
  const gauge = await staged.metric(`group_unmatched{group="${GROUP}"}`);
  expect([gauge, logged(staged, 'unmatched').length]).toEqual(blank ? [1, 1] : [0, 0]);
});

test('a delete that comes before the first list of Nodes waits for it', async () => {
  const api = await fakeApi();
  api.put({ metadata: { name: 'n0' }, spec: { providerID: 'vm-0' }, status });
  api.pods = [podOn('n0')];
  const client = clientFor(api.kubeconfig);
  const witness = new NodeWitness(client, { locate: (id) => ({ id }) }, createLog('silent'));
  onTestFinished(() => witness.stop());
  const inspection = await new NodeInspector(client, witness).inspect({ ids: ['vm-0'] }, PATIENT.timeout, () => true);
  expect(inspection?.nodes.get('vm-0')).toMatchObject({ name: 'n0', pods: ['ml/trainer'] });
});

test.for([
  ['AWS', 'another instance', 'aws:///us-east-1a/i-0aaaaaaaaaaaaaaaa', {}],
  ['AWS', 'Fargate', 'aws:///us-east-1a/0a/fargate-ip-10-0-0-1', { 'eks.amazonaws.com/compute-type': 'fargate' }],
  ['Azure Uniform', 'another scale set', azureNode('system', 0).spec.providerID, {}],
  ['Azure Uniform', 'a virtual kubelet', '', { type: 'virtual-kubelet' }],
] as const)('on %s, a new Node of %s holds up no clean-up', async ([name, , providerID, labels]) => {
  const staged = await working(name, { instances: 0 });
  const { api, clock, scaler, pool } = staged;
  await scaler.write(GROUP, 1, 0);
  const creationTimestamp = new Date(clock.now()).toISOString();
  api.put({ metadata: { name: 'other', creationTimestamp, labels }, spec: { providerID }, status });
  api.pods = [podOn('other')];
  await staged.loops(2);
  clock.skip(10 * MINUTE);
  await scaler.remove(GROUP, [0]);
  await staged.loops();
  expect([pool.all().length, await lossesIn(staged)]).toEqual([0, {}]);
});

test.for([
  [false, 'unknown'],
  [true, 'outside-resize'],
] as const)("on AWS, someone else's named delete is not blamed on the cloud (lowers: %s)", async ([lowers, cause]) => {
  const staged = await working('AWS', { delays: { delete: MINUTE } });
  const body = new URLSearchParams({
    Action: 'TerminateInstanceInAutoScalingGroup',
    Version: '2011-01-01',
    InstanceId: instanceId(4),
    ShouldDecrementDesiredCapacity: String(lowers),
  });
  await fetch(staged.cloud.url, { method: 'POST', headers: signedHeaders(), body });
  await staged.loops(2);
  expect(await lossesIn(staged)).toEqual({ [cause]: 1 });
  expect(logged(staged, 'instances-lost')[0]!.msg).toMatch(/a user request.*CloudTrail/);
});

test('a busy delete that passed is not shown as routine, nor pushed out by routine writes', async () => {
  const { scaler, metricsAddress } = await working('AWS', {
    settings: { mode: 'observe' },
    delays: { delete: MINUTE },
  });
  await scaler.remove(GROUP, [4]);
  for (let size = 10; size < 25; size += 1) await scaler.write(GROUP, size, size - 1);
  const page = await (await fetch(`http://${metricsAddress}/?group=${GROUP}`)).text();
  expect(page.split('id="record"')[0]).toMatch(/"tag bad">would.refuse<[^]*ml\/trainer-n4/);
});

test('a refusal that comes again with its names in another order is one entry of the record', async () => {
  const stateDir = scratch();
  const { scaler, stop } = await working('gRPC', { settings: { stateDir } });
  for (const first of [1, 5, 9]) await complaintOf(scaler.remove(GROUP, [...new Set([first, 1, 5, 9])]));
  await stop();
  const { journal } = JSON.parse(readFileSync(join(stateDir, 'state.json'), 'utf8'));
  expect(journal.filter(({ kind }: any) => kind === 'refused')).toMatchObject([{ times: 3 }]);
});
