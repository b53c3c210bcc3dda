import { expect, onTestFinished, test } from 'vitest';
import { Fleet } from '../../src/simulator/fleet.ts';
import { serveHttp } from '../../src/simulator/http.ts';
import { AGENT_POOL, ContainerService, machineName } from '../support/container-service.ts';
import { skippingClock, startGuard } from '../support/stage.ts';
import { send } from './support.ts';

const [BIG, SMALL] = ['Standard_NC24', 'Standard_NC6'];
const POOLS = AGENT_POOL.replace(/\/gpu$/, '');
const DELETE = `${AGENT_POOL}/deleteMachines`;

const profile = (counts: Record<string, unknown>) => ({
  scale: { manual: Object.entries(counts).map(([size, count]) => ({ size, count })) },
});
/** The body that the autoscaler sends: every size, with one count changed. */
const manual = (counts: Record<string, unknown>, more = {}) => ({
  properties: { type: 'VirtualMachines', virtualMachinesProfile: profile(counts), ...more },
});
const headers = (count: unknown, sku = BIG) => ({ 'Target-Count': String(count), SKU: sku });

async function setUp(counts: Record<string, number> = { [BIG]: 90, [SMALL]: 5 }) {
  const clock = skippingClock();
  const fleet = new Fleet({}, clock.now);
  const sizes = Object.entries(counts).map(([size, count]) => fleet.add(size, count));
  const service = new ContainerService(fleet);
  const denied = new Set<string>();
  const cloud = await serveHttp((asked) =>
    denied.has(asked.url.pathname.split('/').at(-1)!) ? { status: 403 } : service.answer(asked),
  );
  onTestFinished(() => cloud.close());
  const guard = await startGuard({ provider: 'azure', upstream: cloud.url }, clock);
  return {
    ...guard,
    cloud,
    service,
    denied,
    big: sizes[0]!,
    put: (body: unknown, more = {}) => send(guard.url, 'PUT', AGENT_POOL, body, more),
    live: () => sizes.map((size) => size.live().length),
    lost: () => sizes.reduce((sum, size) => sum + size.lost, 0),
  };
}

test.each<[string, string, unknown, object, number]>([
  ['a low count', 'PUT', manual({ [BIG]: 1, [SMALL]: 5 }), {}, 89],
  ['growth of one size with a stale count for another', 'PUT', manual({ [BIG]: 91, [SMALL]: 4 }), {}, 1],
  ['counts that keep the total', 'PUT', manual({ [BIG]: 5, [SMALL]: 90 }), {}, 85],
  ['a size left out', 'PUT', manual({ [SMALL]: 6 }), {}, 90],
  ['a low count in headers, with no body', 'PUT', undefined, headers(1), 89],
  ['a low count in headers, with an empty object', 'PUT', {}, headers(89), 1],
  ['headers that differ from the body', 'PUT', manual({ [BIG]: 91, [SMALL]: 5 }), headers(1), 89],
  ['a count for the whole of a mixed pool', 'PUT', { properties: { count: 5 } }, {}, 85],
  ['stopping the pool', 'PUT', manual({ [BIG]: 90, [SMALL]: 5 }, { powerState: { code: 'Stopped' } }), {}, 95],
  ['deleting the pool', 'DELETE', undefined, {}, 95],
])('%s is refused, and loses VMs without the guard', async (_, method, body, more, damage) => {
  const { url, cloud, live, lost, events } = await setUp();
  expect((await send(url, method, AGENT_POOL, body, more)).status).toBe(412);
  expect(live()).toEqual([90, 5]);
  expect(events.filter(({ type }) => type === 'write')).toMatchObject([{ outcome: 'refused' }]);
  await send(cloud.url, method, AGENT_POOL, body, more);
  expect(lost()).toBe(damage);
});

test('ordinary scaling passes: by body, by headers, by both, and by name', async () => {
  const { url, put, big, live, lost, metric } = await setUp();
  await send(url, 'GET', POOLS);
  expect((await put(manual({ [BIG]: 92, [SMALL]: 5 }))).status).toBe(200);
  expect((await put({}, headers(6, SMALL))).status).toBe(200);
  const deleted = await send(url, 'POST', DELETE, { machineNames: big.live().slice(0, 3).map(machineName) });
  expect(deleted.headers.location).toContain(url);
  expect(live()).toEqual([89, 6]);
  expect((await put(manual({ [BIG]: 90, [SMALL]: 6 }), headers(90))).status).toBe(200);
  await send(url, 'GET', POOLS);
  expect([live(), lost()]).toEqual([[90, 6], 0]);
  expect(await metric('readings_total{group="gpu/standard_nc24",outcome="corrected"}')).toBe(0);
});

test('a size grows from zero, with or without a manual profile', async () => {
  const { put, service, live } = await setUp({ [BIG]: 0, [SMALL]: 0 });
  expect((await put(manual({ [BIG]: 2, [SMALL]: 0 }))).status).toBe(200);
  service.properties = { virtualMachinesProfile: { scale: { autoscale: {} } }, virtualMachineNodesStatus: [] };
  expect((await put({}, headers(3, SMALL))).status).toBe(200);
  expect(live()).toEqual([2, 3]);
});

test('the lists of sizes that older autoscalers use are read too', async () => {
  const { url, put, service, live } = await setUp({ [BIG]: 90 });
  const older = (count: number, sizes = [BIG]) => ({ scale: { autoscale: [], manual: [{ sizes, count }] } });
  const write = (count: number, sizes?: string[]) =>
    put({ properties: { virtualMachinesProfile: older(count, sizes) } });
  expect((await write(1)).error.message).toContain('89 would be deleted');
  expect((await write(91, [BIG, SMALL])).status).toBe(412);
  expect([(await write(91)).status, live()]).toEqual([200, [91]]);
  service.properties = { virtualMachinesProfile: older(0) };
  expect((await send(url, 'GET', AGENT_POOL)).json.properties.virtualMachinesProfile).toEqual(older(91));
});

test('properties.count is the count of a pool with one size', async () => {
  const { put, live } = await setUp({ [BIG]: 90 });
  expect((await put({ properties: { count: 1 } })).error.message).toContain('gpu/standard_nc24 to 1: it has 90');
  expect((await put(manual({ [BIG]: 91 }, { count: 1 }))).status).toBe(412);
  expect((await put({ properties: { count: 91 } })).status).toBe(200);
  expect(live()).toEqual([91]);
});

test('an empty VM list, from which the autoscaler would grow to 1, deletes nothing', async () => {
  const { url, put, big, lost } = await setUp();
  await send(url, 'GET', POOLS);
  big.lies.listed = 0;
  expect((await put(manual({ [BIG]: 1, [SMALL]: 5 }))).error.message).toContain('89 would be deleted');
  expect(lost()).toBe(0);
});

test('a wrong count is corrected, since the autoscaler sends it back when it grows another size', async () => {
  const { url, big } = await setUp();
  big.lies.reading = 0;
  const right = { properties: { virtualMachinesProfile: profile({ [BIG]: 90, [SMALL]: 5 }) } };
  expect((await send(url, 'GET', POOLS)).json.value).toMatchObject([right]);
  expect((await send(url, 'GET', AGENT_POOL)).json).toMatchObject(right);
});

test.each(['10%', '9'])('an upgrade with a surge of %s is no wrong reading', async (maxSurge) => {
  const { url, big, service, put } = await setUp({ [BIG]: 90 });
  service.properties = { provisioningState: 'Upgrading', upgradeSettings: { maxSurge } };
  for (let count = 0; count < 9; count++) big.launch();
  expect((await send(url, 'GET', AGENT_POOL)).json.properties.virtualMachinesProfile).toEqual(profile({ [BIG]: 90 }));
  expect((await put(manual({ [BIG]: 89 }))).status).toBe(412);
});

test('a write that cannot be read with certainty is refused with the cause', async () => {
  const { url, put, live } = await setUp();
  const scale = (value: unknown) => ({ properties: { virtualMachinesProfile: { scale: value } } });
  const cases: [unknown, object, string][] = [
    [{ properties: { type: 'VirtualMachines' } }, {}, 'no count'],
    [{}, { 'Target-Count': '91' }, 'VM size is missing'],
    [{}, { SKU: BIG }, 'Target-Count header is missing'],
    [{}, headers('91, 1'), 'not a whole number'],
    [{}, headers(91, `${BIG}/..`), 'malformed'],
    [manual({ [BIG]: 91, [BIG.toUpperCase()]: 1 }), {}, 'repeats a size'],
    [manual({ [BIG]: undefined }), {}, 'is missing'],
    [scale({ manual: null }), {}, 'not a list'],
    [scale({ autoscale: { maxCount: 1 } }), headers(91), 'autoscale profile'],
    [{ properties: { count: 91 } }, headers(91), 'properties.count'],
  ];
  for (const [body, more, cause] of cases) expect((await put(body, more)).error.message).toContain(cause);
  for (const machineNames of [['*'], [], undefined]) {
    expect((await send(url, 'POST', DELETE, { machineNames })).status).toBe(412);
  }
  expect(live()).toEqual([90, 5]);
});

test('a count for a pool of another type is refused', async () => {
  const { put, service } = await setUp({ [BIG]: 90 });
  service.properties = { type: 'VirtualMachineScaleSets' };
  expect((await put({ properties: { count: 1 } })).error.message).toContain('carries a size');
});

test('without leave to read the cluster, neither counts nor named deletes can be checked', async () => {
  const { url, put, big, denied, live } = await setUp();
  denied.add('demo');
  expect((await send(url, 'GET', POOLS)).status).toBe(200);
  expect((await put(manual({ [BIG]: 91, [SMALL]: 5 }))).error).toEqual({
    code: 'CapacityGuardUnverifiable',
    message: expect.stringContaining('403'),
  });
  expect((await put({}, headers(91))).status).toBe(503);
  expect((await send(url, 'POST', DELETE, { machineNames: [machineName(big.live()[0]!)] })).status).toBe(503);
  expect(live()).toEqual([90, 5]);
});
