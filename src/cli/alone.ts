/** A guard for one command, where none is running. It opens no port. */
import { Guard } from '../engine/guard.ts';
import type { Store } from '../engine/ports.ts';
import { SYSTEM_CLOCK } from '../lib/clock.ts';
import { createLog } from '../telemetry/log.ts';
import { connectProvider } from './providers.ts';
import { Runtime } from './runtime.ts';
import type { Settings } from './schema.ts';
import { type Cluster, wireCluster } from './wire-cluster.ts';

export interface Alone {
  readonly runtime: Runtime;
  readonly cluster: Cluster;
  /** It sets no protection of its own accord. */
  guardWith(store: Store): Guard;
}

export async function alone<T>(settings: Settings, work: (parts: Alone) => Promise<T>): Promise<T> {
  const log = createLog('silent');
  const adapter = await connectProvider(settings, log);
  const runtime = new Runtime(settings, adapter, log, SYSTEM_CLOCK);
  try {
    const cluster = await wireCluster(runtime);
    const guardWith = (store: Store): Guard => {
      const context = { policy: { ...settings, shield: false }, provider: adapter.provider, witness: cluster.witness };
      const guard = new Guard({ ...context, store, clock: SYSTEM_CLOCK, report: runtime.report.bind(runtime) });
      runtime.onStop(() => guard.stop());
      return guard;
    };
    return await work({ runtime, cluster, guardWith });
  } finally {
    await runtime.stop();
  }
}
