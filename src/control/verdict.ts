/** Whether a write may pass, by the census that was taken for it. The verdict is the same in every mode. */
import { type Census, holdsSlot, type InstanceId, weightOf, type World, type Write } from './facts.ts';
import type { Undrained } from './busy.ts';
import { firstToGo, type Floor, floorOf, floorWithout, mayRun } from './floor.ts';
import { outlivesItsAbsence } from './lives.ts';
import { trustInList } from './probes.ts';
import { type Memory, membersOf } from './records.ts';
import { isUnpaidMark, payFor } from './written.ts';

export interface Verdict {
  /** `deferred` is a refusal that is routine, and ends by itself. `clamped` passes once it is cut. */
  readonly outcome: 'forwarded' | 'clamped' | 'deferred' | 'refused' | 'unverifiable';
  readonly reason: Reason;
  /** The group's target if the write passes. */
  readonly target?: number | undefined;
  readonly floor?: Floor;
  /** The named instances that hold no slot of the target. */
  readonly spares?: readonly InstanceId[];
  /** What may go out in place of the write that was asked for. */
  readonly cutTo?: Write;
  /** Why a census or a lookup failed, or the instances that the verdict is about. */
  readonly detail?: string;
  /** It gives up slots that no Node has filled. If the autoscaler cannot, it ends its loop for every group. */
  readonly sizeRepair?: boolean;
  readonly inRollout?: boolean;
  /** It would pass, if the instances that the cloud has just stopped showing were known to be gone. */
  readonly harmlessIfGone?: boolean;
  readonly undrained?: readonly Undrained[];
}

export type Reason =
  | keyof typeof OBJECTIONS
  | ('reaches-floor' | 'cut-to-floor' | 'names-its-instances' | 'harmless' | 'allow-listed')
  | ('not-its-protection' | 'shield-off' | 'would-terminate')
  | ('busy-node' | 'already-paid' | 'may-be-running' | 'unknown-call' | 'unreadable' | 'lookup-failed' | 'forbidden')
  | ('census-failed' | 'no-reading' | 'unconfirmed' | 'queue-full' | 'caller-left' | 'not-enforcing');

/** A write with the census that was taken for it. */
interface Case extends World {
  readonly write: Write;
  readonly memory: Memory;
  readonly census: Census;
  readonly target: number;
  readonly trusted: number;
  readonly floor: Floor;
}

/** Falsy where there is nothing to object to. */
type Objection = 'refused' | 'deferred' | false | undefined;

/** A write passes only if none of these applies. The first that does is its reason. */
export const OBJECTIONS = {
  'size-changed': ({ write, census }): Objection =>
    write.kind === 'set' && write.from !== undefined && write.from !== census.reading && 'deferred',

  'below-floor': ({ target, floor }): Objection => target < floorWithout(floor, 'raise-settling') && 'refused',

  'raise-settling': ({ target, floor }): Objection => target < (floor.terms['raise-settling'] ?? 0) && 'deferred',

  'launch-under-way': ({ target, trusted, census }): Objection =>
    census.launchUnderWay && target < trusted && 'deferred',

  'parked-instances': ({ write, census: { parked = 0 } }): Objection =>
    write.kind === 'set' && write.deletesGroup && parked > 0 && 'refused',

  /** A drop that takes only some of the marked Machines may take one whose mark is stale, or that the list lacks. */
  'ambiguous-marks': (of): Objection => {
    const marked = of.census.instances.filter(({ status }) => status === 'marked');
    const taken = weightOf(of.census.instances.filter(holdsSlot)) - of.target;
    const unlisted = marked.length > 0 ? membersOf(of.memory.records).filter(({ is }) => is === 'unlisted') : [];
    // One whose mark has paid is the victim of an earlier drop.
    const unseen = unlisted.filter(({ markPaidFor }) => markPaidFor === undefined).length;
    const lowers = of.target < of.trusted && (taken > 0 || unlisted.length > 0);
    const drops = lowers || (taken > 0 && marked.some((machine) => isUnpaidMark(of.memory, machine)));
    const atRisk = unseen > 0 || marked.some((machine) => mayRun(machine, of));
    return drops && Math.max(1, taken) < marked.length + unseen && atRisk && 'refused';
  },

  /** Until the controller has acted on a drop, only the marks keep it from picking any Machine. */
  'mark-in-use': (of): Objection => {
    const { write, memory, census, trusted } = of;
    if (write.kind !== 'unmark') return undefined;
    const going = [...census.instances.filter(({ status }) => status === 'marked'), ...firstToGo(census, of)];
    const others = going.filter(({ id }) => id !== write.instance.id);
    const mayBeGoing = others.length < going.length || memory.records.get(write.instance.id)?.is === 'unlisted';
    const staying = weightOf(membersOf(memory.records)) - weightOf(others);
    // A lowering whose reply was lost shows in neither size, if the reading is stale.
    const { to = trusted, at = -Infinity } = memory.lowering ?? {};
    const lowered = of.now - at < of.config.settle ? to : trusted;
    return mayBeGoing && staying > Math.min(trusted, lowered, census.reading ?? 0) && 'refused';
  },
} satisfies Record<string, (of: Case) => Objection>;

/** The writes that are judged on a census of their own. */
export function needsCensus(write: Write): boolean {
  return write.kind === 'delete' ? write.lowers === 'from-reading' : /^(set|cap|add|unmark|lift)$/.test(write.kind);
}

/** Judges a write on a memory that has just taken this census in. */
export function judge(write: Write, memory: Memory, census: Census, world: World): Verdict {
  const trusted = memory.trusted ?? 0;
  // Taking a mark back sets no target, so only its own objection can apply.
  const target = write.kind === 'unmark' ? Infinity : targetAfter(write, census, trusted);
  if (target === undefined) return { outcome: 'unverifiable', reason: 'no-reading' };
  const floor = floorFor(write, [], memory, census, world);
  const of = { ...world, write, memory, census, target, trusted, floor };
  const [objection] = entriesOf(OBJECTIONS).flatMap(([reason, objects]): Verdict[] => {
    const outcome = objects(of);
    return outcome ? [{ outcome, reason }] : [];
  });
  if (!objection) {
    const kept = write.kind === 'cap' ? Math.min(target, trusted) : target;
    const reason = write.kind === 'unmark' ? 'harmless' : 'reaches-floor';
    return { outcome: 'forwarded', reason, target: kept, spares: sparesOf(write, census, trusted) };
  }

  const sizeRepair = write.kind === 'add' ? write.delta < 0 : census.dropIsRepair && target < trusted;
  const harmlessIfGone = objection.reason === 'below-floor' && target >= floorIfGone(of);
  const inRollout = census.victimsPickedBy === 'rollout';
  const verdict = { ...objection, target, floor, sizeRepair, inRollout, harmlessIfGone };
  if (write.kind === 'add' && write.delta < 0 && target < floor.size) {
    const from = target - write.delta;
    const cutTo = { ...write, delta: floor.size - from };
    if (from > floor.size) return { outcome: 'clamped', reason: 'cut-to-floor', target: floor.size, floor, cutTo };
    if (from > floorWithout(floor, 'raise-settling'))
      return { ...verdict, outcome: 'deferred', reason: 'raise-settling' };
  }
  return verdict;
}

function floorIfGone(of: Case): number {
  const missing = membersOf(of.memory.records).flatMap(({ id, is }) => (is === 'unlisted' ? id : []));
  if (of.floor.counts.suspect || missing.some((id) => outlivesItsAbsence(id, of.memory, of))) return Infinity;
  return floorWithout(floorFor(of.write, missing, of.memory, of.census, of), 'raise-settling');
}

/** Whether unfinished probes, or a delete that is not confirmed yet, could still change a verdict against the write. */
export function isWorthWaiting(write: Write, memory: Memory, census: Census, world: World): boolean {
  const target = targetAfter(write, census, memory.trusted ?? 0) ?? Infinity;
  const { size } = floorFor(write, [], memory, census, world);
  const probing = trustInList(memory.records, memory.trusted ?? 0, world) === 'unconfirmed';
  const doubtful = membersOf(memory.records).filter(
    ({ is, deleteSent }) => deleteSent || (probing && is === 'unlisted'),
  );
  const atBest = floorFor(
    write,
    doubtful.map(({ id }) => id),
    memory,
    census,
    world,
  );
  // Probes also decide between a refusal and a mere deferral.
  return target < size && target >= (probing ? floorWithout(atBest, 'raise-settling') : atBest.size);
}

/** The size that a write asks for. Undefined if it sets none, or if that depends on a reading and there is none. */
export function targetOf(write: Write, reading: number | undefined): number | undefined {
  if (write.kind === 'set' || write.kind === 'cap') return write.size;
  if (reading === undefined) return undefined;
  if (write.kind === 'add') return reading + write.delta;
  return write.kind === 'delete' ? reading - write.ids.length : undefined;
}

function targetAfter(write: Write, census: Census, trusted: number): number | undefined {
  const target = targetOf(write, census.reading);
  return target === undefined ? undefined : target + sparesOf(write, census, trusted).length;
}

/** A failed instance that is listed beyond the target holds no slot of it, so its delete takes none away. */
function sparesOf(write: Write, { reading, instances }: Census, trusted: number): InstanceId[] {
  if (write.kind !== 'delete' || reading !== trusted) return [];
  const beyond = Math.max(0, weightOf(instances.filter(holdsSlot)) - reading);
  const failed = new Set(instances.filter((row) => row.failed).map(({ id }) => id));
  return [...new Set(write.ids)].filter((id) => failed.has(id)).slice(0, beyond);
}

/** The floor once the instances that the write names, by id or by a mark, and the `assumed` ones have gone. */
function floorFor(write: Write, assumed: readonly InstanceId[], before: Memory, census: Census, world: World): Floor {
  const marked = census.instances.filter((row) => isUnpaidMark(before, row)).map(({ id }) => id);
  const named = new Set([...(write.kind === 'delete' ? write.ids : marked), ...assumed]);
  const empty = new Set(firstToGo(census, world).map(({ id }) => id));
  const spares = new Set(sparesOf(write, census, before.trusted ?? 0));
  const members = membersOf(before.records).filter(({ id }) => !spares.has(id));
  const [weight, emptyWeight] = [named, empty].map((ids) => weightOf(members.filter(({ id }) => ids.has(id))));
  const paid = payFor(before, { weight: weight ?? 0 });
  // A Machine without a Node may be one that a raise is waiting for, so it does not come off that.
  const { trusted } = payFor(paid, { weight: emptyWeight ?? 0 });
  const records = new Map([...before.records].filter(([id]) => !named.has(id) && !empty.has(id)));
  const rows = census.instances.filter(({ id }) => before.records.get(id)?.is === 'listed' && !records.has(id));
  const freed = weightOf(rows.filter(({ id }) => !spares.has(id)));
  const reading = census.reading === undefined ? undefined : census.reading - freed;
  return floorOf({ ...paid, trusted, records }, { ...census, reading }, world);
}

function entriesOf<Key extends string, Value>(table: Record<Key, Value>): [Key, Value][] {
  const entries: [Key, Value][] = [];
  for (const key in table) entries.push([key, table[key]]);
  return entries;
}
