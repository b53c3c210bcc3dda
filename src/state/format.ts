/**
 * Saved state, version 2. Every later release must open it and version 1, so it has a schema of its own and does not
 * follow the types in memory. An optional field may be added. A later format must stay JSON with a higher `version`
 * in the same place, because that is what keeps this release from overwriting it.
 */
import { gunzipSync } from 'node:zlib';
import * as z from 'zod';
import type { GroupId } from '../control/facts.ts';
import { isSame } from '../control/memory.ts';
import { type JournalEntry, WEIGHTS } from '../lib/journal.ts';
import { causeOf } from '../lib/errors.ts';
import type { SavedGroup } from '../engine/ports.ts';
import { at, parseJson } from '../transport/json.ts';
import { size, time } from './fields.ts';
import { loadMemory, MEMORY, saveMemory } from './saved-group.ts';
import { GROUP_OF_VERSION_1 } from './version-1.ts';

const VERSION = 2;
/** The last time that a `Date` can hold. */
const LAST_DATE = 8.64e15;
/** Before compression. Larger state is not saved. */
export const MAX_STATE_BYTES = 64 * 2 ** 20;

const text = z.string().optional();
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
const GROUP = MEMORY.extend({ id: z.string(), changedAt: time, seenAt: time });
const journal = z.array(JOURNAL_ENTRY).optional();
const STATE = z.discriminatedUnion('version', [
  z.object({ version: z.literal(VERSION), groups: z.array(GROUP), journal }),
  z.object({ version: z.literal(1), groups: z.array(GROUP_OF_VERSION_1), journal }),
]);

export interface Entry extends SavedGroup {
  /** Between two guards' entries for one group, the later one stands. */
  readonly changedAt: number;
}

export type Entries = ReadonlyMap<GroupId, Entry>;

export type Decoded =
  | { readonly kind: 'readable'; readonly entries: Entries; readonly journal: readonly JournalEntry[] | undefined }
  | { readonly kind: 'damaged' | 'newer'; readonly cause: string };

export function encode(entries: Entries, journal?: readonly JournalEntry[]): Buffer {
  const groups = [...entries].map(([id, { changedAt, seenAt, memory }]) => ({
    id,
    changedAt,
    seenAt,
    ...saveMemory(memory),
  }));
  const state = { version: VERSION, groups, journal };
  const data = Buffer.from(`${JSON.stringify(state)}\n`);
  if (data.length > MAX_STATE_BYTES) throw new Error(`the state is over ${MAX_STATE_BYTES / 2 ** 20} MiB`);
  return data;
}

/** Whether the two differ in nothing that is saved. */
export function savesAlike(a: SavedGroup, b: SavedGroup): boolean {
  if (a.seenAt !== b.seenAt) return false;
  return isSame(a.memory, b.memory) || JSON.stringify(saveMemory(a.memory)) === JSON.stringify(saveMemory(b.memory));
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
  const entries = new Map(
    state?.groups.map(({ id, changedAt, seenAt, ...saved }) => [id, { changedAt, seenAt, memory: loadMemory(saved) }]),
  );
  if (state) return { kind: 'readable', entries, journal: state.journal };
  return { kind: 'damaged', cause: `${error.issues[0]?.path.join('.') || 'its content'} is not valid` };
}
