import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { rewriteLinks } from '../../src/providers/azure/links.ts';
import { locate } from '../../src/providers/azure/paths.ts';
import { readVms } from '../../src/providers/azure/replies.ts';
import { COMPUTE, setId, vmId } from '../../src/simulator/azure/models.ts';
import { hasSamples, sample } from '../support/samples.ts';
import { GROUP } from '../support/stage.ts';
import { azure, faulty, send, SET } from './support.ts';

const SETS = `${COMPUTE}/virtualMachineScaleSets`;

describe('a correction', () => {
  const list = (sku: string) =>
    Buffer.concat([
      Buffer.from(`\uFEFF{ "value" : [\r\n\t{"tags":{"capacity":0,"note":"é😀 \\"capacity\\":0 \\/ `),
      Buffer.from([0xff]),
      Buffer.from(`"},"big":12345678901234567890,"ratio":1.50,"id":"${SET}"${sku}}\r\n] }\n`),
    ]);

  test.each([
    [',"sku":{ "capacity" : 0 ,"name":"x"}', ',"sku":{ "capacity" : 90 ,"name":"x"}'],
    [',"sku":{"capacity":-1}', ',"sku":{"capacity":90}'],
    [',"sku":{"capacity":"90"}', ',"sku":{"capacity":90}'],
    [',"sku":{"capacity":null}', ',"sku":{"capacity":90}'],
    [',"sku":{"name":"x" }', ',"sku":{"name":"x","capacity":90 }'],
    [',"sku":null', ',"sku":{"capacity":90}'],
    ['', ',"sku":{"capacity":90}'],
    [',"sku":{"capacity":9.0e1}', ',"sku":{"capacity":9.0e1}'],
  ])('of %s changes no other byte', async (reported, served) => {
    const { url } = await faulty(
      ({ pathname }, response) => pathname === SETS && response.writeHead(200, { etag: '"7"' }).end(list(reported)),
    );
    const { body, headers } = await send(url, 'GET', SETS);
    expect(body.toString('latin1')).toBe(list(served).toString('latin1'));
    expect(headers).toMatchObject({ etag: '"7"', 'content-length': String(body.length) });
  });

  test('adds no capacity to a Flexible set that has none by design', async () => {
    const bare = JSON.stringify({ value: [{ id: setId('bare'), properties: { orchestrationMode: 'Flexible' } }] });
    const { url, cloud } = await faulty((_, response) => response.end(bare));
    expect((await send(url, 'GET', SETS)).text).toBe(bare);
    expect(cloud.received).toHaveLength(1);
  });
});

test('links move to the guard with their signatures as they were', async () => {
  const signed = '/a/%7e/../b?s=a%2bb+c&t=';
  const body = (origin: string) => `{"value":[], "tags":{"nextLink":"x"},"nextLink" : "${origin}${signed}"}`;
  const { url } = await faulty(({ origin }, response) =>
    response.writeHead(200, { location: origin + signed, 'azure-asyncoperation': origin + signed }).end(body(origin)),
  );
  const { text, headers } = await send(url, 'GET', SETS);
  expect([text, headers.location, headers['azure-asyncoperation']]).toEqual([body(url), url + signed, url + signed]);
});

test("the page's own nextLink moves, wherever it stands and whatever resembles it", () => {
  const upstream = new URL('http://127.0.0.1:1');
  const decoys = fc.subarray<[string, unknown]>([
    ['tags', { nextLink: 'http://127.0.0.1:2/nested' }],
    ['note', ',"nextLink":"http://127.0.0.1:2/quoted"}'],
    ['a,"nextLink', 'http://127.0.0.1:2/key'],
  ]);
  const path = fc.constantFrom(null, '/a?b="}', '/é', `/${'long'.repeat(3000)}`);
  const property = fc.property(decoys, path, fc.nat(3), fc.nat(2), (others, next, place, indent) => {
    const page = (origin: string) =>
      JSON.stringify(Object.fromEntries(others.toSpliced(place, 0, ['nextLink', next && origin + next])), null, indent);
    const reply = { status: 200, headers: {}, body: Buffer.from(page(upstream.origin)) };
    expect(String(rewriteLinks(reply, upstream, 'http://guard').body)).toBe(page('http://guard'));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('the list of clouds that autoscalers from 1.35 ask for at start is empty', async () => {
  const { url, cloud } = await azure();
  expect((await send(url, 'GET', '/metadata/endpoints?api-version=2019-05-01')).text).toBe('[]');
  expect(cloud.calls).toEqual([]);
});

test('every VM counts but those being deleted', () => {
  const states = [
    'Creating',
    'Updating',
    'Succeeded',
    'Failed',
    'Migrating',
    'Novel',
    undefined,
    'Deleting',
    'deleting',
  ];
  const value = states.map((provisioningState, id) => ({ id: vmId(GROUP, id, {}), properties: { provisioningState } }));
  const { listings } = readVms({ status: 200, headers: {}, body: Buffer.from(JSON.stringify({ value })) }, 'g', true);
  expect(listings![0]!.instances.map(({ status }) => status === 'terminating')).toEqual([
    ...Array(7).fill(false),
    true,
    true,
  ]);
});

test.each(['statusOnly=true', '$select=instanceView'])('a VM list with %s adds no members', async (query) => {
  const { url, guard } = await azure({ flexible: true });
  const filter = `$filter=${encodeURIComponent(`'virtualMachineScaleSet/id' eq '${SET}'`)}`;
  await send(url, 'GET', `${COMPUTE}/virtualMachines?${filter}&${query}`);
  expect(guard.find(GROUP)).toBeUndefined();
  await send(url, 'GET', `${COMPUTE}/virtualMachines?${filter}`);
  expect(guard.find(GROUP)?.instances).toBe(50);
});

test('a provider id leads to the id that a census gives', () => {
  const [uniform, flexible] = [vmId(GROUP, 7, {}), vmId(GROUP, 7, { flexible: true })];
  expect(locate(`azure://${uniform}`)).toEqual({ id: uniform.toLowerCase(), group: SET.toLowerCase() });
  expect(locate(`azure://${flexible}`)).toEqual({ id: flexible.toLowerCase() });
  for (const other of ['', 'aws:///z/i-1', `azure://${SET}`]) expect(locate(other)).toBeUndefined();
});

test.each([
  ['NotFound', 200],
  ['ResourceNotFound', 412],
  ['ResourceGroupNotFound', 412],
])('after a probe of a Uniform VM gets 404 %s, a lower write gets %i', async (code, status) => {
  const { url, cloud } = await faulty(
    ({ pathname }, response) =>
      /\/\d+$/.test(pathname) && response.writeHead(404).end(JSON.stringify({ error: { code } })),
    { confirmAfter: '0' },
  );
  await send(url, 'GET', SET);
  cloud.pool.evict(2);
  expect((await send(url, 'PUT', SET, { sku: { capacity: 89 } })).status).toBe(status);
});

describe.skipIf(!hasSamples)('recorded replies', () => {
  /** The recorded set, of capacity 1, with the two VMs that were recorded for another. */
  async function recorded(settings = {}) {
    const set: string = JSON.parse(sample('azure/vmss-get.json')).id;
    const vms = JSON.parse(sample('azure/vmss-vm-list.json'));
    const theirs = vms.value[0].id.split('/virtualMachines/')[0];
    const replies: Record<string, [number, string, Record<string, string>?]> = {
      virtualmachinescalesets: [200, sample('azure/vmss-list.json')],
      testresource: [200, sample('azure/vmss-get.json')],
      virtualmachines: [200, sample('azure/vmss-vm-list.json').replaceAll(theirs, set)],
      instanceview: [200, sample('azure/vmss-vm-instanceview.json')],
    };
    const world = await faulty(({ pathname }, response) => {
      const [status, body, headers] = replies[pathname.toLowerCase().split('/').at(-1)!] ?? [
        404,
        sample('azure/error-404-vmss-vm.json'),
      ];
      return response.writeHead(status, headers).end(body);
    }, settings);
    return { ...world, set, replies };
  }

  test('of a set and its list are corrected to the VM count, with an updating VM counted', async () => {
    const { url, set, replies } = await recorded();
    for (const [path, file] of [
      [set, 'get'],
      [set.replace('/testResource', ''), 'list'],
    ]) {
      expect((await send(url, 'GET', path!)).text).toBe(
        sample(`azure/vmss-${file}.json`).replace('"capacity": 1', '"capacity": 2'),
      );
    }
    expect((await send(url, 'GET', `${set}/virtualMachines`)).text).toBe(replies.virtualmachines![1]);
    expect((await send(url, 'GET', `${set}/virtualMachines/0/instanceView`)).text).toBe(replies.instanceview![1]);
    expect((await send(url, 'PUT', set, { sku: { capacity: 1 } })).error.message).toContain('it has 2 instances');
  });

  test('of a missing VM release it', async () => {
    const { url, set, replies } = await recorded({ confirmAfter: '0' });
    await send(url, 'GET', set);
    replies.virtualmachines = [200, '{"value":[]}'];
    expect((await send(url, 'PUT', set, { sku: { capacity: 1 } })).status).toBe(200);
  });

  test('of throttling reach the caller as they are, and stop further censuses', async () => {
    const { url, set, replies, cloud } = await recorded();
    replies.testresource = [429, sample('azure/error-429.json'), { 'retry-after': '1200' }];
    expect(await send(url, 'GET', set)).toMatchObject({
      status: 429,
      text: replies.testresource[1],
      headers: { 'retry-after': '1200' },
    });
    for (const capacity of [5, 6]) expect((await send(url, 'PUT', set, { sku: { capacity } })).status).toBe(503);
    expect(cloud.received).toHaveLength(1);
  });
});
