/** How a write that has gone out changes what the guard remembers. */
import { type Census, type Delete, type Instance, type InstanceId, weightOf, type World } from './facts.ts';
import { gone, type InstanceRecord, type Memory, membersOf } from './records.ts';

/** `pending`: taken, and carried out later. `unknown`: the cloud may or may not have acted. */
export type WriteResult = 'accepted' | 'pending' | 'unknown' | 'rejected';

/** A write that sets the target. */
export interface Resized {
  readonly to: number;
  /** The one that it was judged on. */
  readonly census: Census | undefined;
  readonly certain: boolean;
  readonly own: boolean;
}

type ResizeRule = (memory: Memory, write: Resized, world: World) => Memory;

/** Applied in this order to each resize that the cloud has taken, or may have. */
export const RESIZE_RULES: Record<string, ResizeRule> = {
  'a raise is a floor until its instances are listed': (memory, write, { now }) =>
    mayLaunch(memory, write) ? { ...memory, raise: { to: write.to, at: now } } : memory,

  'a lowering that passed takes the raise down with it': (memory, { to, certain }) =>
    certain && memory.raise && memory.raise.to > to ? { ...memory, raise: { ...memory.raise, to } } : memory,

  'after a raise, a new instance may have the id of a deleted one': (memory, write) =>
    editRecords(memory, (record) =>
      record.is === 'gone' && record.why === 'delete-accepted' && mayLaunch(memory, write)
        ? { ...record, why: 'deleted-by-name' as const }
        : record,
    ),

  'a target already allows for the deletes that were sent before it': (memory) =>
    editRecords(memory, (record) =>
      record.is !== 'gone' && record.deleteSent
        ? { ...record, deleteSent: { ...record.deleteSent, shrinks: false } }
        : record,
    ),

  'a mark pays for one drop': (memory, { to, census }) => {
    const rows = census?.instances ?? [];
    const taken = weightOf(membersOf(memory.records)) - to;
    if (taken < rows.filter(({ status }) => status === 'marked').length) return memory;
    const paying = new Set(rows.filter((row) => isUnpaidMark(memory, row)).map(({ id }) => id));
    return editRecords(memory, (record, id) => (paying.has(id) ? { ...record, markPaidFor: to } : record));
  },

  // The guard's own raise keeps one late launch, and more may land.
  'a lowering is watched for late launches': (memory, { to, own }, { now }) => ({
    ...memory,
    lowering: own || to < (memory.trusted ?? 0) ? { to, at: now } : undefined,
  }),

  'the target that the cloud accepted is trusted': (memory, { to, certain }) =>
    certain ? { ...memory, trusted: to, lastWritten: to } : memory,
};

export function noteResize(memory: Memory, write: Resized, world: World): Memory {
  return Object.values(RESIZE_RULES).reduce((each, rule) => rule(each, write, world), memory);
}

/** Any of these sizes may stand above the real target, so a write above the least of them may launch instances. */
export function mayLaunch(
  { trusted = 0, lastWritten = Infinity }: Memory,
  { to, census }: Omit<Resized, 'certain'>,
): boolean {
  return to > Math.min(trusted, lastWritten, census?.reading ?? 0);
}

/** A mark that has paid is good again only if its drop did not happen, or was undone. */
export function isUnpaidMark(
  { records, trusted = 0, lastWritten = Infinity }: Memory,
  { id, status }: Instance,
): boolean {
  const record = records.get(id);
  const paidFor = record?.is === 'gone' ? undefined : record?.markPaidFor;
  return status === 'marked' && Math.min(trusted, lastWritten) > (paidFor ?? -1);
}

/** A name pays once: an instance that is gone, or that an earlier delete named, takes nothing more off the size. */
export function noteDelete(
  before: Memory,
  { ids, lowers }: Delete,
  accepted: boolean,
  { now, nodes }: World,
  spares: readonly InstanceId[] = [],
): Memory {
  const records = new Map(before.records);
  let memory = before;
  for (const id of ids) {
    // An instance that no list has shown weighs nothing until one does.
    const record = records.get(id) ?? { is: 'unlisted', weight: 0 };
    if (record.is === 'gone') continue;
    const node = nodes?.states.get(id);
    const deleteSent = record.deleteSent ?? { at: now, shrinks: lowers !== 'never' && !spares.includes(id) };
    if (accepted && deleteSent.shrinks) memory = payFor(memory, record);
    const pending = { ...record, deleteSent, nodeWentDown: node !== 'ready' };
    records.set(id, accepted ? gone(record, 'delete-accepted', { now, node }) : pending);
  }
  return { ...memory, records };
}

/** Takes an instance that was deleted by name off every size that included it. */
export function payFor(memory: Memory, { weight }: { readonly weight: number }): Memory {
  const { trusted, largestListSeen, lastWritten, raise, lowering } = memory;
  const less = (size: number): number => Math.max(0, size - weight);
  return {
    ...memory,
    trusted: trusted && less(trusted),
    largestListSeen: largestListSeen && less(largestListSeen),
    lastWritten: lastWritten && less(lastWritten),
    raise: raise && { ...raise, to: less(raise.to) },
    lowering: lowering && { ...lowering, to: less(lowering.to) },
  };
}

export function editRecords(memory: Memory, edit: (record: InstanceRecord, id: string) => InstanceRecord): Memory {
  return { ...memory, records: new Map([...memory.records].map(([id, record]) => [id, edit(record, id)])) };
}
