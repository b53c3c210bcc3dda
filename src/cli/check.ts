/** `check`: asks the running guard, or tries the settings by itself when no guard runs with them. */
import { runChecks } from '../admin/check.ts';
import { ask, NoGuard, type Params } from '../admin/socket.ts';
import { causeOf } from '../lib/errors.ts';
import { type Check, NO_STORE } from '../engine/ports.ts';
import { alone } from './alone.ts';
import { withDefaultState } from './default-state.ts';
import type { Settings } from './schema.ts';
import { type Flags, loadSettings } from './settings.ts';

export async function check(flags: Flags): Promise<Check[]> {
  try {
    const settings = loadSettings(flags, process.env);
    const answer = await askGuard(settings, flags);
    if (typeof answer !== 'string') return answer;
    if (settings.provider) return await checkAlone(await withDefaultState(settings, async () => true), answer);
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
function checkAlone(settings: Settings, why: string): Promise<Check[]> {
  return alone(settings, ({ runtime: { adapter }, cluster, guardWith }) =>
    runChecks({ adapter, checkCluster: () => cluster.check(), settings, guard: guardWith(NO_STORE), running: why }),
  );
}
