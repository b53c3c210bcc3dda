/** Takes censuses and probes, and folds them into the ledgers. */
import PQueue from 'p-queue';
import { weigh } from '../policy/floor.ts';
import { pendingDeletes } from '../policy/ledger.ts';
import type { Census, InstanceId, Probe } from '../policy/model.ts';
import { type Reconciled, reconcile } from '../policy/reconcile.ts';
import { isBlank } from '../policy/verdict.ts';
import { Backoff } from './backoff.ts';
import { causeOf } from '../lib/errors.ts';
import type { Group, Groups } from './groups.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Context } from './ports.ts';
import { Prober } from './prober.ts';
import type { Cloud } from './provider.ts';

export interface Survey extends Reconciled {
  readonly census: Census;
}

/** One group's calls in flight, which later askers join. */
interface Work {
  readonly backoff: Backoff;
  readonly prober: Prober;
  census?: Promise<boolean> | undefined;
  probes?: Promise<Survey | undefined> | undefined;
}

export class Surveyor {
  private readonly context: Context;
  private readonly groups: Groups;
  private readonly slots = new PQueue({ concurrency: LIMITS.censusesAtOnce });
  private readonly works = new WeakMap<Group, Work>();

  constructor(context: Context, groups: Groups) {
    this.context = context;
    this.groups = groups;
  }

  /** Takes a census now, and starts any probes that it calls for. The caller holds the group's lock. */
  async take(group: Group, cloud: Cloud, forWrite: boolean, ms: number = LIMITS.censusMs): Promise<Survey> {
    const work = this.workOf(group);
    let census: Census;
    try {
      census = await work.backoff.run(ms, async (signal) => {
        await this.context.witness.ready();
        return cloud.census(group.id, signal, forWrite, this.context.witness.nodes(group.id));
      });
      if (isBlank(group.ledger, census)) throw new Error('the cloud reports neither a size nor an instance');
    } catch (error) {
      this.context.report({ type: 'census-failed', group: group.name, cause: causeOf(error) });
      throw error;
    }
    work.prober.prune(census);
    const survey = this.fold(group, census, (id) => (cloud.probes ? work.prober.known(id) : 'unsupported'));
    if (cloud.probes && (survey.unprobed || pendingDeletes(survey.ledger).length > 0)) {
      // Probes run outside the lock, so that they delay no write that passes without them.
      work.probes ??= work.prober.round(cloud.probes).then((results) => {
        work.probes = undefined;
        return group.census && this.fold(group, group.census, (id) => results.get(id) ?? work.prober.known(id));
      });
    }
    return survey;
  }

  /** Queues a census for a read, or joins the one that is queued. Resolves to whether it succeeded. */
  request(group: Group, cloud: Cloud, reading: number | undefined): Promise<boolean> {
    const work = this.workOf(group);
    const attempt = async (): Promise<boolean> => {
      const succeeded = await this.take(group, cloud, false).then(
        () => true,
        () => false,
      );
      group.attempt = { at: this.context.clock.now(), reading, succeeded };
      work.census = undefined;
      return succeeded;
    };
    work.census ??= this.slots.add(() => group.lock.add(attempt), { priority: -(reading ?? 0) });
    return work.census;
  }

  /** The latest census as the probes in flight leave it. Undefined if none are, or a write came between. */
  async probed(group: Group): Promise<Survey | undefined> {
    return this.workOf(group).probes;
  }

  private fold(group: Group, census: Census, probes: (id: InstanceId) => Probe | undefined): Survey {
    const world = this.groups.world(group);
    const reconciled = reconcile(group.ledger, census, probes, world);
    this.groups.update(group, reconciled.ledger);
    group.census = census;
    group.overruled = census.reading !== reconciled.ledger.trusted;
    group.evidence = weigh(reconciled.ledger, census, world);
    return { ...reconciled, census };
  }

  private workOf(group: Group): Work {
    let work = this.works.get(group);
    if (!work) {
      work = { backoff: new Backoff(this.context.clock), prober: new Prober(this.context, group) };
      this.works.set(group, work);
    }
    return work;
  }
}
