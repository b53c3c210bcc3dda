/** Reaching a verdict on a write, and acting on it as the mode says. The caller holds the group's lock. */
import { explain } from '../policy/explain.ts';
import { giveUp, judge, judgeBlind, type Verdict, type Write } from '../policy/verdict.ts';
import { causeOf } from '../lib/errors.ts';
import type { Group } from './groups.ts';
import { LIMITS } from '../lib/limits.ts';
import { budget, type Pipeline } from './pipeline.ts';
import type { Call, Reply } from './provider.ts';
import type { Survey } from './surveyor.ts';
import { sleep, waitAtMost } from '../lib/clock.ts';

const FIRST_RECHECK_MS = 250;

/** Reaches a verdict, the same in every mode. Never throws. */
export async function decide(pipeline: Pipeline, group: Group, call: Call, write: Write): Promise<Verdict> {
  const { groups, surveyor, provider, policy, clock } = pipeline;
  const take = (): Promise<Survey> =>
    surveyor.take(group, provider.cloud(call), true, budget(pipeline, call, LIMITS.censusMs));
  // The ledger may have gained members since the survey, from a list that passed through.
  const judgeBy = ({ census, unprobed }: Survey): Verdict =>
    judge({ ledger: group.ledger, unprobed }, census, write, groups.world(group));
  try {
    let verdict = judgeBy(await take());
    const until = clock.now() + budget(pipeline, call, LIMITS.confirmWaitMs);
    for (let pause = FIRST_RECHECK_MS; verdict.outcome === 'waiting' && !call.gone(); pause *= 2) {
      let probed: Survey | undefined;
      const probing = surveyor.probed(group).then((survey) => (probed = survey));
      await waitAtMost(clock, until - clock.now(), probing);
      if (probed) verdict = judgeBy(probed);
      if (verdict.outcome !== 'waiting' || clock.now() >= until) break;
      await sleep(clock, Math.min(pause, until - clock.now()));
      verdict = judgeBy(await take());
    }
    return giveUp(verdict);
  } catch (error) {
    return judgeBlind(
      group.ledger,
      write,
      policy.onUnverifiable === 'allow-growth',
      causeOf(error),
      groups.world(group),
    );
  }
}

/** Reports a verdict. Returns the refusal, unless the write may go on. */
export function apply(pipeline: Pipeline, group: Group, call: Call, write: Write, reached: Verdict): Reply | undefined {
  const { groups, provider, clock, report } = pipeline;
  const late = call.gone() || clock.now() >= (call.deadline ?? Infinity);
  const permitted = reached.outcome === 'forwarded' || reached.outcome === 'clamped';
  const verdict: Verdict =
    late && permitted ? { outcome: 'unverifiable', cause: 'the caller stopped waiting' } : reached;
  const outcome = verdict.outcome === 'waiting' ? 'unverifiable' : verdict.outcome;
  const message = explain(group.name, write, verdict);
  const event = {
    type: 'write',
    group: group.name,
    evidence: 'evidence' in verdict ? verdict.evidence : undefined,
  } as const;

  if (outcome !== 'forwarded' && !late && !groups.enforces(group)) {
    // A deferral is routine in enforce mode, so in observe mode it must not count as a refusal either.
    const observed = outcome === 'deferred' || outcome === 'clamped' ? outcome : 'would_refuse';
    report({
      ...event,
      outcome: observed,
      message: `Observe mode, so the write was forwarded as it came. In enforce mode: ${message}`,
    });
    return undefined;
  }
  report({ ...event, outcome, message });
  if (outcome === 'forwarded' || outcome === 'clamped') return undefined;
  return provider.refusal({ kind: outcome === 'unverifiable' ? outcome : 'refused', message, group: group.id });
}
