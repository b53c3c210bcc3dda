/** Sizes on the wire: insisting on one in a write, and correcting those in a JSON reply. */
import type { GroupId } from '../policy/facts.ts';
import type { Correction, Reading, Readings, Reply } from '../engine/provider.ts';
import { editJson, type JsonEdit } from '../transport/json.ts';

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
  return { readings, patch };
}
