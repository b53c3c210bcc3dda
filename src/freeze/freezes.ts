/** A freeze is the operator's brake: until it ends, no node of its groups is drained or removed. This is its saved form. */
import * as z from 'zod';
import { textAt } from '../transport/json.ts';

/** On the state's ConfigMap. Unlike a key of its data, an annotation can be read without the rest of the state. */
export const FREEZES_ANNOTATION = 'capacity-guard/freezes';

const time = z.number().min(0).max(8.64e15);

/** Fields that a later release adds are kept. Times are epoch milliseconds. */
const FREEZE = z.looseObject({
  id: z.string(),
  /** A group's name or id. Absent for a freeze of all groups. */
  group: z.string().optional(),
  since: time,
  until: time,
  reason: z.string().optional(),
  author: z.string().optional(),
  /** The leading guard's answer to the command. `complete`: it stops both drains and deletes. */
  receipt: z.object({ groups: z.number(), complete: z.boolean(), lines: z.array(z.string()) }).optional(),
  /** Set by `unfreeze`. The entry stays until the guard has taken its annotations off the Nodes. */
  ended: z.object({ at: time, author: z.string().optional() }).optional(),
  /** Its end is on record, or needs no record. */
  closed: z.boolean().optional(),
});

export type Freeze = z.infer<typeof FREEZE>;

/** Throws if the text is no list of freezes. */
export function parseFreezes(text: string | undefined): Freeze[] {
  return text === undefined ? [] : z.array(FREEZE).parse(JSON.parse(text));
}

/** The freezes in force that are saved on a ConfigMap, for a command that only reads. */
export function freezesIn(configMap: unknown, now: number): Freeze[] {
  try {
    const saved = parseFreezes(textAt(configMap, 'metadata', 'annotations', FREEZES_ANNOTATION));
    return saved.filter((freeze) => isActive(freeze, now));
  } catch {
    // The guard cannot read them either, and logs that.
    return [];
  }
}

export function isActive({ until, ended }: Freeze, now: number): boolean {
  return !ended && now < until;
}

/** Whether a freeze was given for this group name, or, without a name, for all groups. */
export function isFor(freeze: Freeze, group: string | undefined): boolean {
  return freeze.group?.toLowerCase() === group?.toLowerCase();
}

export function scopeOf({ group }: Pick<Freeze, 'group'>): string {
  return group ?? 'all groups';
}

/** Such as `gpu-pool until 2026-03-01T14:00:00Z, by maria: storage upgrade`. */
export function describeFreeze(freeze: Freeze): string {
  const { until, author, reason } = freeze;
  return `${scopeOf(freeze)} until ${timeOf(until)}${author ? `, by ${author}` : ''}${reason ? `: ${reason}` : ''}`;
}

export function timeOf(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+/, '');
}
