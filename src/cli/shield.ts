/** `unshield` and `shield`. They ask the running guard, or else work from the saved state, since protection outlives it. */
import { print } from '../admin/layout.ts';
import type { Override } from '../admin/overrides.ts';
import { type Consent, shield, unshield } from '../admin/shield.ts';
import { type Signature, signatureIn } from '../admin/signature.ts';
import { ask, NoGuard } from '../admin/socket.ts';
import { modeName } from '../control/mode.ts';
import { someOf } from '../engine/words.ts';
import { causeOf } from '../lib/errors.ts';
import { recordEvents } from '../telemetry/recorder.ts';
import { alone } from './alone.ts';
import type { Settings } from './schema.ts';
import { type Flags, loadSettings } from './settings.ts';

interface Order extends Consent {
  readonly command: 'shield' | 'unshield';
  /** Undefined for `--all`. */
  readonly group: string | undefined;
  readonly signature: Signature;
}

export async function switchShield(
  command: Order['command'],
  group: string | undefined,
  flags: Flags,
): Promise<Override> {
  if ((group === undefined) !== (flags.all === true)) throw new Error(`${command} needs either a group or --all`);
  const settings = loadSettings(flags, process.env);
  const order = {
    command,
    group,
    yes: flags.yes === true,
    terminate: flags.terminate === true,
    signature: signatureIn(flags),
  };
  try {
    return await throughGuard(order, settings.adminSocket);
  } catch (error) {
    if (!(error instanceof NoGuard)) throw error;
    if (settings.stateDir ?? settings.stateConfigmap) return fromSavedState(order, settings);
    const ways = "Run this in the guard's container, or set --state-dir or --state-configmap";
    throw new Error(`${error.message}. ${ways}: only the saved state tells which protection is the guard's.`, {
      cause: error,
    });
  }
}

async function throughGuard(
  { command, group, yes, terminate, signature }: Order,
  socket: string | undefined,
): Promise<Override> {
  const run = (name: string): Promise<Override> =>
    ask(socket, command, { group: name, yes: `${yes}`, terminate: `${terminate}`, ...signature });
  if (group !== undefined) return run(group);
  const { groups, standby } = await ask(socket, 'status', {});
  if (standby || groups.length === 0) {
    throw new Error(
      "no autoscaler is reading groups through this guard. Nothing was changed. Run this in the leader's pod, or with no guard running.",
    );
  }
  return forEachGroup(groups, run);
}

function fromSavedState({ command, group, signature, ...consent }: Order, settings: Settings): Promise<Override> {
  return alone({ ...settings, provider: settings.provider ?? 'aws' }, async ({ runtime, cluster, guardWith }) => {
    const { adapter, journal, clock } = runtime;
    if (!adapter.ownCall) throw new Error('only AWS has a shield');
    const record = recordEvents(journal, clock, modeName(settings));
    runtime.subscribe((event) => event.type === 'operator' && record(event));
    runtime.sign(command, signature);
    const guard = guardWith(cluster.store);
    await guard.wake(adapter.ownCall());

    const run = async (id: string): Promise<Override> => {
      const done = command === 'shield' ? shield(guard, id) : await unshield(guard, id, consent);
      if (done.unconfirmed || (await cluster.store.flush())) return done;
      throw new Error(
        `${done.lines.at(-1)} But the state could not be saved, so a guard that starts with it will not know.`,
      );
    };
    const named = group === undefined ? undefined : guard.find(group.trim());
    if (named) return run(named.id);
    if (group === undefined && guard.status().length > 0) return forEachGroup(guard.status(), run);
    const trouble = cluster.obstacles().find((line) => line.startsWith('state'));
    const wanted = group === undefined ? '' : ` named ${JSON.stringify(group)}`;
    throw new Error(trouble ?? `the saved state knows no group${wanted}`);
  });
}

/** Prints each group's result as it comes. A group that fails does not stop the others, but fails the command. */
async function forEachGroup(
  groups: readonly { readonly id: string; readonly name: string }[],
  run: (id: string) => Promise<Override>,
): Promise<Override> {
  const failed: string[] = [];
  let unconfirmed = false;
  for (const { id, name } of groups) {
    try {
      const done = await run(id);
      print(done.lines);
      unconfirmed ||= done.unconfirmed;
    } catch (error) {
      print([`${name}: ${causeOf(error)}`]);
      failed.push(name);
    }
  }
  if (failed.length > 0) {
    throw new Error(`this did not work for ${failed.length} of ${groups.length} groups: ${someOf(failed)}`);
  }
  return { lines: unconfirmed ? [] : ['That covers every group that the guard knows.'], unconfirmed };
}
