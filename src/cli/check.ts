/** `check`: asks the running guard, or tries the settings by itself when no guard runs with them. */
import { Registry } from 'prom-client';
import { runChecks } from '../admin/check.ts';
import { ask, NoGuard, type Params } from '../admin/socket.ts';
import { causeOf } from '../lib/errors.ts';
import type { Check } from '../engine/ports.ts';
import { SYSTEM_CLOCK } from '../lib/clock.ts';
import { createLog } from '../telemetry/log.ts';
import { connectProvider } from './providers.ts';
import type { Runtime } from './runtime.ts';
import type { Settings } from './schema.ts';
import { loadSettings } from './settings.ts';
import { wireCluster } from './wire-cluster.ts';

type Flags = Readonly<Record<string, unknown>>;

export async function check(flags: Flags): Promise<Check[]> {
  try {
    const settings = loadSettings(flags, process.env);
    const answer = await askGuard(settings, flags);
    if (typeof answer !== 'string') return answer;
    if (settings.provider) return await checkAlone(settings, answer);
    const fix = "Run check in the guard's container and as its user, or give it serve's settings, --provider included.";
    return [{ item: 'settings', result: 'fail', detail: `${answer}, and no provider is set`, fix }];
  } catch (error) {
    const fix = 'Correct this and run check again; "capacity-guard serve --help" lists the settings.';
    const detail = error instanceof Error ? error.message.replaceAll('\n', '; ') : causeOf(error);
    return [{ item: 'settings', result: 'fail', detail, fix }];
  }
}

/** The running guard's lines, or why there are none. */
async function askGuard(settings: Settings, flags: Flags): Promise<Check[] | string> {
  try {
    const checks = await ask(settings.adminSocket, 'check', givenIn(flags));
    return checks ?? 'the running guard has other settings than these';
  } catch (error) {
    if (error instanceof NoGuard) return error.message;
    const fix = "Run check as the guard's user, and look in the guard's log.";
    return [{ item: 'traffic', result: 'fail', detail: causeOf(error), fix }];
  }
}

/** The settings that the command line names, directly or through `--config`, each as JSON. */
function givenIn(flags: Flags): Params {
  const encode = (from: Flags): [string, string][] =>
    Object.entries(loadSettings(from, {})).map(([key, value]) => [key, JSON.stringify(value)]);
  const defaults = new Map(encode({}));
  const given = encode(flags).filter(([key, value]) => key in flags || value !== defaults.get(key));
  return Object.fromEntries(given.filter(([key]) => key !== 'adminSocket'));
}

/** Opens no port, and takes no traffic, so it saves no state. */
async function checkAlone(settings: Settings, why: string): Promise<Check[]> {
  const log = createLog('silent');
  const adapter = await connectProvider(settings, log);
  const steps: Parameters<Runtime['onStop']>[0][] = [(): Promise<void> => adapter.provider.close()];
  try {
    const cluster = await wireCluster({
      settings,
      adapter,
      log,
      clock: SYSTEM_CLOCK,
      registry: new Registry(),
      subscribe: () => {},
      onStop: (step) => steps.push(step),
    });
    const checkCluster = (): Promise<Check[]> => cluster.check();
    return await runChecks({ adapter, checkCluster, settings, running: why });
  } finally {
    for (const step of steps.toReversed()) await step();
  }
}
