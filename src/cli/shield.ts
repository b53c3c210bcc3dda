/** `unshield` and `shield`: they ask the running guard, or work from the saved state, since protection outlives it. */
import type { Override } from '../admin/overrides.ts';
import { type Consent, shield, unshield } from '../admin/shield.ts';
import { ask, NoGuard } from '../admin/socket.ts';
import { modeName } from '../control/mode.ts';
import { recordEvents } from '../telemetry/recorder.ts';
import { alone } from './alone.ts';
import type { Settings } from './schema.ts';
import { type Flags, loadSettings } from './settings.ts';

export async function switchShield(command: 'shield' | 'unshield', group: string, flags: Flags): Promise<Override> {
  const settings = loadSettings(flags, process.env);
  const consent = { yes: flags.yes === true, terminate: flags.terminate === true };
  try {
    return await ask(settings.adminSocket, command, {
      group,
      yes: `${consent.yes}`,
      terminate: `${consent.terminate}`,
    });
  } catch (error) {
    if (!(error instanceof NoGuard)) throw error;
    if (settings.stateDir ?? settings.stateConfigmap) return fromSaved(command, group, consent, settings);
    const ways = "Run this in the guard's container, or set --state-dir or --state-configmap";
    throw new Error(`${error.message}. ${ways}: only the saved state tells which protection is the guard's.`, {
      cause: error,
    });
  }
}

function fromSaved(
  command: 'shield' | 'unshield',
  group: string,
  consent: Consent,
  settings: Settings,
): Promise<Override> {
  return alone({ ...settings, provider: settings.provider ?? 'aws' }, async ({ runtime, cluster, guardWith }) => {
    const { adapter, journal, clock } = runtime;
    if (!adapter.ownCall) throw new Error('only AWS has a shield');
    const record = recordEvents(journal, clock, modeName(settings));
    runtime.subscribe((event) => event.type === 'operator' && record(event));
    const guard = guardWith(cluster.store);
    await guard.wake(adapter.ownCall());
    const { id } = guard.find(group.trim()) ?? {};
    if (id === undefined) {
      const trouble = cluster.obstacles().find((line) => line.startsWith('state'));
      throw new Error(trouble ?? `the saved state knows no group named ${JSON.stringify(group)}`);
    }
    const done = command === 'shield' ? shield(guard, id) : await unshield(guard, id, consent);
    if (done.unconfirmed || (await cluster.store.flush())) return done;
    throw new Error(
      `${done.lines.at(-1)} But the state could not be saved, so a guard that starts with it will not know.`,
    );
  });
}
