/** The write path: forward a target only if it is at least the floor, from a census taken for this write. */
import { recordDelete, recordResize } from '../policy/ledger.ts';
import type { GroupId } from '../policy/model.ts';
import { targetOf, type Verdict, type Write } from '../policy/verdict.ts';
import { apply, decide } from './decide.ts';
import type { Group } from './groups.ts';
import { watchForLateLaunches } from './late-launches.ts';
import { LIMITS } from '../lib/limits.ts';
import { budget, type Pipeline } from './pipeline.ts';
import type { Call, DeleteIntent, Outcome, Reply, ResizeIntent } from './provider.ts';
import { waitAtMost, within } from '../lib/clock.ts';

/** What one call does to one of the groups that it resizes. */
type Part = Omit<ResizeIntent, 'kind' | 'group'> & { readonly group: Group };
type Step = () => Promise<Reply>;

export function resize(pipeline: Pipeline, call: Call, resizes: readonly Omit<ResizeIntent, 'kind'>[]): Promise<Reply> {
  pipeline.lastCall ??= call;
  // Locks are taken in one order, so that two calls cannot wait on each other.
  const parts = resizes
    .toSorted((a, b) => (a.group < b.group ? -1 : 1))
    .map((each) => ({ ...each, group: pipeline.groups.see(each.group) }));
  return parts.reduceRight<Step>(
    (inner, { group, size }) =>
      () =>
        locked(pipeline, group, call, size, inner),
    () => resizeLocked(pipeline, call, parts),
  )();
}

async function resizeLocked(pipeline: Pipeline, call: Call, parts: readonly Part[]): Promise<Reply> {
  const { groups, provider } = pipeline;
  const judged = await Promise.all(
    parts.map(async (part) => {
      const verdict = await decide(pipeline, part.group, call, part.size);
      return { ...part, verdict, reading: part.group.census?.reading, enforced: groups.enforces(part.group) };
    }),
  );
  // Objections come first, so that no group reports as forwarded a call that another then refuses.
  const passes = ({ verdict }: { verdict: Verdict }): number => Number(verdict.outcome === 'forwarded');
  let outgoing = call;
  for (const { group, size, clamp, verdict, enforced } of judged.toSorted((a, b) => passes(a) - passes(b))) {
    const refusal = apply(pipeline, group, call, size, verdict);
    if (refusal) return refusal;
    if (verdict.outcome !== 'clamped' || !enforced) continue;
    if (!clamp) throw new Error('this decrease cannot be cut to its safe part');
    outgoing = clamp(verdict.by);
  }
  return forward(
    pipeline,
    parts.map(({ group }) => group),
    outgoing,
    (outcome) => {
      for (const { group, size, verdict, reading, enforced } of judged) {
        // In observe mode a cap may go out unjudged, and it says nothing of the target below it.
        if ('atMost' in size && verdict.outcome === 'unverifiable') continue;
        const asked =
          verdict.outcome === 'forwarded' || (verdict.outcome === 'clamped' && enforced)
            ? verdict.target
            : targetOf(size, reading);
        if (asked === undefined) continue;
        const sent = { target: Math.max(0, asked), reading, certain: outcome !== 'unknown' };
        groups.update(group, recordResize(group.ledger, sent, groups.world(group)));
        void watchForLateLaunches(pipeline, group, provider.cloud(call));
      }
    },
  );
}

export async function remove(pipeline: Pipeline, call: Call, intent: DeleteIntent): Promise<Reply> {
  const { groups, surveyor, provider, relay, report } = pipeline;
  const id = intent.group ?? (await findOwner(pipeline, call, intent));
  if (id === undefined) {
    report({ type: 'write', group: '', outcome: 'forwarded', message: 'capacity-guard forwarded a named delete' });
    return relay.write(call);
  }
  const group = groups.see(id);
  const write = { without: intent.ids };
  return locked(pipeline, group, call, write, async () => {
    let verdict: Verdict = { outcome: 'forwarded', target: group.ledger.trusted ?? 0 };
    if (intent.relative) {
      verdict = await decide(pipeline, group, call, write);
    } else if (intent.ids.some((each) => !group.ledger.members.has(each) && !group.ledger.deletes.has(each))) {
      // Only a member has a weight to take off the floor. The delete passes whatever comes of this census.
      await surveyor
        .take(group, provider.cloud(call), false, budget(pipeline, call, LIMITS.readWaitMs))
        .catch(() => {});
    }
    return (
      apply(pipeline, group, call, write, verdict) ??
      forward(pipeline, [group], call, (outcome) =>
        groups.update(group, recordDelete(group.ledger, intent, outcome === 'accepted', groups.world(group))),
      )
    );
  });
}

async function findOwner(pipeline: Pipeline, call: Call, { ids: [id] }: DeleteIntent): Promise<GroupId | undefined> {
  if (id === undefined) return undefined;
  const cloud = pipeline.provider.cloud(call);
  return (
    pipeline.groups.ownerOf(id) ??
    within(pipeline.clock, LIMITS.readWaitMs, async (signal) => cloud.owner?.(id, signal)).catch(() => undefined)
  );
}

/** Runs `work` under the group's lock. Without the lock in time the write is unverifiable, which observe mode forwards. */
async function locked(pipeline: Pipeline, group: Group, call: Call, write: Write, work: Step): Promise<Reply> {
  let release: (() => void) | undefined;
  const released = new Promise<void>((resolve) => (release = resolve));
  let held = false;
  try {
    if (group.lock.size < LIMITS.queuedWrites) {
      const turn = new Promise(
        (resolve) =>
          void group.lock.add(() => {
            held = true;
            resolve(undefined);
            return released;
          }),
      );
      await waitAtMost(pipeline.clock, budget(pipeline, call, LIMITS.lockWaitMs), turn);
    }
    const busy: Verdict = { outcome: 'unverifiable', cause: 'earlier calls about this group have not finished' };
    return (!held && pipeline.groups.enforces(group) && apply(pipeline, group, call, write, busy)) || (await work());
  } finally {
    release?.();
  }
}

/** Sends a write once, and has it recorded unless the cloud surely did not act. */
async function forward(
  pipeline: Pipeline,
  touched: readonly Group[],
  call: Call,
  record: (outcome: Outcome) => void,
): Promise<Reply> {
  const { groups, relay, provider } = pipeline;
  for (const group of touched) {
    group.written = Infinity;
    group.census = group.attempt = undefined;
  }
  let outcome: Outcome = 'unknown';
  try {
    const reply = await relay.write(call);
    outcome = provider.outcome(reply, call);
    return reply;
  } finally {
    for (const group of touched) group.written = groups.tick();
    if (outcome !== 'rejected' && outcome !== 'throttled') record(outcome);
  }
}
