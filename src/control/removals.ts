/** Turns the rule for deletes by name, and a freeze, into verdicts on writes that the kernel has permitted. */
import { type Risk, type Ruling, ruleOn } from '../deletes/rule.ts';
import { markedIn, mayHaveNode } from '../kernel/floor.ts';
import { holdsSlot, type Inspection, type InstanceId, type Naming, weightOf, type Write } from './facts.ts';
import type { Turn } from './group.ts';
import type { Case, Judgement, Undrained } from './judgement.ts';

/** The call passes only if every instance that it names may go. */
export function judgeNamed(
  turn: Turn,
  write: Naming,
  inspection: Inspection | undefined,
  verdict: Judgement,
): Judgement {
  const { ledger, deletes } = turn.state;
  const rulings = ruleOn(write, { ...turn, ledger, memory: deletes.memory, inspection });
  const undrained = rulings.flatMap(lossOf);
  const judged = { ...verdict, rulings, undrained: undrained.length > 0 ? undrained : undefined };
  const reasons = rulings.flatMap(({ keptBy }) => keptBy ?? []);
  if (reasons.includes('busy-node')) return { ...judged, outcome: 'refused', reason: 'busy-node' };
  return reasons[0] ? { ...judged, outcome: 'deferred', reason: reasons[0] } : judged;
}

/** The instances of a stopped delete that may go, and so are sent in a call of their own. */
export function sentApart(write: Write, { rulings = [] }: Judgement): InstanceId[] {
  if (write.kind !== 'delete' || write.allOrNothing || !rulings.some(({ keptBy }) => keptBy)) return [];
  return rulings.filter(({ keptBy }) => !keptBy).map(({ id }) => id);
}

function lossOf({ id, node, risk, keptBy }: Ruling): Undrained[] {
  // A cloud that has mixed up its instances says nothing about the work on this one.
  if (!risk || risk === 'wrong-instance-ended') return [];
  const own = risk === 'unmatched-node' ? undefined : node;
  return [{ id, node: own?.name, pods: own?.pods, loss: isSurelyBusy(risk, keptBy) ? 'busy-delete' : 'unknown' }];
}

/** An operator who lets an instance go has found that the unmatched Node is not its own. */
function isSurelyBusy(risk: Risk, keptBy: Ruling['keptBy']): boolean {
  return risk === 'busy-node' || keptBy === 'unmatched-node';
}

/** Cluster API: a lowering takes the marked Machines first, also those that were marked before a freeze. */
export function takesMarkedNode(turn: Turn, { ledger, census }: Case, { target = Infinity }: Judgement): boolean {
  if (!census || target >= Math.min(ledger.target ?? 0, weightOf(census.instances.filter(holdsSlot)))) return false;
  return markedIn(census).some((machine) => mayHaveNode(machine, turn));
}
