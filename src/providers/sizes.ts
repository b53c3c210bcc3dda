/** Sizes on the wire: insisting on one in a write, and correcting those in a JSON reply. */
import type { GroupId } from '../control/facts.ts';
import type { Correction, Reading, Readings, Reply } from '../engine/provider.ts';
import { causeOf } from '../lib/errors.ts';
import { at, editJson, isObject, type JsonEdit, parseJson } from '../transport/json.ts';

const QUOTED = new Set(['name', 'tier', 'capacity', 'size', 'count', 'replicas']);

export interface Placed extends Reading {
  /** Of the number within the reply. */
  readonly path: JsonEdit['path'];
}

/** `size` is what the provider makes of the value that was `given` for the field `name`. */
export function requireSize(name: string, given: unknown, size: number | undefined): number {
  if (size !== undefined) return size;
  throw new Error(`${name} is ${given === undefined ? 'missing' : 'not a whole number from 0 up'}`);
}

export function jsonReadings(reply: Reply, readings: readonly Placed[]): Readings {
  const patch = (corrections: ReadonlyMap<GroupId, Correction>): Reply => {
    const edits = readings.flatMap(({ group, path }) => {
      const value = corrections.get(group)?.size;
      return value === undefined ? [] : [{ path, value }];
    });
    return { ...reply, body: editJson(reply.body, edits) };
  };
  // One parse serves every group, since a fault may hit them all.
  let quotes: Map<GroupId, string> | undefined;
  const quoteAll = (body: unknown): Map<GroupId, string> =>
    new Map(readings.map(({ group, path }) => [group, quoteAt(body, path)]));
  const quote = (group: GroupId): string | undefined =>
    (quotes ??= quoteAll(parseJson(reply.body, 'the reply'))).get(group);
  return { readings, patch, quote };
}

/** The object that holds the size, less every field that is not known to be harmless. */
function quoteAt(body: unknown, path: Placed['path']): string {
  const holder = path
    .slice(0, -1)
    .reduce((each, key) => (Array.isArray(each) ? each[Number(key)] : at(each, String(key))), body);
  const kept = Object.entries(isObject(holder) ? holder : {}).filter(
    ([key, value]) => QUOTED.has(key) && (value === null || typeof value !== 'object'),
  );
  return causeOf(`${path.slice(0, -1).join('.')}: ${JSON.stringify(Object.fromEntries(kept))}`);
}
