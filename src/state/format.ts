/**
 * Saved state, version 1. Every later release must open it, so it has a schema of its own and does not follow `Memory`.
 * An optional field may be added, which an earlier release ignores.
 * A later format must stay JSON with a higher `version`, in the same place: that is what keeps this release off it.
 */
import { gunzipSync } from 'node:zlib';
import * as z from 'zod';
import type { GroupId, InstanceId } from '../control/facts.ts';
import { GONE_REASONS, type InstanceRecord, type Memory, membersOf } from '../control/records.ts';
import { isPending, type Life, type Lives } from '../control/lives.ts';
import type { Shield } from '../control/shield.ts';
import { type JournalEntry, WEIGHTS } from '../lib/journal.ts';
import { causeOf } from '../lib/errors.ts';
import type { SavedGroup } from '../engine/ports.ts';
import { at, parseJson } from '../transport/json.ts';

const VERSION = 1;
/** The last time that a `Date` can hold. */
const LAST_DATE = 8.64e15;
/** Before compression. Larger state is not saved. */
export const MAX_STATE_BYTES = 64 * 2 ** 20;

const size = z.number().nonnegative();
/** Epoch milliseconds. */
const time = z.number().nonnegative();
const change = z.object({ target: size, at: time });
const text = z.string().optional();
const LIFE = z.object({
  identity: text,
  arrivedAt: time.optional(),
  node: text,
  spot: z.boolean().optional(),
  closed: z.boolean().optional(),
  ran: z.boolean().optional(),
  named: z
    .object({
      at: time,
      loss: z.enum(['busy-delete', 'unknown']).optional(),
      node: z.enum(['closed', 'down', 'back']).optional(),
    })
    .optional(),
  /** It has gone, and has not been reported yet. */
  due: z.object({ at: time, targetFell: z.boolean().optional() }).optional(),
});
const named = z.object({ id: z.string(), life: LIFE.optional() });
const dated = named.extend({ at: time, weight: size.optional() });
const MEMBER = { identity: z.string().optional(), neverListed: z.boolean().optional(), markPaidFor: size.optional() };
const GROUP = z.object({
  id: z.string(),
  changedAt: time,
  seenAt: time,
  identity: z.string().optional(),
  trusted: size.optional(),
  shown: size.optional(),
  lastWritten: size.optional(),
  members: z.array(named.extend({ weight: size, ...MEMBER })),
  /** Those that are `confirmed` are no members any more. */
  deletes: z.array(dated.extend({ shrinks: z.boolean(), confirmed: z.boolean(), unvouched: z.boolean() })),
  departed: z.array(dated.extend({ why: z.enum(GONE_REASONS).optional(), unvouched: z.boolean().optional() })),
  raise: change.optional(),
  lowering: change.optional(),
  observedWrite: z.object({ at: time, harmful: z.boolean() }).optional(),
  shield: z.object({ set: z.array(z.string()), tried: z.array(z.string()), off: z.boolean() }).optional(),
});
const date = time.max(LAST_DATE);
const JOURNAL_ENTRY = z.object({
  id: z.string(),
  at: date,
  lastAt: date,
  times: size,
  group: z.string(),
  kind: z.string(),
  message: z.string(),
  weight: z.enum(WEIGHTS),
  reason: text,
  call: text,
  requestId: text,
  quote: text,
  count: size.optional(),
  instances: z.array(z.object({ id: z.string(), node: text })).optional(),
});
const STATE = z.object({
  version: z.literal(VERSION),
  groups: z.array(GROUP),
  journal: z.array(JOURNAL_ENTRY).optional(),
});

export interface Entry extends SavedGroup {
  /** Between two guards' entries for one group, the later one stands. */
  readonly changedAt: number;
}

export type Entries = ReadonlyMap<GroupId, Entry>;

export type Decoded =
  | { readonly kind: 'readable'; readonly entries: Entries; readonly journal: readonly JournalEntry[] | undefined }
  | { readonly kind: 'damaged' | 'newer'; readonly cause: string };

export function encode(entries: Entries, journal?: readonly JournalEntry[]): Buffer {
  const groups = [...entries].map(([id, entry]) => ({ id, changedAt: entry.changedAt, ...fieldsOf(entry) }));
  const state = { version: VERSION, groups, journal };
  const data = Buffer.from(`${JSON.stringify(state)}\n`);
  if (data.length > MAX_STATE_BYTES) throw new Error(`the state is over ${MAX_STATE_BYTES / 2 ** 20} MiB`);
  return data;
}

/** Whether the two differ in nothing that is saved. */
export function savesAlike(a: SavedGroup, b: SavedGroup): boolean {
  const same = a.memory === b.memory && a.seenAt === b.seenAt;
  return same || JSON.stringify(fieldsOf(a)) === JSON.stringify(fieldsOf(b));
}

/** Takes JSON, gzipped or not. Never throws. */
export function decode(data: Buffer): Decoded {
  let value: unknown;
  try {
    const gzipped = data[0] === 0x1f && data[1] === 0x8b;
    value = parseJson(gzipped ? gunzipSync(data, { maxOutputLength: MAX_STATE_BYTES }) : data, 'it');
  } catch (error) {
    return { kind: 'damaged', cause: causeOf(error) };
  }
  const version = at(value, 'version');
  if (typeof version === 'number' && version > VERSION) {
    return { kind: 'newer', cause: `it has version ${version}, and this release reads up to ${VERSION}` };
  }
  const { data: state, error } = STATE.safeParse(value);
  const entries = new Map(state?.groups.map((group) => [group.id, entryOf(group)]));
  if (state) return { kind: 'readable', entries, journal: state.journal };
  return { kind: 'damaged', cause: `${error.issues[0]?.path.join('.') || 'its content'} is not valid` };
}

/** Timers and doubts are left out: after a restart the cloud is asked again. */
function fieldsOf({ memory, seenAt }: SavedGroup): Omit<z.infer<typeof GROUP>, 'id' | 'changedAt'> {
  const { identity, trusted, largestListSeen: shown, lastWritten, records, raise, lowering, ...more } = memory;
  const { lives, observedWrite, shield, shortSince: _, ...rest } = more;
  // A new field of `Memory` fails to compile here until it is saved or left out on purpose.
  rest satisfies Record<string, never>;
  const fields = { seenAt, identity, trusted, shown, lastWritten, observedWrite };
  const { deletes, departed }: Pick<z.infer<typeof GROUP>, 'deletes' | 'departed'> = { deletes: [], departed: [] };
  for (const [id, record] of records) {
    const { weight, nodeWentDown: unvouched = false } = record;
    const life = savedLife(lives?.get(id));
    if (record.is !== 'gone') {
      if (record.deleteSent) deletes.push({ id, ...record.deleteSent, confirmed: false, unvouched });
    } else if (record.why !== 'delete-accepted')
      departed.push({ id, at: record.at, weight, why: record.why, unvouched, life });
    else deletes.push({ id, at: record.at, weight, shrinks: false, confirmed: true, unvouched, life });
  }
  const members = membersOf(records).map(({ id, weight, identity, neverListed, markPaidFor }) => {
    return { id, weight, identity, neverListed, markPaidFor, life: savedLife(lives?.get(id)) };
  });
  const [raised, lowered] = [raise, lowering].map((each) => each && { target: each.to, at: each.at });
  return {
    ...fields,
    members,
    deletes,
    departed,
    raise: raised,
    lowering: lowered,
    shield: shield && savedShield(shield),
  };
}

/** A life that is over and reported is not saved. */
function savedLife(life: Life | undefined): z.infer<typeof LIFE> | undefined {
  if (!life || (life.end && !isPending(life))) return undefined;
  const { identity, arrivedAt, node, spot, closed, ran, named, end, targetFell } = life;
  return { identity, arrivedAt, node, spot, closed, ran, named, due: end && { at: end.at, targetFell } };
}

function savedShield({ ours, off }: Shield): z.infer<typeof GROUP>['shield'] {
  const ids = [...ours.keys()].sort();
  return { set: ids.filter((id) => ours.get(id) === 'set'), tried: ids.filter((id) => ours.get(id) === 'tried'), off };
}

function shieldIn({ shield }: z.infer<typeof GROUP>): Shield | undefined {
  const claims = (['tried', 'set'] as const).flatMap(
    (claim) => shield?.[claim].map((id) => [id, claim] as const) ?? [],
  );
  return shield && { ours: new Map(claims), off: shield.off };
}

function livesIn({ members, deletes, departed }: z.infer<typeof GROUP>): Lives | undefined {
  const lives = new Map<InstanceId, Life>();
  for (const { id, life } of [...departed, ...deletes, ...members]) {
    const { due, ...rest } = life ?? {};
    if (life) lives.set(id, { ...rest, targetFell: due?.targetFell, end: due && { at: due.at, stage: 'due' } });
  }
  return lives.size > 0 ? lives : undefined;
}

function entryOf(group: z.infer<typeof GROUP>): Entry {
  const { changedAt, seenAt, identity, trusted, shown: largestListSeen, lastWritten } = group;
  const [raise, lowering] = [group.raise, group.lowering].map((each) => each && { to: each.target, at: each.at });
  const records = new Map<InstanceId, InstanceRecord>();
  for (const { id, at, weight = 1, why = 'seen-leaving', unvouched = false } of group.departed) {
    records.set(id, { is: 'gone', weight, at, why, nodeWentDown: unvouched });
  }
  for (const { id, life: _, ...member } of group.members) records.set(id, { is: 'listed', ...member });
  for (const { id, at, weight = 1, shrinks, confirmed, unvouched: nodeWentDown } of group.deletes) {
    const member = records.get(id);
    // After a raise, a new instance may have the id.
    const why = raise && raise.at > at ? 'deleted-by-name' : 'delete-accepted';
    if (confirmed) records.set(id, { is: 'gone', weight, at, why, nodeWentDown });
    else if (member?.is === 'listed') records.set(id, { ...member, deleteSent: { at, shrinks }, nodeWentDown });
  }
  const memory: Memory = { identity, trusted, largestListSeen, lastWritten, records, raise, lowering };
  return {
    changedAt,
    seenAt,
    memory: { ...memory, lives: livesIn(group), shield: shieldIn(group), observedWrite: group.observedWrite },
  };
}
