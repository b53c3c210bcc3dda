/** The soak's guard, in a process of its own so that its heap holds nothing of the simulation. Its time can jump. */
import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { loadSettings } from '../../src/cli/settings.ts';
import { start } from '../../src/cli/start.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { ENV } from './guard-settings.ts';

/** Its first argument tells the running bundle to call `hostGuard`. */
export const SOAK_GUARD = '--soak-guard';

export async function startSoakGuard(settings: Record<string, string>) {
  const child = fork(process.argv[1]!, [SOAK_GUARD], { execArgv: ['--expose-gc'], env: { ...process.env, ...ENV } });
  const ask = async (message: object) => (child.send(message), (await once(child, 'message'))[0]);
  const { address, metricsAddress } = await ask({ settings });
  return {
    url: `http://${address}`,
    scrape: async () => (await fetch(`http://${metricsAddress}/metrics`)).text(),
    /** Runs the sweep of each minute, and then moves the guard's clocks forward. */
    skip: (ms: number) => ask({ skip: ms }),
    /** What is left after a garbage collection. */
    heapBytes: async (): Promise<number> => (await ask({})).bytes,
    stop: () => (child.disconnect(), once(child, 'exit')),
  };
}

export async function hostGuard(): Promise<void> {
  process.once('disconnect', () => process.exit());
  let skipped = 0;
  const [now, date] = [performance.now.bind(performance), Date.now];
  performance.now = () => now() + skipped;
  Date.now = () => date() + skipped;
  const [{ settings }] = await once(process, 'message');
  const running = await start(loadSettings(settings, {}), { log: createLog('silent') });
  process.send!({ address: running.address, metricsAddress: running.metricsAddress });
  for await (const [{ skip }] of on(process, 'message')) {
    if (skip) running.guard.sweep();
    else for (const _ of [1, 2]) globalThis.gc!();
    skipped += skip ?? 0;
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    process.send!({ bytes: heapUsed + arrayBuffers });
  }
}
