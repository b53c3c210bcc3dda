import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { GROUP as id } from '../support/stage.ts';
import { client, guarded, NEVER, nodeOf, startProvider, status } from './peers.ts';

const survivors = (pool) => ({ target: pool.target, running: pool.running().length, lost: pool.lost });

test('without the guard, a decrease of 10 from 95 over 90 instances deletes 5', async () => {
  const { pool, address } = await startProvider();
  Object.assign(pool, { quota: 90, target: 95 });
  await client(address)('NodeGroupDecreaseTargetSize', { id, delta: -10 });
  expect(survivors(pool)).toEqual({ target: 85, running: 85, lost: 5 });
});

test.each([0, 2])('with it, that decrease ends at 90, and another is refused (compression %i)', async (algorithm) => {
  const { pool, calls, guard } = await guarded();
  const call = client(guard.address, undefined, { 'grpc.default_compression_algorithm': algorithm });
  Object.assign(pool, { quota: 90, target: 95 });
  expect(await call('NodeGroupDecreaseTargetSize', { id, delta: -10 })).toMatchObject({ code: 0 });
  expect(calls.at(-1)!.request).toMatchObject({ id, delta: -5 });
  expect(await call('NodeGroupDecreaseTargetSize', { id, delta: -1 })).toMatchObject({ code: 9 });
  expect(survivors(pool)).toEqual({ target: 90, running: 90, lost: 0 });
  expect(await guard.metric(`writes_total{group="${id}",outcome="clamped"}`)).toBe(1);
});

test('without the guard, deleting a node twice costs another node', async () => {
  const { pool, address } = await startProvider();
  const request = { id, nodes: [nodeOf(pool.live()[7]!)] };
  for (const _ of [1, 2]) await client(address)('NodeGroupDeleteNodes', request);
  expect(survivors(pool)).toEqual({ target: 88, running: 88, lost: 1 });
});

test('with it, deleting a node twice costs no other: in turn, at once, or within one call', async () => {
  const { pool, call } = await guarded();
  const [a, b, c] = pool.live().slice(7).map(nodeOf);
  const remove = async (...nodes) => (await call('NodeGroupDeleteNodes', { id, nodes })).code;
  expect([await remove(a), await remove(a)]).toEqual([0, 9]);
  expect(new Set(await Promise.all([remove(b), remove(b)]))).toEqual(new Set([0, 9]));
  expect(await remove(c, c)).toBe(9);
  expect(survivors(pool)).toEqual({ target: 88, running: 88, lost: 0 });
});

test('while the provider reads 0 for 90, the caller sees 90 and every write is refused with the numbers', async () => {
  const { pool, call, handlers } = await guarded();
  pool.lies.reading = 0;
  handlers.NodeGroupTargetSize = () => ({ size: 0, future: 'kept' });
  expect(await call('NodeGroupTargetSize', { id })).toMatchObject({
    size: 90,
    future: 'kept',
    trailers: { 'served-by': 'NodeGroupTargetSize' },
  });
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 })).toMatchObject({
    code: 9,
    details: expect.stringContaining('reads its size as 0 while it has 90 instances, so 89 would be deleted'),
  });
  expect(await call('NodeGroupDeleteNodes', { id, nodes: [nodeOf(pool.live()[0]!)] })).toMatchObject({ code: 9 });
  expect(survivors(pool)).toEqual({ target: 90, running: 90, lost: 0 });
});

test('an instance that is being deleted holds no slot, and one in any other state does', async () => {
  const { call, handlers } = await guarded();
  handlers.NodeGroupTargetSize = () => ({ size: -1 });
  handlers.NodeGroupNodes = () => ({
    instances: [0, 1, 2, 3, 7].map((state) => ({ id: `i${state}`, status: { state } })),
  });
  expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ size: 4 });
});

test.each([
  ['NodeGroupIncreaseSize', { id, delta: -1 }, 'its delta is -1'],
  ['NodeGroupDecreaseTargetSize', { id, delta: 5 }, 'its delta is 5'],
  ['NodeGroupIncreaseSize', { id, delta: 2 ** 31 - 1 }, 'between 0 and 1000000'],
  ['NodeGroupIncreaseSize', { delta: 1 }, 'names no node group'],
  ['NodeGroupDeleteNodes', { id }, 'names no node to delete'],
  ['NodeGroupSetSize', {}, 'cannot tell whether this call removes instances'],
  ['constructor', {}, 'cannot tell whether this call removes instances'],
])('%s %j is refused unsent', async (method, request, why) => {
  const { call, calls } = await guarded();
  expect(await call(method, request)).toMatchObject({ code: 9, details: expect.stringContaining(why) });
  expect(calls).toEqual([]);
});

test('a refusal carries any group name intact', async () => {
  const { call, fleet } = await guarded();
  fleet.add('größe 100%', 3);
  const { details } = await call('NodeGroupDecreaseTargetSize', { id: 'größe 100%', delta: -1 });
  expect(details).toContain('refused to set größe 100% to 2');
});

test('a write whose census outlasts its share of the deadline is never sent', async () => {
  const { call, handlers, count } = await guarded();
  const list = handlers.NodeGroupNodes!;
  let late: Promise<unknown> | undefined;
  handlers.NodeGroupNodes = (...args) => (late = sleep(2500).then(() => list(...args)));
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 }, { ms: 3000 })).toMatchObject({ code: 14 });
  await late;
  await call('Refresh');
  expect(count('NodeGroupIncreaseSize')).toBe(0);
});

test('a write that is cut off is not sent again, and not called OK', async () => {
  const { call, handlers, count, provider } = await guarded();
  handlers.NodeGroupIncreaseSize = NEVER;
  const write = call('NodeGroupIncreaseSize', { id, delta: 1 });
  await vi.waitUntil(() => count('NodeGroupIncreaseSize'), 10_000);
  provider.kill();
  await provider.listen();
  expect(await write).toMatchObject({ code: 14 });
  expect(count('NodeGroupIncreaseSize')).toBe(1);
});

test.each([
  ["the provider's own no", 2, 90],
  ['an error after which it may have acted', 14, 95],
])('after %s to an increase of 5, code %i, the size is %i', async (_, code, size) => {
  const { call, handlers } = await guarded();
  handlers.NodeGroupIncreaseSize = () => status(code, 'no');
  expect(await call('NodeGroupIncreaseSize', { id, delta: 5 })).toMatchObject({ code, details: 'no' });
  handlers.NodeGroupTargetSize = () => ({ size: 0 });
  expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ size });
});

test.for([
  ['observe', 0, 1],
  ['enforce', 14, 0],
] as const)("in %s mode, a read's stalled census does not use up a write's deadline", async ([mode, code, sent]) => {
  const { call, handlers, count } = await guarded({ mode });
  handlers.NodeGroupNodes = NEVER;
  await call('NodeGroupTargetSize', { id }, { ms: 2000 });
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 }, { ms: 5000 })).toMatchObject({ code });
  expect(count('NodeGroupIncreaseSize')).toBe(sent);
});
