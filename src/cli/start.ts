/** Wires a guard together from its settings, and starts it. */
import { Registry } from 'prom-client';
import manifest from '../../package.json' with { type: 'json' };
import { causeOf, naming } from '../lib/errors.ts';
import { Guard } from '../engine/guard.ts';
import type { Log, Report } from '../engine/ports.ts';
import { type Clock, SYSTEM_CLOCK } from '../lib/clock.ts';
import { modeName } from '../policy/mode.ts';
import { createLog, logEvents } from '../telemetry/log.ts';
import { countEvents, registerGauges } from '../telemetry/metrics.ts';
import { listenMetrics } from '../telemetry/server.ts';
import { connectProvider, providerOf } from './providers.ts';
import type { Runtime } from './runtime.ts';
import type { Settings } from './schema.ts';
import { wireAdmin } from './wire-admin.ts';
import { wireCluster } from './wire-cluster.ts';
import { wireFindings } from './wire-findings.ts';
import { wireProxy } from './wire-proxy.ts';

export const VERSION: string = manifest.version;
const FORGET_CHECK_MS = 60_000;

export interface Running {
  readonly guard: Guard;
  /** Both as `host:port`. */
  readonly address: string;
  readonly metricsAddress: string;
  /** Lets calls in flight finish, then saves state and closes everything. */
  stop(): Promise<void>;
}

export interface Overrides {
  readonly log?: Log;
  readonly clock?: Clock;
  readonly report?: Report;
}

export async function start(settings: Settings, overrides: Overrides = {}): Promise<Running> {
  const { log = createLog(settings.logLevel), clock = SYSTEM_CLOCK } = overrides;
  const steps: (() => void | Promise<void>)[] = [];
  let ready = false;
  let stopping: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    ready = false;
    return (stopping ??= runAll(steps.toReversed(), log));
  };

  try {
    const adapter = await connectProvider(settings, log, clock);
    steps.push(() => adapter.provider.close());
    const registry = new Registry();
    const listeners = [countEvents(registry), logEvents(log), ...(overrides.report ? [overrides.report] : [])];
    const runtime: Runtime = {
      settings,
      adapter,
      log,
      clock,
      registry,
      subscribe: (listener) => listeners.push(listener),
      onStop: (step) => steps.push(step),
    };

    const cluster = await wireCluster(runtime);
    const { witness, store } = cluster;
    const report = broadcast(listeners, log);
    const guard = new Guard({ policy: settings, provider: adapter.provider, witness, store, clock, report });
    const sweep = setInterval(() => guard.forgetUnseen(), FORGET_CHECK_MS);
    steps.push(
      () => clearInterval(sweep),
      () => guard.stop(),
    );
    const info = { provider: providerOf(settings), mode: modeName(settings), version: VERSION };
    registerGauges(registry, info, () => guard.status());

    const findings = await wireFindings(runtime, guard, cluster);
    const { page } = await wireAdmin(runtime, guard, { info, findings, checkCluster: () => cluster.check() });
    const metrics = await naming('--metrics-listen', () =>
      listenMetrics(settings.metricsListen, { registry, page, ready: () => ready }),
    );
    steps.push(() => metrics.close());
    const { address } = await wireProxy(runtime, guard);

    ready = true;
    log.info(
      { event: 'started', ...info, listen: address, metrics: metrics.address, upstream: adapter.upstream?.origin },
      'listening',
    );
    return { guard, address, metricsAddress: metrics.address, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

function broadcast(listeners: readonly Report[], log: Log): Report {
  return (event) => {
    for (const listener of listeners) {
      try {
        listener(event);
      } catch (error) {
        log.error({ event: 'report-failed' }, causeOf(error));
      }
    }
  };
}

async function runAll(steps: readonly (() => void | Promise<void>)[], log: Log): Promise<void> {
  for (const step of steps) {
    try {
      await step();
    } catch (error) {
      log.error({ event: 'stop-failed' }, causeOf(error));
    }
  }
}
