/** Sends the calls that set and lift scale-in protection. */
import { waitAtMost } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import type { Protection } from '../control/facts.ts';
import { WAITS } from '../control/protocol.ts';
import type { LiftPlan } from '../shield/lifting.ts';
import { IDS_PER_CALL } from '../shield/shield.ts';
import type { Group } from './groups.ts';
import type { Engine } from './runner.ts';
import { counted, someOf } from './words.ts';
import { ownWrite, withoutWriteReports } from './writes.ts';

/** Protects the instances that the shield has picked. Never rejects. */
export async function protect(engine: Engine, group: Group, proposal: Protection): Promise<void> {
  const { store, clock, report } = engine;
  // After a restart, only the saved state tells that this protection is the guard's.
  await waitAtMost(clock, WAITS.save, store.flush());
  const { result, cause } = await sendProtection(engine, group, proposal);
  const count = counted(proposal.instances.length, 'instance');
  const message = {
    accepted: `capacity-guard protected ${count} of ${group.name} from scale-in`,
    failed: `capacity-guard could not protect ${count} of ${group.name}: ${cause}`,
    denied: `The guard's role lacks autoscaling:SetInstanceProtection, so the shield is off for ${group.name}`,
  }[result];
  report({ type: 'shield', group: group.name, stage: result === 'accepted' ? 'set' : result, message });
}

/** Returns from how many instances it has lifted the protection. Throws if any of the guard's protection may remain. */
export async function liftAll(
  engine: Engine,
  group: Group,
  { liftable, locked, unlisted }: LiftPlan,
  evenIfItTerminates: boolean,
): Promise<number> {
  for (let done = 0; done < liftable.length; done += IDS_PER_CALL) {
    const instances = liftable.slice(done, done + IDS_PER_CALL);
    const { result, cause } = await sendProtection(engine, group, { kind: 'lift', instances, evenIfItTerminates });
    if (result === 'accepted') continue;
    const progress = `Lifted the protection of ${done} of ${liftable.length} instances`;
    throw new Error(`${progress}, and then a call failed: ${cause}. Run this again.`);
  }
  const lifted = `Lifted the protection of ${counted(liftable.length, 'instance')}`;
  if (unlisted.length > 0) {
    throw new Error(
      `${lifted}, but AWS does not list ${unlisted.length} more that the guard protected. Run this again.`,
    );
  }
  if (locked.length > 0) {
    const rest = `AWS does not allow that for ${someOf(locked)}`;
    throw new Error(`${lifted}, but ${rest} outside the states InService and Standby. Run this again later.`);
  }
  return liftable.length;
}

/** The call keeps to the call budget, and is judged like any other write. Never rejects. */
async function sendProtection(
  engine: Engine,
  group: Group,
  change: Protection,
): Promise<{ result: 'accepted' | 'failed' | 'denied'; cause: string }> {
  const { provider, budget, runner } = engine;
  let [result, cause]: ['accepted' | 'failed' | 'denied', string] = ['failed', ''];
  try {
    const call = group.via && provider.protect?.(group.via, group.id, change.instances, change.kind === 'protect');
    if (!call) throw new Error('the autoscaler has made no call yet, so the region is not known');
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
