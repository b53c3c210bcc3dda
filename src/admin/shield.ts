/** `unshield` and `shield`: taking the guard's scale-in protection off a group, and letting it back on. */
import type { Guard } from '../engine/guard.ts';
import { counted } from '../engine/words.ts';
import type { Override } from './overrides.ts';

/** What the operator has agreed to, with `--yes` and `--terminate`. */
export interface Consent {
  readonly yes: boolean;
  readonly terminate: boolean;
}

const STAYS_OFF = 'The shield stays off for this group until "capacity-guard shield" turns it on.';

/** Throws if it declines, or cannot finish. */
export async function unshield(guard: Guard, id: string, { yes, terminate }: Consent): Promise<Override> {
  const { name = id, shieldedByGuard = 0 } = guard.find(id) ?? {};
  const plan = await guard.planLift(id);
  if (!plan && shieldedByGuard > 0) {
    throw new Error(
      `AWS did not describe ${name}, so the guard cannot tell what this would terminate. Nothing was changed. ` +
        'If the group has been deleted, there is nothing to lift. Otherwise run "capacity-guard check".',
    );
  }
  const ours = plan ? plan.liftable.length + plan.locked.length + plan.unlisted.length : 0;
  const lines = [`The guard has protected ${counted(ours, 'instance')} of ${name}.`];
  if (plan?.others) lines.push(`The protection of ${plan.others} more is not the guard's, and stays.`);
  if (plan?.liftable.length && plan.atRisk > 0) {
    const danger = `${name} is ${plan.atRisk} above its target, so AWS would terminate instances of its own choice, drained or not.`;
    const options =
      'Raise the desired capacity, terminate drained instances by name, or add --terminate if any may go.';
    if (!terminate) throw new Error(`${danger} ${options} Nothing was changed.`);
    lines.push(`At risk: ${danger}`);
  } else if (ours > 0) lines.push('At risk: a write that goes around the guard can then terminate them.');
  if (!yes) return { lines, unconfirmed: true };

  guard.switchShield(id, false);
  const lifted = plan ? await guard.lift(id, terminate) : 0;
  lines.push(`Lifted the protection of ${counted(lifted, 'instance')}. ${STAYS_OFF}`);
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
