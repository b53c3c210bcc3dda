import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { GROUP as id } from '../support/stage.ts';
import { client, guarded, NEVER, nodeOf, SERVICE, status } from './peers.ts';

test.each([0, 2])(
  'all 15 calls pass with their fields, metadata, deadline and trailers (compression %i)',
  async (algorithm) => {
    const { guard, handlers, calls, pool } = await guarded();
    const call = client(guard.address, undefined, { 'grpc.default_compression_algorithm': algorithm });
    Object.assign(pool, { quota: 90, target: 95 });
    const requests = {
      NodeGroupForNode: { node: nodeOf(pool.live()[0]!) },
      NodeGroupDeleteNodes: { id, nodes: [nodeOf(pool.live()[0]!)] },
      NodeGroupIncreaseSize: { id, delta: 0 },
      NodeGroupDecreaseTargetSize: { id, delta: -1 },
      Refresh: {},
      Cleanup: {},
    };
    expect(Object.keys(SERVICE)).toHaveLength(15);
    for (const method of Object.keys(SERVICE)) {
      const echoes = !handlers[method] && !requests[method];
      handlers[method] ??= ({ future }) => ({ future });
      const [from, before] = [calls.length, Date.now()];
      const reply = await call(method, requests[method] ?? { id, future: method }, {
        ms: 15_000,
        metadata: { authorization: 'secret' },
      });
      expect(reply).toMatchObject({ code: 0, trailers: { 'served-by': method }, ...(echoes && { future: method }) });
      const received = calls.slice(from).find((each) => each.method === method)!;
      expect(received.request).toMatchObject(requests[method] ?? { future: method });
      expect(received.deadline).toBeGreaterThan(before + 14_000);
      expect(received.deadline).toBeLessThan(Date.now() + 15_100);
    }
    expect(new Set(calls.map(({ metadata }) => metadata.get('authorization')[0]))).toEqual(new Set(['secret']));
  },
);

test("the provider's errors pass as they are, and are logged by their gRPC status", async () => {
  const { call, handlers, guard } = await guarded();
  handlers.GPULabel = () => status(13, 'très 100% broken');
  expect(await call('GPULabel')).toMatchObject({ code: 13, details: 'très 100% broken' });
  expect(await call('PricingPodPrice')).toMatchObject({ code: 12, details: 'absent' });
  expect(JSON.stringify(guard.logs)).toContain('gRPC status 13: très 100% broken');
});

test('health checks reach the provider, and reflection is reported as absent', async () => {
  const { call } = await guarded();
  expect((await call('/grpc.health.v1.Health/Check')).details).toContain('The server does not implement');
  expect(await call('/grpc.reflection.v1.ServerReflection/ServerReflectionInfo')).toMatchObject({ code: 12 });
});

test.each([
  ['fails', () => status(2, 'boom')],
  ['throttles', () => status(8, 'slow down')],
  ['denies the call exists', () => status(12, 'absent')],
  ['stalls', NEVER],
])('the size is the trusted one while the provider %s', async (_, fault) => {
  const { call, handlers, fleet } = await guarded();
  fleet.add('unseen', 1);
  await call('NodeGroupTargetSize', { id });
  handlers.NodeGroupTargetSize = fault;
  const [known, unseen] = await Promise.all(
    [id, 'unseen'].map((each) => call('NodeGroupTargetSize', { id: each }, { ms: 4000 })),
  );
  expect(known).toMatchObject({ code: 0, size: 90 });
  expect(unseen!.code).not.toBe(0);
});

test('observe mode hides no error', async () => {
  const { call, handlers } = await guarded({ mode: 'observe' });
  await call('NodeGroupTargetSize', { id });
  handlers.NodeGroupTargetSize = () => status(2, 'boom');
  expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ code: 2, details: 'boom' });
});

test('the guard outlasts a restart of the provider', async () => {
  const { call, provider, pool } = await guarded();
  await call('NodeGroupTargetSize', { id });
  provider.kill();
  expect(await call('Refresh')).toMatchObject({ code: 14, details: expect.stringContaining('ECONNREFUSED') });
  expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ code: 0, size: 90 });
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 })).toMatchObject({ code: 14 });
  await provider.listen();
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 })).toMatchObject({ code: 0 });
  expect(pool.target).toBe(91);
});

test('no read fails while the provider keeps sending GOAWAY', async () => {
  const { call, handlers } = await guarded({}, { 'grpc.max_connection_age_ms': 100 });
  const peers = new Set<string>();
  handlers.GPULabel = (_, each) => sleep(5, void peers.add(each.getPeer()));
  const codes = new Set<number>();
  const caller = async () => {
    while (peers.size < 6 && codes.size < 2) codes.add((await call('GPULabel')).code);
  };
  await Promise.all([caller(), caller(), caller()]);
  expect([...codes]).toEqual([0]);
});

test('shutdown lets a write in flight finish', async () => {
  const { call, handlers, count, guard } = await guarded();
  handlers.NodeGroupIncreaseSize = () => sleep(300, { future: 'done' });
  const write = call('NodeGroupIncreaseSize', { id, delta: 1 });
  await vi.waitUntil(() => count('NodeGroupIncreaseSize'), 10_000);
  await guard.stop();
  expect(await write).toMatchObject({ code: 0, future: 'done' });
});
