/**
 * Scale-down in a group that the shield keeps above its desired capacity, as after an EKS upgrade.
 *
 * The autoscaler lowers the desired capacity with each instance that it terminates. With 14 instances and a desired
 * capacity of 10, that would leave 13 and 9, so the surplus would never end, and at the group's minimum the call would
 * fail after the drain. So while there is a surplus, the call goes out with no decrement, which leaves 13 and 10.
 */
import { weightOf } from '../control/facts.ts';
import { enforces } from '../control/mode.ts';
import { attachmentOf, classify, type ClassifiedCall } from './classify.ts';
import type { Group } from './groups.ts';
import type { Reply } from './provider.ts';
import type { Engine } from './runner.ts';
import { write } from './writes.ts';

/** The latest such delete of each group. They take turns, so that two cannot both count on the same surplus. */
const latestDelete = new WeakMap<Group, Promise<unknown>>();

/** Like `write`. `takeCensus` gives undefined if the census fails, and the call then goes out as it came. */
export function writeUsingUpSurplus(
  engine: Engine,
  asked: ClassifiedCall,
  takeCensus: (group: Group) => Promise<unknown>,
): Promise<Reply> {
  const [part] = asked.parts;
  if (part?.write.kind !== 'delete' || part.write.lowers !== 'per-name') return write(engine, asked);
  const { group, write: terminate } = part;
  const { rewrite } = attachmentOf(terminate);
  const isHeld = group.state.shield.held?.byShield && enforces(engine.policy, group.state, engine.clock.now());
  if (!isHeld || !rewrite) return write(engine, asked);

  const send = async (): Promise<Reply> => {
    const censusTaken = await takeCensus(group);
    const { shield, ledger } = group.state;
    // Unless AWS confirms the lowering, the size may be misreported. AWS would then replace the instance.
    const surplus = censusTaken && shield.held?.quote ? shield.held.count : 0;
    const weight = weightOf(terminate.ids.map((id) => ledger.entries.get(id) ?? { weight: Infinity }));
    if (weight > surplus) return write(engine, asked);
    const withoutDecrement = await classify(engine, rewrite({ ...terminate, lowers: 'never' }), asked);
    return write(engine, withoutDecrement.kind === 'write' ? withoutDecrement : asked);
  };
  const sending = (latestDelete.get(group) ?? Promise.resolve()).then(send, send);
  latestDelete.set(group, sending);
  return sending;
}
