/** Sends the writes that set and lift scale-in protection, and says when protection holds a group above its target. */
import { waitAtMost } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import type { InstanceId, Protection } from '../control/facts.ts';
import { WAITS } from '../control/protocol.ts';
import { IDS_PER_CALL } from '../shield/shield.ts';
import type { Held } from '../shield/state.ts';
import type { Group } from './groups.ts';
import type { Engine } from './runner.ts';
import { counted } from './words.ts';
import { withoutWriteReports, ownWrite } from './writes.ts';

export interface ShieldEvent {
  readonly type: 'shield';
  readonly group: string;
  /** `holds`: instances stand only because the guard protected them. `protected-by-others`: because someone else did. */
  readonly stage: 'set' | 'failed' | 'denied' | 'holds' | 'protected-by-others';
  readonly message: string;
}

/** Whose a group's protection is. */
export interface Shielding {
  readonly ours: readonly InstanceId[];
  readonly others: number;
  /** How many more the guard has protected that may run, though the list lacks them. */
  readonly hidden: number;
  /** The weight that AWS would terminate if nothing were protected. */
  readonly atRisk: number;
}

const DENIED = "The guard's role lacks autoscaling:SetInstanceProtection, so the shield is off";

/** Carries out a proposal of the policy's. Never rejects. */
export async function protect(engine: Engine, group: Group, proposal: Protection): Promise<void> {
  const { store, clock, report } = engine;
  // A restart must know whose protection it is.
  await waitAtMost(clock, WAITS.save, store.flush());
  const { result, cause } = await sendProtection(engine, group, proposal);
  const count = counted(proposal.instances.length, 'instance');
  const message = {
    accepted: `capacity-guard protected ${count} of ${group.name} from scale-in`,
    failed: `capacity-guard could not protect ${count} of ${group.name}: ${cause}`,
    denied: `${DENIED} for ${group.name}`,
  }[result];
  report({ type: 'shield', group: group.name, stage: result === 'accepted' ? 'set' : result, message });
}

/** Returns how many instances it has lifted. Throws if it cannot finish. */
export async function liftAll(
  engine: Engine,
  group: Group,
  { ours: ids, hidden }: Shielding,
  evenIfItTerminates: boolean,
): Promise<number> {
  for (let done = 0; done < ids.length; done += IDS_PER_CALL) {
    const instances = ids.slice(done, done + IDS_PER_CALL);
    const { result, cause } = await sendProtection(engine, group, { kind: 'lift', instances, evenIfItTerminates });
    if (result !== 'accepted')
      throw new Error(
        `${done} of ${ids.length} instances were unprotected, and then a call failed: ${cause}. Run this again.`,
      );
  }
  if (hidden > 0) {
    const rest = `AWS's list lacks ${hidden} more that the guard has protected`;
    throw new Error(`Lifted the protection of ${counted(ids.length, 'instance')}, but ${rest}. Run this again.`);
  }
  return ids.length;
}

/** Within the call budget, and through the policy like any other write. Never rejects. */
async function sendProtection(
  engine: Engine,
  group: Group,
  change: Protection,
): Promise<{ result: 'accepted' | 'failed' | 'denied'; cause: string }> {
  const { provider, budget, runner } = engine;
  let [result, cause]: ['accepted' | 'failed' | 'denied', string] = ['failed', ''];
  try {
    const call = group.via && provider.protect?.(group.via, group.id, change.instances, change.kind === 'protect');
    if (!call) throw new Error('no call has shown a way to the cloud yet');
    await budget.token(change.kind === 'protect' ? 'first-sight' : 'confirm', WAITS.census);
    const quiet = withoutWriteReports(engine, (reason) => (cause = `rule ${reason}`));
    const sender = change.kind === 'protect' ? 'guard' : 'operator';
    const reply = await ownWrite(quiet, call, { sender, evenIfItTerminates: change.evenIfItTerminates });
    cause ||= `AWS answered ${reply.status}`;
    result = provider.outcome(reply, call) === 'accepted' ? 'accepted' : reply.status === 403 ? 'denied' : 'failed';
  } catch (error) {
    cause = causeOf(error);
  }
  runner.tell(group, { type: 'protection-ended', write: change, result });
  return { result, cause };
}

export function heldEvent(group: string, { reading, count, size, retired, byShield, quote }: Held): ShieldEvent {
  const change = retired ? `The maximum of ${group} was set to 0` : `Someone lowered ${group} to ${reading}`;
  const lift = byShield ? '"capacity-guard unshield" with --terminate' : 'lifting the protection';
  const sentences = [
    `${change}, and ${counted(count, 'instance')} stand only because of protection from scale-in.`,
    quote
      ? `AWS says: "${quote}"`
      : !retired && "AWS's activities do not confirm that yet, so the size may be misreported.",
    `To undo it, set the desired capacity back to ${size}, and the maximum to at least that.`,
    'To go through with it, drain the Nodes that are to go and terminate those instances by name, with no decrement.',
    `After ${lift}, AWS picks which instances go, drained or not.`,
  ];
  const stage = byShield ? 'holds' : 'protected-by-others';
  return { type: 'shield', group, stage, message: sentences.filter(Boolean).join(' ') };
}
