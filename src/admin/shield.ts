/** `unshield` and `shield`: taking the guard's scale-in protection off a group, and letting it back on. */
import type { Guard } from '../engine/guard.ts';
import { counted } from '../engine/words.ts';
import type { Override } from './overrides.ts';

export interface Consent {
  readonly yes: boolean;
  readonly terminate: boolean;
}

const WAYS_ON = 'Raise the target, terminate drained instances by name, or add --terminate if any may go.';

/** Throws if it declines, or cannot finish. */
export async function unshield(guard: Guard, id: string, { yes, terminate }: Consent): Promise<Override> {
  const { name = id } = guard.find(id) ?? {};
  const plan = await guard.shielding(id);
  if (!plan)
    throw new Error(`a census of ${name} failed, so nothing shows what this would terminate. Nothing was changed.`);
  const { ours, others, atRisk } = plan;
  const lines = [`The guard has protected ${counted(ours.length, 'instance')} of ${name}.`];
  if (others > 0) lines.push(`The protection of ${others} more is not the guard's, and stays.`);
  if (ours.length > 0 && atRisk > 0) {
    const danger = `${name} stands ${atRisk} above its target, so AWS would terminate instances of its own choice, drained or not.`;
    if (!terminate) throw new Error(`${danger} ${WAYS_ON} Nothing was changed.`);
    lines.push(`At risk: ${danger}`);
  } else lines.push('At risk: a write that goes around the guard can then terminate them.');
  if (!yes) return { lines, unconfirmed: true };

  guard.switchShield(id, false);
  const lifted = await guard.lift(id, terminate);
  lines.push(
    `Lifted the protection of ${counted(lifted, 'instance')}. It stays off until "capacity-guard shield" turns it on.`,
  );
  return { lines, unconfirmed: false };
}

export function shield(guard: Guard, id: string): Override {
  const { name = id, shieldOff } = guard.find(id) ?? {};
  if (shieldOff) guard.switchShield(id, true);
  const line = shieldOff ? `The shield is no longer off for ${name}.` : `The shield was not off for ${name}.`;
  return {
    lines: [`${line} A guard that runs with --shield in enforce mode protects it at the next read.`],
    unconfirmed: false,
  };
}
