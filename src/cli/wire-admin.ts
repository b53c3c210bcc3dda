/** Opens the admin socket. */
import { runChecks } from '../admin/check.ts';
import { accept, pause } from '../admin/overrides.ts';
import { shield, unshield } from '../admin/shield.ts';
import { defaultSocket, type Handlers, listenAdmin, type Params } from '../admin/socket.ts';
import type { CommandDeps } from '../freeze/commands.ts';
import { causeOf } from '../lib/errors.ts';
import { subjectOf, timelineOf } from '../telemetry/report.ts';
import { groupNamed, type Sources, standbyNotice, statusOf } from '../telemetry/status.ts';
import { runFreeze } from './freeze.ts';
import type { Runtime } from './runtime.ts';
import { parseDuration, parseSince } from './values.ts';
import type { Cluster } from './wire-cluster.ts';

export async function wireAdmin(
  runtime: Runtime,
  sources: Sources,
  cluster: Cluster,
  freezing: CommandDeps,
): Promise<void> {
  const { settings, adapter, log } = runtime;
  const runsWith = (asked: Params): boolean =>
    Object.entries(settings).every(([key, value]) => !(key in asked) || asked[key] === JSON.stringify(value));

  const checkCluster = (): ReturnType<Cluster['check']> => cluster.check();
  const shielded = (group: string): string => {
    if (!adapter.provider.protect) throw new Error('only AWS has a shield');
    // Its memory is old, and the leader would protect the instances again.
    const standby = standbyNotice(sources.history, sources.clock.now());
    if (standby)
      throw new Error(`${standby} Nothing was changed. Run this in the leader's pod, or with no guard running.`);
    return groupNamed(sources, group).id;
  };
  const handlers: Handlers = {
    status: ({ group }) => statusOf(sources, group),
    async report({ group, since = '' }) {
      await cluster.reload();
      return timelineOf(subjectOf(sources), parseSince(since), group);
    },
    async unshield({ group = '', yes, terminate }) {
      return unshield(sources.guard, shielded(group), { yes: yes === 'true', terminate: terminate === 'true' });
    },
    shield: ({ group = '' }) => shield(sources.guard, shielded(group)),
    accept: ({ group = '', yes }) => accept(sources, group, yes === 'true'),
    pause({ group = '', time = '', yes }) {
      const ms = parseDuration(time.trim());
      if (ms === undefined) throw new Error('--for must be 0, or a time up to 24h with its unit, such as 15m');
      return pause(sources, group, ms, yes === 'true');
    },
    freeze: (params) => runFreeze('freeze', params, freezing),
    unfreeze: (params) => runFreeze('unfreeze', params, freezing),
    check: (asked) =>
      runsWith(asked) ? runChecks({ adapter, checkCluster, settings, guard: sources.guard, running: sources }) : null,
  };
  const signing =
    (action: 'accept' | 'pause' | 'unshield' | 'shield'): Handlers['pause'] =>
    async (params) => {
      const end = runtime.sign(action, params);
      try {
        return await handlers[action](params);
      } finally {
        end();
      }
    };
  const overrides = {
    accept: signing('accept'),
    pause: signing('pause'),
    unshield: signing('unshield'),
    shield: signing('shield'),
  };
  try {
    runtime.onStop(await listenAdmin(settings.adminSocket ?? defaultSocket(), { ...handlers, ...overrides }));
  } catch (error) {
    const message = `status and the other commands cannot reach this guard: ${causeOf(error)}`;
    log.warn({ event: 'admin-socket-failed' }, `${message}. Set CAPACITY_GUARD_ADMIN_SOCKET to a free, writable path.`);
  }
}
