/** Starts the findings, if they are on. */
import type { Detector } from '../findings/detector.ts';
import { Findings } from '../findings/findings.ts';
import { pinnedByMountpoint } from '../findings/mountpoint.ts';
import { StartupTaints } from '../findings/startup-taint.ts';
import { UnfilledTargets } from '../findings/unfilled.ts';
import type { Guard } from '../engine/guard.ts';
import type { GroupStatus } from '../engine/status.ts';
import type { Attempt } from '../engine/ports.ts';
import type { Finding } from '../telemetry/finding.ts';
import type { Runtime } from './runtime.ts';
import type { Cluster } from './wire-cluster.ts';

/** Returns a way to list the open findings. */
export function wireFindings(runtime: Runtime, guard: Guard, cluster: Cluster): () => readonly Finding[] {
  const { settings, adapter, clock, log, registry } = runtime;
  if (!settings.findings && settings.repair.length === 0) return () => [];
  checkSettings(runtime, cluster);

  const leading = (): boolean => guard.leads();
  const { client, post } = cluster;
  const repair = adapter.trim;
  const trim =
    repair &&
    (({ id }: GroupStatus, slots: number): Promise<Attempt> =>
      repair({
        group: id,
        slots,
        write: (call) => guard.write(call, { sender: 'guard', group: id }),
        world: () => guard.world(id),
      }));
  const detectors: Detector[] = [new UnfilledTargets({ guard, clock, after: settings.unfilledAfter, leading, trim })];
  if (client && cluster.nodes) {
    detectors.push(
      pinnedByMountpoint(client, log),
      new StartupTaints(client, cluster.nodes, settings.startupTaint, clock, log),
    );
  } else {
    log.warn({ event: 'findings-limited' }, 'without a cluster, only unfilled-target can be found');
  }

  const mayRepair = guard.enforces();
  const findings = new Findings({ clock, log, registry, post, repairs: settings.repair, mayRepair });
  runtime.onStop(findings.run(detectors));
  return () => findings.list();
}

function checkSettings({ settings, adapter }: Runtime, { client }: Cluster): void {
  for (const name of settings.repair) {
    if (name === 'unfilled-target' && !adapter.trim) {
      throw new Error(`--repair ${name}: ${settings.provider} has no such repair; --findings still reports it`);
    }
    if (name !== 'unfilled-target' && !client) {
      throw new Error(`--repair ${name} needs a cluster: outside a pod, give --kubeconfig`);
    }
  }
  const odd = settings.startupTaint.find((key) => !/^[a-z\d.-]+\/[\w.-]+$/.test(key));
  if (odd !== undefined) {
    throw new Error(
      `--startup-taint ${JSON.stringify(odd)} must be a key of the form DRIVER/NAME, with no value or effect`,
    );
  }
}
