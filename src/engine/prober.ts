/** Asks the cloud about one group's doubtful members by id, and remembers the answers for a while. */
import { missingMembers, pendingDeletes } from '../policy/ledger.ts';
import type { Census, InstanceId, Probe } from '../policy/model.ts';
import { Backoff } from './backoff.ts';
import { causeOf } from '../lib/errors.ts';
import type { Group } from './groups.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Context } from './ports.ts';
import type { Cloud } from './provider.ts';

export class Prober {
  private readonly context: Context;
  private readonly group: Group;
  private readonly backoff: Backoff;
  private readonly standing = new Map<InstanceId, { readonly probe: Probe; readonly at: number }>();

  constructor(context: Context, group: Group) {
    this.context = context;
    this.group = group;
    this.backoff = new Backoff(context.clock);
  }

  known(id: InstanceId): Probe | undefined {
    return this.standing.get(id)?.probe;
  }

  /** Drops the results that are too old, or that this census or a named delete has overtaken. */
  prune(census: Census): void {
    if (this.standing.size === 0) return;
    const now = this.context.clock.now();
    for (const { id } of census.instances) this.standing.delete(id);
    for (const id of pendingDeletes(this.group.ledger)) this.standing.delete(id);
    for (const [id, { at }] of this.standing) if (now - at >= LIMITS.probeStandsMs) this.standing.delete(id);
  }

  /**
   * Probes every pending delete, and every missing member until one is present or a probe fails.
   * A sample would not do: three dead instances can stand beside twenty live ones.
   */
  async round({ batch, ask }: NonNullable<Cloud['probes']>): Promise<Map<InstanceId, Probe>> {
    const { ledger, id: groupId, name } = this.group;
    const pending = new Set(pendingDeletes(ledger));
    const missing = missingMembers(ledger).filter((id) => !pending.has(id));
    const contradicted = missing.some((id) => this.known(id) === 'present');
    const queue = [...pending, ...(contradicted ? [] : missing.filter((id) => !this.known(id)))];
    const results = new Map<InstanceId, Probe>();
    let failure: string | undefined;

    const work = async (): Promise<void> => {
      for (let ids = queue.splice(0, batch); ids.length > 0; ids = queue.splice(0, batch)) {
        const asked = ids;
        const probes = await this.backoff
          .run(LIMITS.probeMs, (signal) => ask(groupId, asked, signal))
          .catch((error: unknown): Probe[] => {
            failure = causeOf(error);
            return [];
          });
        for (const [index, id] of ids.entries()) {
          const probe = probes[index] ?? 'failed';
          results.set(id, probe);
          if (probe === 'failed' || (probe === 'present' && !pending.has(id))) queue.length = 0;
        }
      }
    };
    await Promise.all(Array.from({ length: LIMITS.probesAtOnce }, work));

    if (failure !== undefined) this.context.report({ type: 'probe-failed', group: name, cause: failure });
    // Stamped at the end, so that the first results of a long round still stand beside the last.
    const at = this.context.clock.now();
    for (const [id, probe] of results) if (probe !== 'failed') this.standing.set(id, { probe, at });
    return results;
  }
}
