/** Whether a write names an instance whose Node nobody has drained. */
import { counted } from '../kernel/ledger.ts';
import { countRunning } from '../losses/nodes.ts';
import type { Inspection, Naming, World } from './facts.ts';
import type { GroupState } from './group.ts';
import type { Judgement, Undrained } from './judgement.ts';

/** A Node can register before any list has shown its instance. */
const LISTING_LAG_MS = 5 * 60_000;

/** Adds to the verdict on a write what it would cost, and refuses it if a busy Node would go. */
export function judgeBusy(
  write: Naming,
  inspection: Inspection | undefined,
  verdict: Judgement,
  state: GroupState,
  world: World,
): Judgement {
  const undrained = undrainedIn(write, inspection, state, world);
  if (undrained.length === 0) return verdict;
  // The autoscaler removes such a group whole when one of its instances fails, and would stop if it could not.
  const whole = write.allOrNothing && counted(state.ledger).every(({ id }) => write.ids.includes(id));
  const refused = !whole && undrained.some(({ loss }) => loss === 'busy-delete');
  return refused ? { ...verdict, outcome: 'refused', reason: 'busy-node', undrained } : { ...verdict, undrained };
}

function undrainedIn(
  { ids, joined }: Naming,
  inspection: Inspection | undefined,
  state: GroupState,
  world: World,
): Undrained[] {
  if (!inspection) return world.config.hasWitness ? ids.map((id) => ({ id, loss: undefined })) : [];
  const { running, unmatched } = countRunning(state.losses.histories, world);
  // Nodes of other groups and clouds must not hold up the clean-up of an instance that really failed to join.
  const allHidden = unmatched === running && 2 * inspection.strays.length >= running;
  const someHidden = unmatched > 1 && inspection.strays.length >= unmatched;
  return [...new Set(ids)].flatMap((id): Undrained[] => {
    const [history, serving] = [state.losses.histories.get(id), inspection.serving.get(id)];
    if (state.ledger.entries.get(id)?.gone) return [];
    if (serving) {
      const sure = serving.pods !== undefined && history?.health !== 'unhealthy';
      return [{ id, ...serving, loss: serving.pods?.length === 0 ? undefined : sure ? 'busy-delete' : 'unknown' }];
    }
    if (!world.nodes || world.nodes.states.has(id)) return [];
    const since = (history?.arrivedAt ?? -Infinity) - LISTING_LAG_MS;
    // Health is not saved, and the first call after a restart may be the delete that the last guard refused.
    const runs = history?.health === undefined ? history?.ran : history.health === 'running';
    const mayBeStray = runs && inspection.strays.some((createdAt) => createdAt >= since);
    if (joined || (mayBeStray && allHidden)) return [{ id, loss: 'busy-delete' }];
    return mayBeStray && someHidden ? [{ id, loss: 'unknown' }] : [];
  });
}
