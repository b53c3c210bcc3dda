/** One record for each instance, and the one table that moves it between listed, unlisted and gone. */
import { holdsSlot, type Instance, type InstanceId, type NodeState, type Probe, type World } from './facts.ts';
import type { Lives } from './lives.ts';
import type { Shield } from './shield.ts';

/** How long a delete is believed against the list, and how long an instance that has gone is remembered. */
export const REMEMBER_MS = 5 * 60_000;

/** An instance that counts. */
export interface Member {
  /** `unlisted`: the latest census lacked it. */
  readonly is: 'listed' | 'unlisted';
  readonly weight: number;
  readonly identity?: string | undefined;
  /** Only its Node has shown it. */
  readonly neverListed?: boolean | undefined;
  /** Since when nothing has contradicted its absence. */
  readonly absentSince?: number | undefined;
  readonly probe?: Probe | 'asked' | undefined;
  /** A delete that names it has gone out, and is not confirmed. `shrinks`: it will lower the trusted size. */
  readonly deleteSent?: { readonly at: number; readonly shrinks: boolean } | undefined;
  /** If its Node turns Ready after this, the delete failed. */
  readonly nodeWentDown?: boolean | undefined;
  /** The target of the drop that its Cluster API mark has excused. */
  readonly markPaidFor?: number | undefined;
}

export const GONE_REASONS = [
  'delete-accepted',
  'deleted-by-name',
  'seen-leaving',
  'node-down',
  'absent-long-enough',
  'operator',
] as const;

export interface Gone {
  readonly is: 'gone';
  readonly weight: number;
  readonly at: number;
  readonly why: (typeof GONE_REASONS)[number];
  /** If its Node turns Ready after this, it has not gone after all. */
  readonly nodeWentDown: boolean;
  /** It has only left the group. */
  readonly runsOn?: boolean | undefined;
}

export type InstanceRecord = Member | Gone;
export type Records = ReadonlyMap<InstanceId, InstanceRecord>;

export interface Change {
  readonly to: number;
  readonly at: number;
}

/** What the guard remembers of a group, and saves. */
export interface Memory {
  readonly identity?: string | undefined;
  readonly records: Records;
  /** The size that is served. Undefined until the first census. */
  readonly trusted?: number | undefined;
  /** The weight of a list that passed through and stood above the trusted size, until a census explains it. */
  readonly largestListSeen?: number | undefined;
  /** Since when the size has been short of the trusted one by instances that the cloud could not create. */
  readonly shortSince?: number | undefined;
  /** The target of the last write that the cloud accepted, less the deletes since. */
  readonly lastWritten?: number | undefined;
  /** A raise whose instances have not all been listed. */
  readonly raise?: Change | undefined;
  /** The last write, if it lowered the target. `contested`: the cloud has reported a larger size since. */
  readonly lowering?: (Change & { readonly contested?: boolean | undefined }) | undefined;
  readonly lives?: Lives | undefined;
  readonly shield?: Shield | undefined;
  /** The last unsafe write that went out unenforced. Unless `harmful`, it ends nothing if the missing instances are gone. */
  readonly observedWrite?: { readonly at: number; readonly harmful: boolean } | undefined;
}

export const NO_MEMORY: Memory = { records: new Map() };

/** What is known of one instance at this moment. */
export interface Look extends Omit<World, 'nodes'> {
  /** Its row in the list at hand, or `absent` from a census. Undefined: no list speaks of it. */
  readonly row: Instance | 'absent' | undefined;
  readonly node: NodeState | undefined;
  /** What probes make of the latest census, once they are weighed. */
  readonly list?: 'believed' | 'unconfirmed' | 'unanswered' | 'contradicted';
}

/** Gives the new record, or something falsy where the rule does not apply. */
type Transition = (record: InstanceRecord, look: Look) => InstanceRecord | false | undefined;

/** Applied in this order, each to the result of the one before. */
export const TRANSITIONS: Record<string, Transition> = {
  'its Node is Ready again, so it is back': (record, { node }) =>
    record.is === 'gone' && record.nodeWentDown && node === 'ready' && { is: 'unlisted', weight: record.weight },

  'an accepted delete outweighs the list only for a while, and until the id has been absent': (record, { row, now }) =>
    record.is === 'gone' &&
    record.why === 'delete-accepted' &&
    (row === 'absent' || now - record.at >= REMEMBER_MS) && { ...record, why: 'deleted-by-name' },

  'another VM has its id, so its delete is done': (record, look) =>
    record.is !== 'gone' &&
    typeof look.row === 'object' &&
    differ(record.identity, look.row.identity) &&
    gone(record, 'deleted-by-name', look),

  'a list shows it, so it counts': (record, { row }) => {
    if (typeof row !== 'object' || !holdsSlot(row)) return undefined;
    const listed = { is: 'listed', weight: row.weight, identity: row.identity } as const;
    if (record.is === 'gone') return record.why !== 'delete-accepted' && listed;
    const { deleteSent, nodeWentDown, markPaidFor } = record;
    return { deleteSent, nodeWentDown, markPaidFor, ...listed };
  },

  'a census lacks it, so it is in doubt': (record, { row }) =>
    record.is === 'listed' && row === 'absent' && { ...record, is: 'unlisted' },

  'a list shows it leaving': (record, look) =>
    typeof look.row === 'object' &&
    !holdsSlot(look.row) && { ...gone(record, 'seen-leaving', look), runsOn: look.row.status === 'holds-no-slot' },

  'a probe shows it leaving, or in another group': (record, look) =>
    record.is !== 'gone' &&
    (record.probe === 'leaving' || record.probe === 'detached') && {
      ...gone(record, 'seen-leaving', look),
      runsOn: record.probe === 'detached',
    },

  'it was deleted by name, and both list and probe lack it': (record, look) =>
    record.is === 'unlisted' && record.deleteSent && record.probe === 'gone' && gone(record, 'deleted-by-name', look),

  'its delete has failed, if its Node is Ready again or it stays listed': (record, { node, now }) =>
    record.is !== 'gone' &&
    record.deleteSent &&
    ((record.nodeWentDown && node === 'ready') ||
      (record.is === 'listed' && now - record.deleteSent.at >= REMEMBER_MS)) && {
      ...record,
      deleteSent: undefined,
      nodeWentDown: undefined,
    },

  'the list lacks it, and its Node is down': (record, look) =>
    record.is === 'unlisted' && look.list === 'believed' && look.node === 'down' && gone(record, 'node-down', look),

  'its absence is timed': (record, { list, now }) =>
    record.is === 'unlisted' && list && { ...record, absentSince: record.absentSince ?? now },

  'a Ready Node, or a probe that contradicts the list, stops the timer': (record, { list, node }) =>
    record.is === 'unlisted' && (node === 'ready' || list === 'contradicted') && { ...record, absentSince: undefined },

  'failing probes stop the timer, unless its Node is down': (record, { list, node }) =>
    record.is === 'unlisted' && list === 'unanswered' && node !== 'down' && { ...record, absentSince: undefined },

  'it has been absent for confirm-after': (record, look) =>
    record.is === 'unlisted' &&
    (look.list === 'believed' || look.list === 'unanswered') &&
    look.now - (record.absentSince ?? Infinity) >= look.config.confirmAfter &&
    gone(record, 'absent-long-enough', look),

  'its Node has gone down since it was deleted': (record, { node }) =>
    (record.is === 'gone' || record.deleteSent) && node !== 'ready' && { ...record, nodeWentDown: true },
};

export function gone(record: InstanceRecord, why: Gone['why'], { now, node }: Pick<Look, 'now' | 'node'>): Gone {
  return { is: 'gone', weight: record.weight, at: now, why, nodeWentDown: node !== 'ready' };
}

/** Its Node says that it runs, and nobody has seen it leave: the cloud only lacks it, or has accepted its delete. */
export function lingers(record: InstanceRecord, node: NodeState | undefined): boolean {
  return record.is === 'gone' && node === 'ready' && record.why !== 'seen-leaving' && record.why !== 'operator';
}

/** A record is kept for as long as a list shows it or it has a Node, which would otherwise count as a stranger's. */
export function isForgotten(record: InstanceRecord, { row, node, now }: Look): boolean {
  return record.is === 'gone' && now - record.at >= REMEMBER_MS && row === 'absent' && node === undefined;
}

export function membersOf(records: Records): (Member & { readonly id: InstanceId })[] {
  return [...records].flatMap(([id, record]) => (record.is === 'gone' ? [] : { ...record, id }));
}

/** Both are known, and they are not the same. */
export function differ(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && b !== undefined && a !== b;
}
