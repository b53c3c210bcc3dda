import { describe, expect, test, vi } from 'vitest';
import { type AzureOptions, COMPUTE, vmId, vmName } from '../../src/simulator/azure/models.ts';
import { withDeployments } from '../support/deployments.ts';
import { GROUP, stage } from '../support/stage.ts';
import { azure, send, SET } from './support.ts';

const RESOURCE_GROUP = COMPUTE.split('/providers/')[0]!;
const DEPLOYMENT = `${RESOURCE_GROUP}/providers/Microsoft.Resources/deployments/grow`;
const ONE = { sku: { capacity: 1 } };
const TEMPLATE = { properties: { mode: 'Incremental', template: { resources: [{ name: GROUP, ...ONE }] } } };
const STOPS = ['deallocate', 'poweroff', 'reimage', 'reimageall', 'redeploy', 'restart'];

test.each<[string, string, unknown, number]>([
  ['PUT', SET, ONE, 89],
  ['PATCH', SET, { sku: { capacity: 89 } }, 1],
  ['DELETE', SET, undefined, 90],
  ['DELETE', RESOURCE_GROUP, undefined, 90],
  ['POST', `${SET}/delete`, { instanceIds: ['*'] }, 90],
  ['POST', `${SET}/delete`, { instanceIds: ['3', '*'] }, 90],
  ['POST', `${SET}/delete?forceDeletion=true`, { instanceIds: [] }, 90],
  ['POST', `${SET}/deallocate`, { instanceIds: ['*'] }, 90],
  ['POST', `${SET}/deallocate`, { instanceIds: null }, 90],
  ...STOPS.map((action): [string, string, unknown, number] => ['POST', `${SET}/${action}`, undefined, 90]),
  ['PUT', DEPLOYMENT, TEMPLATE, 89],
  ['POST', '/batch', { requests: [{ httpMethod: 'PUT', url: SET, content: ONE }] }, 89],
])('%#: %s %s %j is refused, and without the guard loses %i', async (method, path, body, lost) => {
  const { url, cloud, pool } = await stage('azure', withDeployments);
  expect(await send(url, method, path, body)).toMatchObject({ status: 412, error: { code: 'CapacityGuardRefused' } });
  expect(pool.running()).toHaveLength(90);
  expect(cloud.calls.filter((call) => !call.startsWith('GET '))).toEqual([]);
  await send(cloud.url, method, path, body);
  expect(pool.lost).toBe(lost);
});

test('an empty set can be deleted', async () => {
  const { url, fleet } = await azure({}, {}, { instances: 0 });
  expect((await send(url, 'DELETE', SET)).status).toBe(202);
  expect(fleet.pools.size).toBe(0);
});

test('passthrough forwards the unknown calls that it names, and never excuses a known one', async () => {
  const named = await stage('azure', withDeployments, { passthrough: 'PUT */Microsoft.Resources/deployments/*' });
  expect((await send(named.url, 'POST', '/batch', { requests: [] })).error.message).toContain('POST /batch');
  expect((await send(named.url, 'PUT', `${DEPLOYMENT}/../../..`, TEMPLATE)).status).toBe(412);
  expect((await send(named.url, 'PUT', DEPLOYMENT, TEMPLATE)).error.message).toContain('carries a size');
  const empty = { properties: { mode: 'Incremental', template: { resources: [] } } };
  expect((await send(named.url, 'PUT', DEPLOYMENT, empty)).status).toBe(200);
  expect(named.pool.lost).toBe(0);

  const any = await azure({}, { passthrough: '*' });
  expect((await send(any.url, 'PUT', SET, ONE)).status).toBe(412);
  expect((await send(any.url, 'PUT', SET, '{')).status).toBe(412);
  expect(any.pool.lost).toBe(0);
});

describe.each([
  ['Uniform', {}],
  ['Flexible', { flexible: true }],
])('a %s set', (_, options: AzureOptions) => {
  const vm = (id: number) => vmId(GROUP, id, options);

  test('loses exactly the VMs that calls name, and grows from what is left', async () => {
    const { url, pool, scaler } = await azure(options);
    await scaler.read(GROUP);
    await scaler.remove(GROUP, [1, 2]);
    expect((await send(url, 'DELETE', vm(3).toUpperCase())).status).toBe(202);
    expect(pool.live().slice(0, 2)).toMatchObject([{ id: 0 }, { id: 4 }]);
    await expect(scaler.write(GROUP, 86, 87)).rejects.toMatchObject({ kind: 'refused' });
    await scaler.write(GROUP, 88, 87);
    expect([pool.live().length, pool.lost]).toEqual([88, 0]);
  });

  test('takes stops that name their VMs, and those VMs keep their slots', async () => {
    const { url, pool, scaler } = await azure(options);
    for (const action of [...STOPS, 'start']) {
      const instanceIds = [vmName(GROUP, 5, options)];
      expect((await send(url, 'POST', `${SET}/${action}`, { instanceIds })).status).toBe(202);
      expect((await send(url, 'POST', `${vm(5)}/${action}`)).status).toBe(202);
    }
    await expect(scaler.write(GROUP, 89, 90)).rejects.toMatchObject({ kind: 'refused' });
    expect((await send(url, 'POST', `${vm(5)}/simulateEviction`)).status).toBe(202);
    expect([pool.live().length, pool.lost]).toEqual([89, 0]);
  });

  test('holds a write until a lagging delete shows', async () => {
    // On one page: a list that shifts between its pages drops running VMs, and is rightly held suspect.
    const { pool, scaler, cloud } = await azure({ ...options, deleteLag: 3_600_000, pageSize: 100 });
    await scaler.remove(GROUP, [1, 2, 3]);
    const before = cloud.calls.length;
    const write = scaler.write(GROUP, 88, 87);
    await vi.waitUntil(() => cloud.calls.length > before + 6, { timeout: 8000 });
    expect(pool.target).toBe(90);
    pool.remove([1, 2, 3], true);
    await write;
    expect([pool.live().length, pool.lost]).toEqual([88, 0]);
  });

  test('keeps its VMs when a delete is accepted and never happens', async () => {
    const { pool, scaler, direct, clock, cloud } = await azure({ ...options, deletesFail: true });
    await scaler.remove(GROUP, [1, 2, 3]);
    const before = cloud.calls.length;
    const write = scaler.write(GROUP, 88, 87).catch((error) => error);
    await vi.waitUntil(() => cloud.calls.length > before + 6, { timeout: 8000 });
    clock.skip(10_000);
    expect(await write).toMatchObject({ kind: 'unverifiable', message: expect.stringContaining('not confirmed') });
    expect(await scaler.read(GROUP)).toBe(90);
    clock.skip(5 * 60_000);
    await expect(scaler.write(GROUP, 88, 87)).rejects.toMatchObject({ kind: 'refused' });
    expect(pool.lost).toBe(0);
    await direct.write(GROUP, 88, 87);
    expect(pool.lost).toBe(2);
  });
});

describe('overprovisioning', () => {
  const slow = { delays: { boot: 60_000 } };

  test('neither corrects a reading nor blocks growth while spare VMs start', async () => {
    const { url, pool, scaler, clock, metric } = await azure({ overprovision: true, pageSize: 200 }, {}, slow);
    await scaler.write(GROUP, 100, 90);
    expect((await send(url, 'GET', `${SET}/virtualMachines`)).json.value).toHaveLength(102);
    await scaler.write(GROUP, 101, 100);
    expect(await scaler.read(GROUP)).toBe(101);
    await expect(scaler.write(GROUP, 100, 101)).rejects.toMatchObject({ kind: 'refused' });
    clock.skip(60_000);
    await scaler.write(GROUP, 102, 101);
    expect([await scaler.read(GROUP), pool.live().length, pool.lost]).toEqual([102, 102, 0]);
    expect(await metric(`readings_total{group="${GROUP}",outcome="corrected"}`)).toBe(0);
  });

  test('excuses no VM where no target says how many are spare', async () => {
    const { pool, scaler, direct } = await azure({ overprovision: true }, {}, slow);
    await direct.write(GROUP, 100, 90);
    pool.lies.reading = 0;
    expect(await scaler.read(GROUP)).toBe(102);
    await expect(scaler.write(GROUP, 99, 0)).rejects.toMatchObject({ kind: 'refused' });
  });

  test('is not assumed of a set that has it off', async () => {
    const { pool, scaler, direct } = await azure({}, {}, slow);
    await direct.write(GROUP, 100, 90);
    pool.lies.reading = 0;
    expect(await scaler.read(GROUP)).toBe(100);
  });
});
