/**
 * A launch can land just as a write lowers the target. The group then stands above its target, and the cloud ends an
 * old, busy instance. No census before the write can see that coming, so the group is watched for `settle` after it,
 * and the guard raises the target to keep the late instance.
 */
import type { Census } from './facts.ts';
import { describeFloor } from './floor-terms.ts';
import type { Turn } from './group.ts';
import { enforces } from './mode.ts';
import { WAITS } from './protocol.ts';

/** When the next look is due. The pauses double, since a late launch mostly lands at once. */
export function nextLook({ state: { ledger, lowering, latest }, config, now }: Turn): number {
  const { at = -Infinity } = ledger.lastSent ?? {};
  if (!config.launchesLate || !lowering || now - at >= config.settle) return Infinity;
  const [shortest, longest] = WAITS.lateLaunch;
  const last = latest?.at ?? at;
  return last + Math.min(Math.max(shortest, last - at), longest);
}

/** A larger size after a lowering may be a raise by someone else, which a raise of the guard's could undo. */
export function contest({ state }: Turn, reading: number | undefined): void {
  if (state.lowering && (reading ?? 0) > (state.ledger.lastSent?.to ?? Infinity)) state.lowering = 'contested';
}

/** For a census that has just come. */
export function lookForLateLaunch(turn: Turn, census: Census): void {
  const { state, config, now, effects } = turn;
  const { reading = -1 } = census;
  contest(turn, reading);
  // Any other reading is wrong or someone else's write, and "raising" from it could lower the real target.
  if (nextLook(turn) === Infinity || state.writes.length > 0 || reading !== state.ledger.lastSent?.to) return;
  const size = describeFloor({ ...state.ledger, target: reading }, census, turn).terms['seen-running'] ?? 0;
  if (size <= reading) return;
  if (state.lowering === 'watched' && enforces(config, state, now)) {
    return void effects.push({ type: 'late-launch', size, reading, proposal: { kind: 'set', size, from: reading } });
  }
  state.lowering = undefined;
  effects.push({ type: 'late-launch', size, reading });
}
