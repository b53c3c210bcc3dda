/** The pipeline's own rules, over real sockets. Azure stands in for every provider. */
import { readFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { azureRig, rig } from '../../src/simulator/azure/index.ts';
import { setId } from '../../src/simulator/azure/models.ts';
import { serve } from '../support/command.ts';
import { GROUP, stage, startCloud, startGuard } from '../support/stage.ts';
import { tamper } from '../support/tamper.ts';

const MINUTE = 60_000;
const PROBE = /virtualMachines\/\d+/;
const PATIENTLY = { timeout: 20_000 };

async function tampered(settings = {}) {
  const simulated = await startCloud(rig);
  const relay = await tamper(simulated.cloud.url);
  const running = await startGuard({ provider: 'azure', upstream: relay.url, ...settings }, simulated.clock);
  return { ...simulated, ...running, relay, scaler: rig.scaler(running.url) };
}

/** Holds the requests that match, until `open`. */
function hold(relay: Awaited<ReturnType<typeof tamper>>, pattern: RegExp) {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  const held: string[] = [];
  relay.gate = async (sent) => pattern.test(sent) && held.push(sent) && opened;
  return { open, held, reached: (count = 1) => vi.waitFor(() => expect(held).toHaveLength(count), PATIENTLY) };
}

async function listVms(url: string) {
  for (let link = `${url}${setId(GROUP)}/virtualMachines`; link;) {
    link = ((await (await fetch(link, { headers: { authorization: 'Bearer x' } })).json()) as any).nextLink;
  }
}

describe('reads', () => {
  test('with no census in time, the last floor is served', async () => {
    const { scaler, pool, relay } = await tampered();
    await scaler.read(GROUP);
    pool.lies.reading = 0;
    relay.fault = (sent) => (sent.includes(GROUP) ? 'stall' : undefined);
    expect(await scaler.read(GROUP)).toBe(90);
  });

  test('with no usable number at all, the answer is an error and never 0', async () => {
    const { scaler, pool } = await stage('azure', rig);
    pool.lies = { reading: 'missing', listed: 0 };
    await expect(scaler.read(GROUP)).rejects.toMatchObject({ kind: 'unverifiable' });
    await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'unverifiable' });
    expect(pool.lost).toBe(0);
  });

  test.each([-1, 1.5])('a reading of %d is corrected', async (reading) => {
    const { scaler, pool } = await stage('azure', rig);
    pool.lies.reading = reading;
    expect(await scaler.read(GROUP)).toBe(90);
  });

  test('censuses run 8 at a time, lowest reading first', async () => {
    const { scaler, fleet, relay } = await tampered();
    for (let size = 12; size > 0; size--) fleet.add(`set${size}`, size);
    const { open, held, reached } = hold(relay, /virtualMachineScaleSets\/[^/?]+\?/);
    await scaler.read(GROUP);
    await reached(8);
    expect(held.map((sent) => Number(/\/set(\d+)/.exec(sent)![1])).sort((a, b) => a - b)).toEqual([
      1, 2, 3, 4, 5, 6, 7, 8,
    ]);
    open();
  });

  test('a verdict is reused for cache-ttl, and a cached reply is judged on every serve', async () => {
    const { scaler, pool, cloud, metric } = await stage('azure', rig, { cacheTtl: '1m' });
    pool.lies.reading = 0;
    expect(await scaler.read(GROUP)).toBe(90);
    const calls = cloud.calls.length;
    expect(await scaler.read(GROUP)).toBe(90);
    expect(cloud.calls).toHaveLength(calls);
    expect(await metric(`readings_total{group="${GROUP}",outcome="corrected"}`)).toBe(2);
  });

  test('a read in flight during a write is neither shared nor cached after it', async () => {
    const { scaler, relay, cloud, clock } = await tampered({ cacheTtl: '1m' });
    await scaler.read(GROUP);
    clock.skip(MINUTE);
    const { open, reached } = hold(relay, /virtualMachineScaleSets\?/);
    const early = scaler.read(GROUP);
    await reached();
    await scaler.write(GROUP, 91, 90);
    open();
    await early;
    const calls = cloud.calls.length;
    expect(await scaler.read(GROUP)).toBe(91);
    expect(cloud.calls).toHaveLength(calls + 1);
  });

  test('stale-for answers a throttled read with the last good reply, for that long', async () => {
    const { scaler, pool, clock } = await stage('azure', rig, { cacheTtl: '5s', staleFor: '2m' });
    await scaler.read(GROUP);
    pool.lies.throttled = true;
    clock.skip(MINUTE);
    expect(await scaler.read(GROUP)).toBe(90);
    clock.skip(2 * MINUTE);
    await expect(scaler.read(GROUP)).rejects.toThrow('Too many requests');
  });

  test('a fault that ended leaves the next one the whole of confirm-after', async () => {
    const { scaler, pool, clock } = await stage('azure', rig);
    await scaler.read(GROUP);
    for (const lies of [
      { reading: 0, listed: 0, probes: 'gone' as const },
      {},
      { reading: 0, listed: 0, probes: 'gone' as const },
    ]) {
      pool.lies = lies;
      expect(await scaler.read(GROUP)).toBe(90);
      clock.skip(1.5 * MINUTE);
    }
  });

  test('a passing list that lacks a member starts a census', async () => {
    const { scaler, pool, url, guard } = await stage('azure', rig);
    await scaler.read(GROUP);
    pool.evict(5);
    pool.resize(90);
    await listVms(url);
    await vi.waitFor(() => expect(guard.find(GROUP)!.missing).toHaveLength(5), PATIENTLY);
    // The five and their replacements do not count twice.
    expect(await scaler.read(GROUP)).toBe(90);
    await scaler.write(GROUP, 91, 90);
  });

  test('instances that only the pages of a passing list have shown are held', async () => {
    const { scaler, pool, url, relay, events } = await tampered();
    await scaler.read(GROUP);
    pool.resize(99);
    relay.fault = (sent) => (sent.includes('user-agent: capacity-guard') ? 'reset' : undefined);
    await listVms(url);
    await vi.waitFor(() => expect(events.map(({ type }) => type)).toContain('census-failed'), PATIENTLY);
    relay.fault = () => undefined;
    pool.lies = { reading: 0, listed: 0 };
    await expect(scaler.write(GROUP, 91, 90)).rejects.toMatchObject({ kind: 'refused' });
    expect(pool.lost).toBe(0);
  });

  test('a fault that only a write met also ends with a true reading', async () => {
    const { scaler, pool, clock } = await stage('azure', rig);
    for (let fault = 0; fault < 2; fault++) {
      pool.lies = {};
      await scaler.read(GROUP);
      clock.skip(10 * MINUTE);
      pool.lies = { reading: 0, listed: 0, probes: 'gone' };
      await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
    }
    expect(pool.lost).toBe(0);
  });
});

describe('writes', () => {
  test('probes delay no write that passes without them, and run 8 at a time', async () => {
    const { scaler, pool, relay } = await tampered();
    await scaler.read(GROUP);
    pool.lies.listed = 0;
    const { open, reached } = hold(relay, PROBE);
    await scaler.write(GROUP, 91, 90);
    expect(pool.target).toBe(91);
    await reached(8);
    open();
  });

  test('probing stops at a live instance, in each census', async () => {
    const { scaler, pool, cloud } = await stage('azure', rig);
    const probes = () => cloud.calls.filter((call) => PROBE.test(call)).length;
    await scaler.read(GROUP);
    pool.lies = { reading: 0, listed: 0 };
    const refused = () => expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
    await refused();
    expect(probes()).toBe(8);
    await refused();
    expect(probes()).toBe(16);
  });

  test("the guard's own calls honour Retry-After", async () => {
    const { scaler, pool, cloud, clock } = await stage('azure', azureRig({ retryAfter: 60 }));
    pool.lies.throttled = true;
    await expect(scaler.write(GROUP, 91, 90)).rejects.toThrow('throttling');
    pool.lies = {};
    await expect(scaler.write(GROUP, 91, 90)).rejects.toThrow('throttling');
    expect(cloud.calls).toHaveLength(1);
    clock.skip(MINUTE);
    await scaler.write(GROUP, 91, 90);
  });

  test('a write is not forwarded after its caller has gone', async () => {
    const { url, pool, relay, events } = await tampered();
    const { open, reached } = hold(relay, /^GET/);
    const hangUp = new AbortController();
    const init = {
      method: 'PUT',
      headers: { authorization: 'Bearer x' },
      body: '{"sku":{"capacity":91}}',
      signal: hangUp.signal,
    };
    const writing = fetch(url + setId(GROUP), init);
    await reached();
    hangUp.abort();
    await expect(writing).rejects.toThrow();
    open();
    await vi.waitFor(
      () => expect(events.find(({ type }) => type === 'write')).toMatchObject({ outcome: 'unverifiable' }),
      PATIENTLY,
    );
    expect(pool.target).toBe(90);
  });

  test('observe mode forwards a write whose census fails, and caches nothing', async () => {
    const { scaler, pool, cloud, metric } = await stage('azure', rig, { mode: 'observe', cacheTtl: '1m' });
    await scaler.read(GROUP);
    const calls = cloud.calls.length;
    await scaler.read(GROUP);
    expect(cloud.calls).toHaveLength(calls + 1);
    pool.lies.throttled = true;
    await scaler.write(GROUP, 80, 90);
    expect(pool.lost).toBe(10);
    expect(await metric(`writes_total{group="${GROUP}",outcome="would_refuse"}`)).toBe(1);
  });

  test('SIGTERM lets a write in flight finish', async () => {
    const { cloud, pool } = await startCloud(rig);
    const relay = await tamper(cloud.url);
    const { url, child, exited, metricsAddress } = await serve({ provider: 'azure', upstream: relay.url });
    const status = async (path: string) => (await fetch(`http://${metricsAddress}${path}`)).status;
    expect(await status('/readyz')).toBe(200);
    const { open, reached } = hold(relay, /^PUT/);
    const writing = rig.scaler(url).write(GROUP, 91, 90);
    await reached();
    child.kill('SIGTERM');
    await vi.waitFor(async () => expect(await status('/readyz')).toBe(503), PATIENTLY);
    expect(await status('/healthz')).toBe(200);
    open();
    await writing;
    expect(await exited).toEqual([0, null]);
    expect(pool.target).toBe(91);
  });
});

describe('telemetry', () => {
  test('a correction and a refusal each log one line of evidence, and no credential', async () => {
    const { url, pool, logs, metric, metricsAddress } = await stage('azure', rig);
    const scaler = rig.scaler(url, 'secret-token');
    pool.lies.reading = 0;
    await scaler.read(GROUP);
    expect(await metric(`writes_total{group="${GROUP}",outcome="refused"}`)).toBe(0);
    await expect(scaler.write(GROUP, 1, 0)).rejects.toThrow();
    const evidence = { reading: 0, listed: 90, members: 90, floor: 90 };
    expect(logs.filter(({ group }) => group === GROUP)).toMatchObject([
      { event: 'reading', outcome: 'corrected', reported: 0, served: 90, evidence },
      { event: 'disagreement', stage: 'wrong' },
      { event: 'write', outcome: 'refused', evidence },
    ]);
    const gauges = ['reported_capacity', 'served_capacity', 'floor'].map((name) =>
      metric(`group_${name}{group="${GROUP}"}`),
    );
    expect(await Promise.all(gauges)).toEqual([0, 90, 90]);
    const scrape = await (await fetch(`http://${metricsAddress}/metrics`)).text();
    expect(JSON.stringify(logs) + scrape).not.toContain('secret-token');

    const manual = readFileSync('docs/metrics.md', 'utf8');
    const names = [...scrape.matchAll(/^# TYPE capacity_guard_(\w+)/gm)].map(([, name]) => name);
    expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  });

  test('a group unseen for 24 h is forgotten, with its metrics', async () => {
    const { scaler, fleet, clock, guard, metricsAddress } = await stage('azure', rig);
    fleet.add('short-lived', 1);
    await scaler.read(GROUP);
    fleet.pools.delete('short-lived');
    clock.skip(24 * 60 * MINUTE);
    await scaler.read(GROUP);
    guard.sweep();
    const scrape = await (await fetch(`http://${metricsAddress}/metrics`)).text();
    expect([scrape.includes(GROUP), scrape.includes('short-lived')]).toEqual([true, false]);
  });
});
