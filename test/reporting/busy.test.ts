/** Named deletes of Nodes that nobody has drained. */
import { describe, expect, test } from 'vitest';
import { nodeOf } from '../grpc/peers.ts';
import { grpcScene, OK, REFUSED } from '../harm/grpc.ts';
import { complaintOf, EVERY_CLOUD, MINUTE, outcomeOf } from '../harm/support.ts';
import { GROUP } from '../support/stage.ts';
import { logged, lossesIn, podOn, working } from './support.ts';

describe.for(EVERY_CLOUD)('on %s', (name) => {
  test('a busy node is kept, and the refusal names it and its pods', async () => {
    const staged = await working(name);
    expect(await complaintOf(staged.scaler.remove(GROUP, [4]))).toMatch(/Node n4 is Ready.*ml\/trainer-n4/);
    await staged.loops();
    expect([staged.pool.running().length, await lossesIn(staged)]).toEqual([10, {}]);
  });

  test('in observe mode it goes, and is counted as lost', async () => {
    const staged = await working(name, { settings: { mode: 'observe' }, delays: { delete: MINUTE } });
    await staged.scaler.remove(GROUP, [4]);
    await staged.loops(1);
    expect([staged.pool.running().length, await lossesIn(staged)]).toEqual([9, { 'busy-delete': 1 }]);
    expect(logged(staged, 'write')[0]).toMatchObject({ level: 'warn', instances: [expect.stringMatching(/4$/)] });
    expect(logged(staged, 'instances-lost')).toMatchObject([{ instances: [{ node: 'n4' }] }]);
  });

  test('a Ready Node with no pod to lose goes with a warning', async () => {
    const staged = await working(name);
    await staged.drain(4, {});
    await staged.scaler.remove(GROUP, [4]);
    await staged.loops();
    expect([staged.pool.running().length, await lossesIn(staged)]).toEqual([9, {}]);
    expect(logged(staged, 'write')[0]).toMatchObject({ level: 'warn', msg: expect.stringContaining('no pod to lose') });
  });

  test('without the permission to list pods the delete passes, and is not silent', async () => {
    const staged = await working(name, { delays: { delete: MINUTE } });
    staged.api.fault = (_method, url) => (url.pathname.endsWith('/pods') ? 403 : undefined);
    await staged.scaler.remove(GROUP, [4]);
    await staged.loops(1);
    expect([staged.pool.running().length, await lossesIn(staged)]).toEqual([9, { unknown: 1 }]);
    expect(await staged.metric('permission_denied{verb="list",resource="pods"}')).toBe(1);
  });

  test.for(['', 'other://node'])('Nodes whose provider ids are %j keep their instances', async (id) => {
    const staged = await working(name, { providerId: () => id });
    expect(await complaintOf(staged.scaler.remove(GROUP, [4]))).toContain('no matching provider id');
    expect(staged.pool.running()).toHaveLength(10);
  });

  test('an instance that never joined is cleaned up quietly, whatever other Nodes there are', async () => {
    const staged = await working(name, { instances: 0, delays: name === 'Cluster API' ? { boot: 1e9 } : {} });
    const status = { conditions: [{ type: 'Ready', status: 'True' }] };
    staged.api.put({ metadata: { name: 'rack-1', creationTimestamp: '2020-01-01T00:00:00Z' }, spec: {}, status });
    await staged.scaler.write(GROUP, 1, 0);
    staged.clock.skip(10 * MINUTE);
    await staged.scaler.remove(GROUP, [0]);
    await staged.loops();
    expect([staged.pool.all().length, await lossesIn(staged)]).toEqual([0, {}]);
    expect(staged.logs.filter(({ level }) => level === 'warn')).toEqual([]);
  });
});

test.for([
  ['finished', { status: { phase: 'Succeeded' } }, 'passes'],
  ['terminating', { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } }, 'passes'],
  ['a mirror', { metadata: { annotations: { 'kubernetes.io/config.mirror': '' } } }, 'passes'],
  ["a DaemonSet's", { metadata: { ownerReferences: [{ kind: 'DaemonSet', controller: true }] } }, 'passes'],
  ['expendable', { spec: { priority: -11 } }, 'passes'],
  ['just above expendable', { spec: { priority: -10 } }, 'refused'],
  ['pending', { status: { phase: 'Pending' } }, 'refused'],
] as const)('a Node whose one pod is %s', async ([, pod, outcome]) => {
  const { api, scaler } = await working('AWS');
  api.pods = [podOn('n4', 'only', pod)];
  expect(await outcomeOf(scaler.remove(GROUP, [4]))).toBe(outcome);
});

test('a cordon or the candidate taint is no drain', async () => {
  const { edit, scaler } = await working('AWS');
  await edit(4, { unschedulable: true, taints: [{ key: 'DeletionCandidateOfClusterAutoscaler' }] });
  expect(await outcomeOf(scaler.remove(GROUP, [4]))).toBe('refused');
});

test('a taint that the watch has not carried yet counts', async () => {
  const { api, scaler } = await working('AWS');
  api.nodes.get('n4').spec.taints = [{ key: 'ToBeDeletedByClusterAutoscaler' }];
  expect(await outcomeOf(scaler.remove(GROUP, [4]))).toBe('passes');
});

test.for([true, false])('a group whose instances match no Node is warned of once (blank ids: %s)', async (blank) => {
  const staged = await working('AWS', blank ? { providerId: () => '' } : {});
  await staged.loops();
  const gauge = await staged.metric(`group_unmatched{group="${GROUP}"}`);
  expect([gauge, logged(staged, 'unmatched').length]).toEqual(blank ? [1, 1] : [0, 0]);
});

test.for(EVERY_CLOUD)('on %s, an observed delete is a loss if the Nodes have blank ids', async (name) => {
  const staged = await working(name, {
    settings: { mode: 'observe' },
    providerId: () => '',
    delays: { delete: MINUTE },
  });
  await staged.scaler.remove(GROUP, [4]);
  await staged.loops(1);
  expect(await lossesIn(staged)).toEqual({ 'busy-delete': 1 });
});

test.for([
  ['a group that runs whole or not at all goes whole', true, 90, OK, 0],
  ['a part of such a group stays', true, 89, REFUSED, 90],
  ['the whole of any other group stays', false, 90, REFUSED, 90],
] as const)('on gRPC, with busy nodes, %s', async ([, allOrNothing, count, code, left]) => {
  const { call, read, pool, handlers, nodes } = await grpcScene({ witness: true });
  nodes!.api.pods = [podOn('n0')];
  handlers.NodeGroupGetOptions = () => ({ options: { allOrNothing } });
  await read();
  await call('NodeGroupGetOptions', { id: GROUP });
  const reply = await call('NodeGroupDeleteNodes', { id: GROUP, nodes: pool.live().slice(0, count).map(nodeOf) });
  expect([reply.code, pool.running().length]).toEqual([code, left]);
});
