/** `report`: asks the running guard, or reads the saved state when there is none. */
import { ask, NoGuard } from '../admin/socket.ts';
import { KubeClient } from '../kubernetes/client.ts';
import { loadConfig } from '../kubernetes/config.ts';
import { causeOf } from '../lib/errors.ts';
import { decode } from '../state/format.ts';
import { type Timeline, timelineOf } from '../telemetry/report.ts';
import type { Settings } from './schema.ts';
import { type Flags, loadSettings } from './settings.ts';
import { parseSince } from './values.ts';
import { backendOf } from './wire-cluster.ts';

const API_TIMEOUT_MS = 30_000;

export async function report(group: string | undefined, flags: Flags): Promise<Timeline> {
  const settings = loadSettings(flags, process.env);
  const since = String(flags.since);
  const sinceMs = parseSince(since);
  // A state that the command line names need not be that of the guard which runs here.
  if (flags.stateDir ?? flags.stateConfigmap) return fromSaved(settings, sinceMs, group);
  try {
    return await ask(settings.adminSocket, 'report', { group, since });
  } catch (error) {
    if (!(error instanceof NoGuard)) throw error;
    if (settings.stateDir ?? settings.stateConfigmap) return fromSaved(settings, sinceMs, group);
    throw new Error(`${error.message}. Run this in the guard's container, or set --state-dir or --state-configmap.`, {
      cause: error,
    });
  }
}

/** Only reads: a damaged state is left where it is. */
async function fromSaved(settings: Settings, sinceMs: number, group: string | undefined): Promise<Timeline> {
  const config = settings.stateConfigmap === undefined ? undefined : loadConfig(settings.kubeconfig);
  const client = config && new KubeClient(config, { timeoutMs: API_TIMEOUT_MS });
  try {
    const backend = backendOf(settings, client);
    const data = await backend?.read().catch((error: unknown) => {
      throw new Error(`cannot read ${backend.name}: ${causeOf(error)}`);
    });
    if (!data) throw new Error(`no state is saved in ${backend?.name}`);
    const decoded = decode(data);
    if (decoded.kind !== 'readable') throw new Error(`cannot open the state in ${backend?.name}: ${decoded.cause}`);
    return timelineOf({ entries: decoded.journal ?? [], now: Date.now(), groups: [], gaps: [] }, sinceMs, group);
  } finally {
    await client?.close();
  }
}
