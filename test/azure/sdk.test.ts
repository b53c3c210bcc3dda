import { ComputeManagementClient } from '@azure/arm-compute';
import { describe, expect, test } from 'vitest';
import { type AzureOptions, RESOURCE_GROUP as RG, SUBSCRIPTION, vmName } from '../../src/simulator/azure/models.ts';
import { GROUP } from '../support/stage.ts';
import { azure, SET } from './support.ts';

const POLL = { updateIntervalInMs: 10 };
const sized = (capacity: number) => ({ location: 'eastus', sku: { name: 'Standard_NC6s_v3', capacity } });

async function setUp(options: AzureOptions) {
  const world = await azure({ pageSize: 7, ...options }, {}, { delays: { boot: 60_000, delete: 60_000 } });
  const credential = { getToken: async () => null };
  const client = new ComputeManagementClient(credential, SUBSCRIPTION, {
    endpoint: world.url,
    allowInsecureConnection: true,
    retryOptions: { maxRetries: 0 },
  });
  // The SDK sends no token over plain HTTP, and a proxy in the environment is not for this test.
  for (const name of ['bearerTokenAuthenticationPolicy', 'proxyPolicy']) client.pipeline.removePolicy({ name });
  const urls: URL[] = [];
  let polls = 0;
  client.pipeline.addPolicy({
    name: 'test',
    sendRequest(request, next) {
      request.headers.set('authorization', 'Bearer test-token');
      urls.push(new URL(request.url));
      // Every operation is still in progress at its first poll.
      if (request.url.includes('/operations/') && ++polls % 2 === 0) world.clock.skip(60_000);
      return next(request);
    },
  });
  return { ...world, client, sets: client.virtualMachineScaleSets, urls };
}

async function all<T>(items: AsyncIterable<T>) {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}

describe.each([
  ['Uniform', {}],
  ['Flexible', { flexible: true }],
])('the Compute SDK on a %s set', (_, options: AzureOptions) => {
  test('pages through sets and VMs without leaving the guard, and sees a corrected size on any page', async () => {
    const { fleet, client, sets, urls, url } = await setUp(options);
    for (let index = 1; index < 16; index++) fleet.add(`pool-${index}`, index);
    fleet.pools.get('pool-15')!.lies.reading = 0;

    const sizes = (await all(sets.list(RG))).map(({ sku }) => sku?.capacity);
    expect(sizes).toEqual([90, ...Array.from({ length: 15 }, (_, index) => index + 1)]);
    const vms: AsyncIterable<{ id?: string }> = options.flexible
      ? client.virtualMachines.list(RG, { filter: `'virtualMachineScaleSet/id' eq '${SET}'` })
      : client.virtualMachineScaleSetVMs.list(RG, GROUP, { expand: 'instanceView' });
    expect(new Set((await all(vms)).map(({ id }) => id)).size).toBe(90);
    expect(urls.map(({ origin }) => origin)).toEqual(Array(3 + 13).fill(url));
  });

  test('grows during a wrong reading, deletes by name and grows again, polling through the guard', async () => {
    const { pool, sets, urls, url } = await setUp(options);
    pool.lies.reading = 0;
    const { sku } = await sets.get(RG, GROUP);
    await sets.createOrUpdate(RG, GROUP, sized(sku!.capacity! + 1), POLL).pollUntilDone();
    expect(pool.running()).toHaveLength(91);

    pool.lies = {};
    await sets.deleteInstances(RG, GROUP, { instanceIds: [3, 4].map((id) => vmName(GROUP, id, options)) }, POLL);
    expect(pool.all()).toHaveLength(89);
    await sets.update(RG, GROUP, { sku: { capacity: 90 } }, POLL);
    expect([pool.running().length, pool.lost]).toEqual([90, 0]);

    const polls = urls.filter(({ pathname }) => pathname.includes('/operations/'));
    expect(polls.length).toBeGreaterThanOrEqual(6);
    expect(polls.every(({ search }) => search.includes('s=a%2Bb'))).toBe(true);
    expect(new Set(urls.map(({ origin }) => origin))).toEqual(new Set([url]));
  });

  test('sees the refusal and its message', async () => {
    const { pool, sets } = await setUp(options);
    await expect(sets.createOrUpdate(RG, GROUP, sized(1), POLL).pollUntilDone()).rejects.toMatchObject({
      statusCode: 412,
      code: 'CapacityGuardRefused',
      message:
        'capacity-guard refused to set gpu-pool to 1: it has 90 instances, so 89 would be deleted. Nothing was changed. For the evidence, run: capacity-guard status gpu-pool',
    });
    pool.lies.throttled = true;
    const error = await sets.createOrUpdate(RG, GROUP, sized(91), POLL).catch((thrown) => thrown);
    expect(error).toMatchObject({ statusCode: 503, code: 'CapacityGuardUnverifiable' });
    expect(error.response.headers.has('retry-after')).toBe(false);
    expect(pool.live()).toHaveLength(90);
  });

  test('learns from its poller that a delete failed', async () => {
    const { sets } = await setUp({ ...options, deletesFail: true });
    const poller = sets.deleteInstances(RG, GROUP, { instanceIds: [vmName(GROUP, 3, options)] }, POLL);
    await expect(poller.pollUntilDone()).rejects.toThrow(/InternalExecutionError/);
  });
});
