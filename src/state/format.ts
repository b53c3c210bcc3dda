/**
 * Saved state, version 1. Every later release must open it, so it has a schema of its own and does not follow `Ledger`.
 * A later format must stay JSON with a higher `version`, in the same place: that is what keeps this release off it.
 */
import { gunzipSync } from 'node:zlib';
import * as z from 'zod';
import type { GroupId, Ledger } from '../policy/model.ts';
import { causeOf } from '../lib/errors.ts';
import type { SavedGroup } from '../engine/ports.ts';
import { at, parseJson } from '../transport/json.ts';

const VERSION = 1;
/** Before compression. Larger state is not saved. */
export const MAX_STATE_BYTES = 64 * 2 ** 20;

const size = z.number().nonnegative();
/** Epoch milliseconds. */
const time = z.number().nonnegative();
const change = z.object({ target: size, at: time });
const GROUP = z.object({
  id: z.string(),
  changedAt: time,
  seenAt: time,
  identity: z.string().optional(),
  trusted: size.optional(),
  shown: size.optional(),
  members: z.array(z.object({ id: z.string(), weight: size })),
  deletes: z.array(
    z.object({ id: z.string(), at: time, shrinks: z.boolean(), confirmed: z.boolean(), unvouched: z.boolean() }),
  ),
  departed: z.array(z.object({ id: z.string(), at: time })),
  raise: change.optional(),
  lowering: change.optional(),
});
const STATE = z.object({ version: z.literal(VERSION), groups: z.array(GROUP) });

export interface Entry extends SavedGroup {
  /** Between two guards' entries for one group, the later one stands. */
  readonly changedAt: number;
}

export type Entries = ReadonlyMap<GroupId, Entry>;

export type Decoded =
  | { readonly kind: 'readable'; readonly entries: Entries }
  | { readonly kind: 'damaged' | 'newer'; readonly cause: string };

export function encode(entries: Entries): Buffer {
  const groups = [...entries].map(([id, entry]) => ({ id, changedAt: entry.changedAt, ...fieldsOf(entry) }));
  const state: z.infer<typeof STATE> = { version: VERSION, groups };
  const data = Buffer.from(`${JSON.stringify(state)}\n`);
  if (data.length > MAX_STATE_BYTES) throw new Error(`the state is over ${MAX_STATE_BYTES / 2 ** 20} MiB`);
  return data;
}

/** Whether the two differ in nothing that is saved. */
export function savesAlike(a: SavedGroup, b: SavedGroup): boolean {
  return (
    (a.ledger === b.ledger && a.seenAt === b.seenAt) || JSON.stringify(fieldsOf(a)) === JSON.stringify(fieldsOf(b))
  );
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
  if (state) return { kind: 'readable', entries: new Map(state.groups.map((group) => [group.id, entryOf(group)])) };
  return { kind: 'damaged', cause: `${error.issues[0]?.path.join('.') || 'its content'} is not valid` };
}

/** Timers and doubts are left out: after a restart the cloud is asked again. */
function fieldsOf({ ledger, seenAt }: SavedGroup): Omit<z.infer<typeof GROUP>, 'id' | 'changedAt'> {
  const { identity, trusted, shown, members, deletes, departed, raise, lowering } = ledger;
  return {
    seenAt,
    identity,
    trusted,
    shown,
    members: [...members].map(([id, { weight }]) => ({ id, weight })),
    deletes: [...deletes].map(([id, { at, shrinks, confirmed, unvouched }]) => ({
      id,
      at,
      shrinks,
      confirmed,
      unvouched,
    })),
    departed: [...departed].map(([id, at]) => ({ id, at })),
    raise: raise && { target: raise.target, at: raise.at },
    lowering: lowering && { target: lowering.target, at: lowering.at },
    // A new field of `Ledger` fails to compile here until it is saved or left out on purpose.
  } satisfies Record<Exclude<keyof Ledger, 'suspect'> | 'seenAt', unknown>;
}

function entryOf(group: z.infer<typeof GROUP>): Entry {
  const { changedAt, seenAt, identity, trusted, shown, raise, lowering } = group;
  const members = new Map(group.members.map(({ id, weight }) => [id, { weight }]));
  const deletes = new Map(group.deletes.map(({ id, ...named }) => [id, named]));
  const departed = new Map(group.departed.map(({ id, at }) => [id, at]));
  return {
    changedAt,
    seenAt,
    ledger: { identity, trusted, shown, suspect: false, members, deletes, departed, raise, lowering },
  };
}
