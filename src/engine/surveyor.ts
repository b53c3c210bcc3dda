/** Puts the policy's questions to the cloud, through the call budget. Nothing here rejects. */
import { waitAtMost } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import type { Census, InstanceId, Probe } from '../control/facts.ts';
import { type Effect, type Happening, WAITS } from '../control/protocol.ts';
import { needOf } from '../control/questions.ts';
import { membersOf } from '../control/records.ts';
import type { Budget } from './budget.ts';
import type { Group, Groups } from './groups.ts';
import type { Context } from './ports.ts';
import { type Cloud, Throttled } from './provider.ts';

/** A write's census is taken again if looking up the owners of Nodes has made it older than this. */
const CENSUS_STALE_MS = 2000;

export interface Means extends Context {
  readonly groups: Groups;
  readonly budget: Budget;
}

export async function takeCensus(
  means: Means,
  group: Group,
  { epoch, timeout, write }: Extract<Effect, { type: 'take-census' }>,
): Promise<Happening> {
  const forWrite = write !== undefined;
  const ask = means.budget.errand(() => (forWrite ? 'write' : needOf(group.state)), timeout);
  const deadline = means.clock.now() + timeout;
  const offered = forWrite ? undefined : group.offered;
  try {
    const cloud = cloudOf(means, group);
    // The first list of Nodes may take longer than the caller has, so half of the time is kept for the cloud.
    await waitAtMost(means.clock, timeout / 2, means.witness.ready());
    let census = offered ?? (await cloud.census(group.id, ask, forWrite));
    const takenAt = means.clock.now();
    if (forWrite || (!group.censusTaken && census.instances.length === 0)) {
      const ms = deadline - takenAt;
      // Unlike a write's census, these calls wait for the budget, since there may be hundreds.
      const paced = means.budget.errand(() => (forWrite ? 'confirm' : 'first-sight'), ms);
      const mustWait = await means.groups.nodeOwners.lookUp({ group: group.id, census, cloud, ask: paced, ms });
      if (forWrite && mustWait) throw new Error(mustWait);
      if (forWrite && means.clock.now() - takenAt > CENSUS_STALE_MS) census = await cloud.census(group.id, ask, true);
    }
    group.censusTaken = true;
    return { type: 'census-ended', epoch, census: { ...census, elsewhere: listedElsewhere(means, group, census) } };
  } catch (error) {
    return { type: 'census-ended', epoch, cause: causeOf(error) };
  }
}

/** The results lack the instances that throttling kept the guard from asking about. */
export async function probe(means: Means, group: Group, all: readonly InstanceId[]): Promise<Happening> {
  const { provider, budget, report } = means;
  const results = new Map<InstanceId, Probe>();
  const size = provider.probeBatch ?? 1;
  const batches = all.flatMap((_, index) => (index % size === 0 ? [all.slice(index, index + size)] : []));
  const ask = budget.errand(() => needOf(group.state), WAITS.census);
  let cause: string | undefined;
  const askAbout = async (ids: InstanceId[]): Promise<void> => {
    try {
      const probes = await cloudOf(means, group).probe?.(group.id, ids, ask);
      ids.forEach((id, index) => results.set(id, probes?.[index] ?? 'failed'));
    } catch (error) {
      cause = causeOf(error);
      if (!(error instanceof Throttled)) for (const id of ids) results.set(id, 'failed');
    }
  };
  await Promise.all(batches.map(askAbout));
  if (cause !== undefined) report({ type: 'probe-failed', group: group.name, cause });
  return { type: 'probes-ended', results };
}

function cloudOf({ provider }: Means, { via }: Group): Cloud {
  if (!via) throw new Error('no call has shown a way to the cloud yet');
  return provider.cloud(via);
}

function listedElsewhere({ groups }: Means, group: Group, { instances }: Census): InstanceId[] {
  const shown = new Set(instances.map(({ id }) => id));
  const members = membersOf(group.state.memory.records).map(({ id }) => id);
  return members.filter((id) => !shown.has(id) && groups.hasMoved(id, group));
}
