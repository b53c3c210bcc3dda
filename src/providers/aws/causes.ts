/** Why AWS says that it ended an instance, or could not. */
import type { Activity } from '@aws-sdk/client-auto-scaling';
import { causeOf } from '../../lib/errors.ts';
import type { Account, InstanceId, LossCause } from '../../control/facts.ts';
import { causeInAwsWords, does, subjectOf, tookEffect } from './activities.ts';

/** The first that matches counts: a rebalance ends with the very clauses that a resize does. */
const PHRASES: readonly (readonly [RegExp, LossCause])[] = [
  [/Spot Instance interruption|rebalance recommendation|Capacity Block/, 'evicted'],
  [/to balance instances|aid in balancing|an instance refresh|maximum instance lifetime|health.check/, 'replaced'],
  [/changing the desired capacity|shrinking the capacity|between desired and actual capacity/, 'outside-resize'],
  // Someone named it. A replacement follows, but the cloud did not choose that.
  [/out of service in response to a user request/, 'unknown'],
];

export function endsIn(activities: readonly Activity[]): Map<InstanceId, Account['said']> {
  const ends = new Map<InstanceId, Account['said']>();
  for (const activity of activities.filter((each) => does('Terminating', each) && tookEffect(each)).toReversed()) {
    const { Cause: text = '', StartTime } = activity;
    const cause = PHRASES.find(([phrase]) => phrase.test(causeInAwsWords(activity)))?.[1];
    ends.set(subjectOf(activity) ?? '', { at: Number(StartTime), cause, quote: causeOf(text) });
  }
  return ends;
}

/** The newest activity, but for terminations, if it is a scale-in to `size` that protection has stopped. */
export function heldBackIn(activities: readonly Activity[], size: number | undefined): string | undefined {
  const {
    Description = '',
    StatusMessage = '',
    Cause = '',
  } = activities.find((each) => !does('Terminating', each)) ?? {};
  // Undoing a lowering launches nothing, so its activity stays the newest.
  const lowered = [...Cause.matchAll(/desired capacity (?:from \d+ )?to (\d+)/g)].at(-1);
  if (lowered && Number(lowered[1]) !== size) return undefined;
  return /protected from scale.in/.test(Description + StatusMessage) ? causeOf(`${Description} ${Cause}`) : undefined;
}
