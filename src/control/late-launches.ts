/**
 * A launch can land just as a write drops its slot. The group then stands above its target, and the cloud ends an old,
 * busy instance. No census before the write can see that coming, so the group is watched for `settle` after it.
 */
import { floorOf } from './floor.ts';
import { enforces } from './mode.ts';
import { type Turn, WAITS } from './protocol.ts';

/** When the next look is due. The pauses double, since a late launch mostly lands at once. */
export function nextLook({ state: { memory, latest }, config, now }: Turn): number {
  const { lowering } = memory;
  if (!config.launchesLate || !lowering || now - lowering.at >= config.settle) return Infinity;
  const [shortest, longest] = WAITS.lateLaunch;
  const last = latest?.at ?? lowering.at;
  return last + Math.min(Math.max(shortest, last - lowering.at), longest);
}

/** For a census that has just come. */
export function lookForLateLaunch(turn: Turn): void {
  const { state, config, now, effects } = turn;
  const { memory, latest, writes } = state;
  const { lowering } = memory;
  // Any other reading is wrong or someone else's write, and "raising" from it could lower the real target.
  if (nextLook(turn) === Infinity || writes.length > 0 || !lowering || latest?.census?.reading !== lowering.to) return;
  const reading = lowering.to;
  const size = floorOf({ ...memory, trusted: reading }, latest.census, turn).terms['seen-running'] ?? 0;
  if (size <= reading) return;
  if (!lowering.contested && enforces(config, state, now)) {
    return void effects.push({ type: 'late-launch', size, reading, proposal: { kind: 'set', size, from: reading } });
  }
  state.memory = { ...memory, lowering: undefined };
  effects.push({ type: 'late-launch', size, reading });
}
