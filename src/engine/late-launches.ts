/**
 * A launch can land just as a write drops its slot. The group then stands above its target, and the cloud picks an
 * old, busy instance to end. No census before the write can see that coming, so the group is watched after it.
 */
import { recordResize } from '../policy/ledger.ts';
import { lateLaunch } from '../policy/verdict.ts';
import { causeOf } from '../lib/errors.ts';
import type { Group } from './groups.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Pipeline } from './pipeline.ts';
import type { Cloud } from './provider.ts';
import { sleep, within } from '../lib/clock.ts';

const FIRST_POLL_MS = 100;
const watched = new WeakSet<Group>();

/** Watches until `settle` after the group's last write, if that was a lowering. Never rejects. */
export async function watchForLateLaunches(pipeline: Pipeline, group: Group, cloud: Cloud): Promise<void> {
  const { clock, policy } = pipeline;
  if (!cloud.raise || watched.has(group)) return;
  const due = (): boolean =>
    !pipeline.stopped && clock.now() < (group.ledger.lowering?.at ?? -Infinity) + policy.settle;
  watched.add(group);
  for (let pause = FIRST_POLL_MS; due(); pause = Math.min(pause * 2, LIMITS.lateLaunchPollMs)) {
    await sleep(clock, pause);
    // The surveyor reports a failed census, and the next poll tries again.
    if (due()) await group.lock.add(() => check(pipeline, group, cloud)).catch(() => {});
  }
  watched.delete(group);
}

async function check(pipeline: Pipeline, group: Group, cloud: Cloud): Promise<void> {
  const { groups, surveyor, relay, policy, clock, report } = pipeline;
  const { census } = await surveyor.take(group, cloud, false);
  const size = lateLaunch(group.ledger, census, groups.world(group));
  if (size === undefined) return;
  const tell = (restored: boolean, ending: string): void => {
    const message = `A launch landed in ${group.name} after its target was lowered to ${census.reading}, so it now holds ${size}. ${ending}`;
    report({ type: 'late-launch', group: group.name, restored, message });
  };

  if (!policy.restoreLateLaunches || !groups.enforces(group)) {
    groups.update(group, { ...group.ledger, lowering: undefined });
    return tell(false, 'The cloud may terminate a running instance.');
  }
  try {
    await within(clock, LIMITS.censusMs, async (signal) => cloud.raise?.(group.id, size, signal));
    const world = groups.world(group);
    // More launches may land, so the watch goes on from the new target.
    groups.update(group, {
      ...recordResize(group.ledger, { target: size, reading: census.reading, certain: true }, world),
      lowering: { target: size, at: world.now },
    });
    tell(true, `capacity-guard raised the target to ${size}.`);
  } catch (error) {
    tell(false, `Raising the target failed: ${causeOf(error)}`);
  } finally {
    group.census = group.attempt = undefined;
    relay.drop();
  }
}
