/** Whether a write names an instance whose Node nobody has drained. */
import type { Inspection, InstanceId, Naming, World, Write } from './facts.ts';
import { countRunning } from './lives.ts';
import { type Memory, membersOf } from './records.ts';
import type { Verdict } from './verdict.ts';

/** A Node can register before any list has shown its instance. */
const LISTING_LAG_MS = 5 * 60_000;

/** A named instance that may be in service. */
export interface Undrained {
  readonly id: InstanceId;
  /** Undefined: its Node cannot be told from the others, or the witness has no view. */
  readonly node?: string;
  /** The pods that would be lost. Undefined if they are not known. */
  readonly pods?: readonly string[] | undefined;
  /** What its end counts as. Undefined: nothing shows that it has work to lose. */
  readonly loss: 'busy-delete' | 'unknown' | undefined;
}

/** Adds to the verdict on a write what it would cost, and refuses it if a busy Node would go. */
export function judgeBusy(
  write: Write,
  inspection: Inspection | undefined,
  verdict: Verdict,
  memory: Memory,
  world: World,
): Verdict {
  if (!('ids' in write) || verdict.outcome !== 'forwarded') return verdict;
  const undrained = undrainedIn(write, inspection, memory, world);
  if (undrained.length === 0) return verdict;
  // The autoscaler removes such a group whole when one of its instances fails, and would stop if it could not.
  const whole = write.allOrNothing && membersOf(memory.records).every(({ id }) => write.ids.includes(id));
  const refused = !whole && undrained.some(({ loss }) => loss === 'busy-delete');
  return refused ? { ...verdict, outcome: 'refused', reason: 'busy-node', undrained } : { ...verdict, undrained };
}

function undrainedIn(
  { ids, joined }: Naming,
  inspection: Inspection | undefined,
  memory: Memory,
  world: World,
): Undrained[] {
  if (!inspection) return world.config.hasWitness ? ids.map((id) => ({ id, loss: undefined })) : [];
  const { running, unmatched } = countRunning(memory, world);
  // Nodes of other groups and clouds must not hold up the clean-up of an instance that really failed to join.
  const allHidden = unmatched === running && 2 * inspection.strays.length >= running;
  const someHidden = unmatched > 1 && inspection.strays.length >= unmatched;
  return [...new Set(ids)].flatMap((id): Undrained[] => {
    const [life, serving] = [memory.lives?.get(id), inspection.serving.get(id)];
    if (memory.records.get(id)?.is === 'gone') return [];
    if (serving) {
      const sure = serving.pods !== undefined && life?.health !== 'unhealthy';
      return [{ id, ...serving, loss: serving.pods?.length === 0 ? undefined : sure ? 'busy-delete' : 'unknown' }];
    }
    if (!world.nodes || world.nodes.states.has(id)) return [];
    const since = (life?.arrivedAt ?? -Infinity) - LISTING_LAG_MS;
    // Health is not saved, and the first call after a restart may be the delete that the last guard refused.
    const runs = life?.health === undefined ? life?.ran : life.health === 'running';
    const mayBeStray = runs && inspection.strays.some((createdAt) => createdAt >= since);
    if (joined || (mayBeStray && allHidden)) return [{ id, loss: 'busy-delete' }];
    return mayBeStray && someHidden ? [{ id, loss: 'unknown' }] : [];
  });
}
