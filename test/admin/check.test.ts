import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { runChecks } from '../../src/admin/check.ts';
import { ask } from '../../src/admin/socket.ts';
import type { Check } from '../../src/engine/ports.ts';
import { rig } from '../../src/simulator/azure/index.ts';
import { GROUP, scratch, stage, startCloud, startGuard } from '../support/stage.ts';
import { operated, runAlone } from './support.ts';

const results = (checks: Check[]) => Object.fromEntries(checks.map(({ item, result }) => [item, result]));

/** A simulated Azure behind a gate that can turn tokens, or requests for instance lists, away. */
async function gated() {
  const { cloud } = await startCloud(rig, { instances: 3 });
  const gate = { expired: '', listStatus: 0 };
  const server = createServer(async ({ url = '', headers: { authorization = '' } }, response) => {
    if (authorization === `Bearer ${gate.expired}`) return void response.writeHead(401).end();
    if (gate.listStatus && /virtualMachines\?/i.test(url)) return void response.writeHead(gate.listStatus).end();
    const reply = await fetch(cloud.url + url, { headers: { authorization } });
    response.writeHead(reply.status, { 'content-type': 'application/json' }).end(await reply.text());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const upstream = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { url, adminSocket } = await startGuard({ provider: 'azure', upstream });
  return { gate, url, check: async () => (await ask(adminSocket, 'check', {}))! };
}

test('check fails until the autoscaler calls, then passes, and only reads', async () => {
  const { command, scaler, cloud } = await operated();
  const before = await command('check');
  expect(before.code).toBe(1);
  expect(before.stdout).toMatch(/ok +upstream[^]*WARN +credentials[^]*FAIL +traffic .*not routed through it.\n +fix: /);

  await scaler.read(GROUP);
  const after = await command('check', '--json');
  const checks = JSON.parse(after.stdout);
  expect(after.code).toBe(0);
  expect(results(checks)).toMatchObject({ upstream: 'ok', credentials: 'ok', permissions: 'ok', traffic: 'ok' });
  expect(after.stdout).toContain('listed 90 instances of gpu-pool');
  expect(after.stdout).not.toContain('demo-token');
  expect(cloud.calls.filter((call) => !call.startsWith('GET '))).toEqual([]);
});

test.each(['azure', 'aws', 'grpc', 'cluster-api'])(
  'on %s a working guard fails none of its items',
  async (provider) => {
    const simulator = await import(`../../src/simulator/${provider}/index.ts`);
    const { scaler, adminSocket } = await stage(provider, simulator.rig, { stateDir: scratch() });
    await scaler.read(GROUP);
    const checks = (await ask(adminSocket, 'check', {}))!;
    expect(checks).toHaveLength(provider === 'aws' ? 8 : 7);
    expect(checks.filter(({ result, fix }) => result === 'fail' || (result === 'warn' && !fix))).toEqual([]);
    expect(results(checks)).toMatchObject({ permissions: 'ok', state: 'ok', traffic: 'ok' });
  },
);

test.each([
  [401, 'credentials'],
  [403, 'permissions'],
  [500, 'upstream'],
])('a census that gets a %i fails %s alone, with a fix', async (status, item) => {
  const { gate, url, check } = await gated();
  gate.listStatus = status;
  await rig.scaler(url).read(GROUP);
  const failed = (await check()).filter(({ result }) => result === 'fail');
  expect(failed).toMatchObject([{ item, detail: expect.stringContaining(`${status}`), fix: expect.any(String) }]);
});

test("check uses the autoscaler's newest token", async () => {
  const { gate, url, check } = await gated();
  await rig.scaler(url, 'old').read(GROUP);
  gate.expired = 'old';
  await rig.scaler(url, 'new').read(GROUP);
  expect(results(await check())).toMatchObject({ credentials: 'ok' });
});

test('with no guard running, check tries the settings by itself', async () => {
  const { cloud } = await startCloud(rig);
  const { code, stdout } = await runAlone(['check', '--provider=azure', `--upstream=${cloud.url}`]);
  expect(stdout).toMatch(/ok +settings +azure in enforce mode\nok +upstream[^]*WARN +traffic +no guard is listening/);
  expect([code, cloud.calls]).toEqual([0, ['GET /']]);
});

test('check asks a running guard about its own settings only', async () => {
  const { command, scaler, cloud } = await operated();
  await scaler.read(GROUP);
  expect((await command('check', '--provider=Azure', `--upstream=${cloud.url}/`)).stdout).toMatch(/ok +traffic/);

  const closed = (await startCloud(rig)).cloud;
  await closed.close();
  const { code, stdout } = await command('check', '--provider=azure', `--upstream=${closed.url}`);
  expect(stdout).toMatch(/FAIL +upstream +cannot reach .*\n +fix: Check --upstream[^]*has other settings/);
  expect(code).toBe(1);
});

test.each([
  [[], /no guard is listening at .*, and no provider is set/],
  [['--mode=loud', '--settle=5'], /--mode must be one of .*; --settle must be/],
])('check %j fails the settings', async (flags, detail) => {
  const { code, stdout } = await runAlone(['check', ...flags]);
  expect(stdout).toMatch(detail);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^FAIL +settings .*\n +fix: /)]);
});

test("the provider's and the cluster's lines merge into one for each item", async () => {
  const ok = (item: Check['item']): Check => ({ item, result: 'ok', detail: 'fine' });
  const denied: Check = { item: 'permissions', result: 'fail', detail: 'may not list nodes', fix: 'Add the Role' };
  const checks = await runChecks({
    adapter: { check: async () => [ok('permissions'), ok('credentials'), ok('upstream')] } as never,
    checkCluster: async () => [ok('state'), denied, ok('witness')],
    settings: { provider: 'aws', mode: 'enforce' },
    guard: { status: () => [] } as never,
    running: 'no guard',
  });
  expect(checks.map(({ item }) => item).join(' ')).toBe(
    'settings upstream credentials permissions witness state traffic',
  );
  expect(checks[3]).toEqual(denied);
});
