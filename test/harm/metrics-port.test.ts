/** Any pod can reach the metrics port, so nothing that arrives there may cost the proxy much. */
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { rig } from '../../src/simulator/azure/index.ts';
import { listenMetrics } from '../../src/telemetry/server.ts';
import { PATIENT } from '../kubernetes/fake-api.ts';
import { GROUP, stage } from '../support/stage.ts';

const SCRAPE = 'GET /metrics HTTP/1.1\r\nHost: guard\r\n\r\n';

/** A connection that reads nothing until it is resumed. */
async function open(address: string, sent = '') {
  const socket = connect(Number(address.split(':')[1]), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  socket.write(sent);
  return socket;
}

async function portServing(metrics: () => Promise<string>) {
  const registry = new Registry();
  const render = vi.spyOn(registry, 'metrics').mockImplementation(metrics);
  const port = await listenMetrics({ host: '127.0.0.1', port: 0 }, { registry, ready: () => true, sources: {} as any });
  onTestFinished(() => port.close());
  return { address: port.address, render };
}

test('1,800 pipelined scrapes of 200 groups cost one rendering, and the proxy answers', async () => {
  const { fleet, pool, scaler, metricsAddress, metric } = await stage('azure', rig);
  for (let index = 1; index < 200; index += 1) fleet.add(`pool-${index}`, 0);
  await scaler.read(GROUP);
  const render = vi.spyOn(Registry.prototype, 'metrics');
  onTestFinished(() => render.mockRestore());
  const flood = (await open(metricsAddress, SCRAPE.repeat(1800))).resume();
  await expect.poll(() => flood.destroyed, PATIENT).toBe(true);
  expect(render).toHaveBeenCalledTimes(1);
  await scaler.write(GROUP, 91, 90);
  expect(pool.live()).toHaveLength(91);
  expect(await metric(`writes_total{group="${GROUP}",outcome="forwarded"}`)).toBe(1);
});

test('scrapes that arrive during a rendering share the next one, and get current values', async () => {
  let [value, finish] = [1, () => {}];
  const blocked = new Promise<void>((resolve) => (finish = resolve));
  const { address, render } = await portServing(async () => ((shown) => blocked.then(() => shown))(`value ${value}`));
  const scrape = async () => (await fetch(`http://${address}/metrics`)).text();
  const first = scrape();
  await expect.poll(() => render.mock.calls.length, PATIENT).toBe(1);
  value = 2;
  const later = Array.from({ length: 20 }, scrape);
  await sleep(100);
  finish();
  expect([await first, ...new Set(await Promise.all(later))]).toEqual(['value 1', 'value 2']);
  expect(render.mock.calls.length).toBeLessThan(5);
});

test('idle connections are closed oldest first, so a probe always gets in', async () => {
  const { address } = await portServing(async () => '');
  const idle = [];
  for (let count = 0; count < 100; count += 1) idle.push((await open(address, 'GET /met')).resume());
  await expect.poll(() => idle.filter(({ destroyed }) => !destroyed).length, PATIENT).toBe(64);
  expect((await fetch(`http://${address}/healthz`)).status).toBe(200);
});

test('a client that does not read cannot keep old renderings in memory', async () => {
  const size = 20 * 2 ** 20;
  const { address, render } = await portServing(async () => 'x'.repeat(size));
  const stalled = await open(address, SCRAPE);
  await expect.poll(() => render.mock.calls.length, PATIENT).toBe(1);
  expect((await (await fetch(`http://${address}/metrics`)).arrayBuffer()).byteLength).toBe(size);
  stalled.resume();
  await expect.poll(() => stalled.destroyed, PATIENT).toBe(true);
  expect(stalled.bytesRead).toBeLessThan(size);
});
