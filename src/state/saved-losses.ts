/** How the state of loss reports is saved. A field may be added if it is optional. */
import * as z from 'zod';
import { isPending } from '../losses/histories.ts';
import type { History } from '../losses/state.ts';
import { time } from './fields.ts';

export const HISTORY = z.object({
  identity: z.string().optional(),
  arrivedAt: time.optional(),
  node: z.string().optional(),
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
  /** The instance has gone, and has not been reported yet. */
  due: z.object({ at: time, targetFell: z.boolean().optional() }).optional(),
});

export const OBSERVED_WRITE = z.object({ at: time, harmful: z.boolean() });

/** The history of an instance whose end has been dealt with is not saved. */
export function saveHistory(history: History | undefined): z.infer<typeof HISTORY> | undefined {
  if (!history || (history.end && !isPending(history))) return undefined;
  const { identity, arrivedAt, node, spot, closed, ran, named, end, targetFell } = history;
  return { identity, arrivedAt, node, spot, closed, ran, named, due: end && { at: end.at, targetFell } };
}

export function loadHistory({ due, ...rest }: z.infer<typeof HISTORY>): History {
  return { ...rest, targetFell: due?.targetFell, end: due && { at: due.at, stage: 'due' } };
}
