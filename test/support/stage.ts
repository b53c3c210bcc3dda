/** A simulated cloud, a guard before it and an autoscaler's client, all on loopback sockets and closed with the test. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { loadSettings } from '../../src/cli/settings.ts';
import { start } from '../../src/cli/start.ts';
import type { GuardEvent } from '../../src/engine/ports.ts';
import { SYSTEM_CLOCK } from '../../src/lib/clock.ts';
import { type Delays, Fleet } from '../../src/simulator/fleet.ts';
import type { Rig } from '../../src/simulator/rig.ts';
import { createLog } from '../../src/telemetry/log.ts';

export const GROUP = 'gpu-pool';

export function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), 'guard-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Real timers, and a time of day that a test can move forward. */
export function skippingClock() {
  let skipped = 0;
  return { ...SYSTEM_CLOCK, now: () => SYSTEM_CLOCK.now() + skipped, skip: (ms: number) => void (skipped += ms) };
}

/** The value of one series in a scrape, such as `writes_total{group="a",outcome="refused"}`. */
export async function metricAt(address: string, series: string): Promise<number | undefined> {
  const lines = (await (await fetch(`http://${address}/metrics`)).text()).split('\n');
  const line = lines.find((each) => each.startsWith(`capacity_guard_${series} `));
  return line === undefined ? undefined : Number(line.split(' ').at(-1));
}

/** Starts a guard in this process. Settings go by their camel-case names; the cache is off unless they turn it on. */
export async function startGuard(settings: Record<string, unknown>, clock = skippingClock()) {
  const logs: Record<string, any>[] = [];
  const events: GuardEvent[] = [];
  const adminSocket = join(scratch(), 'admin.sock');
  const defaults = { listen: '127.0.0.1:0', metricsListen: '127.0.0.1:0', cacheTtl: '0', adminSocket };
  const running = await start(loadSettings({ ...defaults, ...settings }, {}), {
    clock,
    log: createLog('debug', { write: (line) => void logs.push(JSON.parse(line)) }),
    report: (event) => events.push(event),
  });
  onTestFinished(() => running.stop());
  const metric = (series: string) => metricAt(running.metricsAddress, series);
  return { ...running, url: `http://${running.address}`, adminSocket, clock, logs, events, metric };
}

/** Starts a simulated cloud with `gpu-pool` in it. */
export async function startCloud(
  rig: Rig,
  { instances = 90, weight = 1, delays = {} as Delays, clock = skippingClock() } = {},
) {
  const fleet = new Fleet(delays, clock.now);
  const pool = fleet.add(GROUP, instances, weight);
  const cloud = await rig.start(fleet);
  onTestFinished(() => cloud.close());
  Object.assign(process.env, cloud.env);
  return { clock, fleet, pool, cloud, direct: rig.scaler(cloud.url) };
}

export async function stage(
  provider: string,
  rig: Rig,
  settings: Record<string, unknown> = {},
  world: Parameters<typeof startCloud>[1] = {},
) {
  const simulated = await startCloud(rig, world);
  const running = await startGuard({ provider, ...simulated.cloud.settings, ...settings }, simulated.clock);
  return { ...simulated, ...running, scaler: rig.scaler(running.url) };
}
