/** How the memory of deletes by name is saved. A field may be added if it is optional. */
import * as z from 'zod';
import type { InstanceId } from '../control/facts.ts';
import { type DeleteMemory, type Sighting, WAIT_REASONS } from '../deletes/state.ts';
import { list, time } from './fields.ts';

/** It is saved with its instance, so that the id is written only once. */
export const SIGHTING = z.object({
  newSince: time.optional(),
  listed: z.enum(['starting', 'running', 'down', 'absent']),
  ran: z.boolean(),
  node: z.enum(['present', 'deleted-empty', 'deleted-with-work']).optional(),
  deleted: z.object({ at: time, accepted: z.boolean() }).optional(),
  endedInstead: z.string().optional(),
});

export const DELETES = z.object({
  matched: z.boolean(),
  holds: list(
    z.object({
      id: z.string(),
      reason: z.enum(WAIT_REASONS),
      since: time,
      lastAskedAt: time,
      node: z.string().optional(),
      released: z.boolean().optional(),
    }),
  ),
  paced: list(z.object({ id: z.string(), at: time })),
});

export function saveDeletes({ matched, holds, paced }: DeleteMemory): z.infer<typeof DELETES> {
  return {
    matched,
    holds: [...holds].map(([id, hold]) => ({ id, ...hold })),
    paced: [...paced].map(([id, at]) => ({ id, at })),
  };
}

export function loadDeletes(
  { matched, holds, paced }: z.infer<typeof DELETES>,
  instances: readonly { readonly id: InstanceId; readonly sighting?: Sighting | undefined }[],
): DeleteMemory {
  return {
    sightings: new Map(instances.flatMap(({ id, sighting }) => (sighting ? [[id, sighting] as const] : []))),
    matched,
    holds: new Map(holds.map(({ id, ...hold }) => [id, hold])),
    paced: new Map(paced.map(({ id, at }) => [id, at])),
  };
}
