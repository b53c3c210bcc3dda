import type { ServerResponse } from 'node:http';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { COMPUTE } from '../../src/simulator/azure/models.ts';
import { startGuard } from '../support/stage.ts';
import { azure, faulty, listen, send, SET } from './support.ts';

const SETS = `${COMPUTE}/virtualMachineScaleSets`;
const sized = (capacity: unknown) => `{"sku":{"capacity":${String(capacity)}}}`;

describe('a request', () => {
  test.each<[string, string, (capacity: number) => string]>([
    ['an upper-case path', SET.toUpperCase(), sized],
    ['doubled and final slashes', `${SET.replaceAll('/', '//')}/`, sized],
    ['percent-encoded letters', SET.replace('gpu-pool', '%67pu%2Dpool').replace('Sets', 'S%65ts'), sized],
    ['a slash in the query', `${SET}?api-version=2022-03-01&x=/start`, sized],
    ['upper-case keys', SET, (count) => `{"SKU":{"Capacity":${count}}}`],
    ['escaped keys', SET, (count) => `{"\\u0073ku":{"capacit\\u0079":${count}}}`],
    ['a quoted number', SET, (count) => sized(`"${count}"`)],
    ['a decimal point', SET, (count) => sized(`${count}.0`)],
    ['an exponent', SET, (count) => sized(`${count}0e-1`)],
    ['a byte order mark and CRLF', SET, (count) => `\uFEFF\r\n${sized(count)}\r\n`],
  ])('with %s is understood, and forwarded as it came', async (_, path, body) => {
    const { url, cloud } = await faulty(() => false);
    expect((await send(url, 'PATCH', path, body(1))).error.message).toContain('89 would be deleted');
    expect((await send(url, 'PATCH', path, body(91))).status).toBe(200);
    expect(cloud.received.filter(({ method }) => method !== 'GET')).toMatchObject([
      { path, body: Buffer.from(body(91)) },
    ]);
    expect([cloud.pool.live().length, cloud.pool.lost]).toEqual([91, 0]);
  });

  test('whose meaning is not certain is refused with the cause', async () => {
    const { url, cloud } = await azure();
    const paths = [
      '/.',
      '/x/..',
      '/x/%2e%2e',
      '.',
      '%20',
      '%2F',
      '%252F',
      '\\',
      ';v=1',
      '#x',
      '%00',
      '%',
      '%ff',
      '*',
      'é',
    ];
    const numbers = ['null', '-1', '1.5', '1e99', '2147483648', 'true', '[1]', '""', '"0x1"', '" 1"', '"01"', '"١"'];
    const cases: [path: string, body: unknown, cause: RegExp, headers?: object][] = [
      ...paths.map((end): any => [SET + end, sized(91), /more than one way|not forward/]),
      ...numbers.map((number): any => [SET, sized(number), /sku.capacity is not a whole number/]),
      [SET, '{"sku":{"capacity":91,"capacity":1}}', /repeats the key/],
      [SET, '{"sku":{"capacity":91},"Sku":{"capacity":1}}', /repeats the key/],
      [SET, '{"sku":{"capacity":91},"ſku":{"capacity":1}}', /repeats the key/],
      [SET, '{"sku":{"capacity":91}}{"sku":{"capacity":1}}', /not valid JSON/],
      [SET, "{sku:{'capacity':1,/**/}}", /not valid JSON/],
      [SET, sized('01'), /not valid JSON/],
      [SET, Buffer.from(sized(1), 'utf16le'), /not valid JSON/],
      [SET, `[${sized(1)}]`, /not a JSON object/],
      [SET, '{"sku":[{"capacity":1}]}', /not inside an object/],
      [SET, `{"tags":${'['.repeat(100_000)}${']'.repeat(100_000)}}`, /nests deeper than 64/],
      [SET, gzipSync(sized(1)), /compressed/, { 'content-encoding': 'gzip' }],
      [SET, sized(91), /not UTF-8/, { 'content-type': 'application/json; charset=utf-7' }],
      [SET, sized(91), /hides its method/, { 'x-http-method-override': 'DELETE' }],
    ];
    for (const [path, body, cause, headers] of cases) {
      const { status, error } = await send(url, 'PATCH', path, body, headers);
      // Node's own parser turns some of these paths away first.
      if (status === 400 && path !== SET) continue;
      expect([status, error.message], `${path} ${String(body).slice(0, 60)}`).toEqual([
        412,
        expect.stringMatching(cause),
      ]);
    }
    expect((await send(url, 'PUT', SET, '{"sku":{}}')).error.message).toContain('sku.capacity is missing');
    expect((await send(url, 'GET', SET, undefined, { 'x-http-method': 'DELETE' })).status).toBe(412);
    for (const instanceIds of ['1', [''], ['1,2'], ['../1'], [null], [-1], [['1']]]) {
      expect((await send(url, 'POST', `${SET}/delete`, { instanceIds })).error.message).toContain('instanceIds');
    }
    expect(cloud.calls).toEqual([]);
  });

  test('may have a body of 8 MiB, and no more', async () => {
    const { url, pool } = await azure();
    const over = await send(url, 'PUT', SET, sized(91).padEnd(8 * 2 ** 20 + 1));
    expect([over.status, over.error.message, pool.target]).toEqual([400, expect.stringContaining('over 8 MiB'), 90]);
    expect((await send(url, 'PUT', SET, sized(91).padEnd(8 * 2 ** 20))).status).toBe(200);
  });
});

function flood(response: ServerResponse) {
  const chunk = Buffer.alloc(2 ** 20, ' ');
  const more = (): unknown => response.destroyed || response.write(chunk, more);
  more();
}

describe('a reply', () => {
  const page = (response: ServerResponse, nextLink: string) => response.end(JSON.stringify({ value: [], nextLink }));
  const cutOff = (response: ServerResponse) =>
    response.writeHead(200, { 'content-length': 999 }).write('{"value":[', () => response.destroy());

  test.each<[string, (response: ServerResponse) => unknown, RegExp, object?]>([
    ['is over 16 MiB', flood, /over 16 MiB/],
    ['is cut off', cutOff, /cut off/],
    ['is not JSON', (response) => response.end('<html>Sign in</html>'), /not valid JSON/],
    ['is empty', (response) => response.end(), /not valid JSON/],
    ['has no list', (response) => response.end('{}'), /"value" list/],
    ['never comes', () => {}, /no whole reply within 2 s/, { upstreamTimeout: '2s' }],
    ['stalls half-way', (response) => response.write('{"val'), /no whole reply within 2 s/, { upstreamTimeout: '2s' }],
  ])('that %s fails a read and a census, and the guard carries on', async (_, spoil, cause, settings) => {
    const isList = ({ pathname }: URL) => /(virtualMachines|ScaleSets)$/.test(pathname);
    const { url, cloud } = await faulty((asked, response) => isList(asked) && (spoil(response), true), settings);
    const [read, write] = await Promise.all([send(url, 'GET', SETS), send(url, 'PUT', SET, sized(1))]);
    expect([read.status, read.error.message]).toEqual([502, expect.stringMatching(cause)]);
    expect([write.status, write.error.message]).toEqual([503, expect.stringMatching(cause)]);
    expect(cloud.pool.running()).toHaveLength(90);
    cloud.fault = () => false;
    expect((await send(url, 'GET', SETS)).json.value[0].sku.capacity).toBe(90);
  });

  test.each<[string, (asked: URL) => string, RegExp, number]>([
    ['loop', (asked) => `${asked.origin}${asked.pathname}?page=1`, /form a loop/, 2],
    // On a busy machine the census's own time limit can come first.
    [
      'never end',
      (asked) => `${asked.pathname}?page=${Number(asked.searchParams.get('page')) + 1}`,
      /over 1000 pages|10 s/,
      1000,
    ],
  ])('whose pages %s fails a census', async (_, next, cause, most) => {
    const { url, cloud } = await faulty(
      (asked, response) => asked.pathname.endsWith('Machines') && page(response, next(asked)),
    );
    const { status, error } = await send(url, 'PUT', SET, sized(1));
    expect([status, error.message, cloud.pool.lost]).toEqual([503, expect.stringMatching(cause), 0]);
    expect(cloud.received.length - 1).toBeLessThanOrEqual(most);
  });

  test('that fails on a later page is not taken for a short list', async () => {
    const { url, cloud } = await faulty(
      (asked, response) => asked.search.includes('skiptoken') && response.writeHead(500).end(),
    );
    expect((await send(url, 'PUT', SET, sized(50))).error.message).toContain('Azure answered 500');
    expect(cloud.pool.lost).toBe(0);
  });

  test('that links to another origin is an error, and the token never goes there', async () => {
    let visits = 0;
    const other = `127.0.0.1:${await listen(createServer().on('connection', () => visits++))}`;
    const { url, upstream, cloud } = await faulty(() => false);
    for (const link of [`http://${other}/x`, `//${other}/x`, `${upstream}@${other}/x`, `/\\${other}/x`]) {
      cloud.fault = (asked, response) => asked.pathname.endsWith('Machines') && page(response, link);
      expect((await send(url, 'GET', `${SET}/virtualMachines`)).error.message).toContain('not the upstream');
      // The SDK takes a link with no scheme for a path on the upstream.
      const cause = link.startsWith('/') ? 'Azure answered 404' : 'not the upstream';
      expect((await send(url, 'PUT', SET, sized(1))).error.message).toContain(cause);
      cloud.fault = (_, response) => response.writeHead(307, { location: link }).end();
      expect((await send(url, 'GET', SET)).error.message).toContain('not the upstream');
      expect((await send(url, 'PUT', SET, sized(1))).status).toBe(503);
    }
    expect([visits, cloud.pool.lost]).toEqual([0, 0]);
  });

  test('that quotes the token does not get it logged', async () => {
    const refusal = JSON.stringify({ error: { code: 'AuthorizationFailed', message: 'Bearer test-token may not' } });
    const { url, logs } = await faulty((_, response) => response.writeHead(403).end(refusal));
    expect((await send(url, 'PUT', SET, sized(91))).error.message).toContain('403 AuthorizationFailed');
    expect(JSON.stringify(logs)).toContain('AuthorizationFailed');
    expect(JSON.stringify(logs)).not.toContain('test-token');
  });
});

test.each([
  [{ upstream: 'http://127.0.0.1:1/subscriptions' }, '--upstream: for Azure it must have no path'],
  [{ upstream: '127.0.0.1:1' }, '--upstream must be an http:// or https:// URL'],
  [{ upstream: 'http://127.0.0.1:1', mode: 'on' }, '--mode must be one of enforce, observe'],
])('the setting in %j stops start-up', async (settings, message) => {
  await expect(startGuard({ provider: 'azure', ...settings })).rejects.toThrow(message);
});

test("a write that Azure took is no error, and its link leads to the guard whatever the link's origin", async () => {
  const link = { 'azure-asyncoperation': 'https://elsewhere.test/operations/1?s=a%2Bb' };
  const { url } = await faulty((_, response) => response.writeHead(202, link).end());
  const { status, headers } = await fetch(`${url}${SET}/start`, { method: 'POST' });
  expect([status, headers.get('azure-asyncoperation')]).toEqual([202, `${url}/operations/1?s=a%2Bb`]);
});
