/** How the state of loss reports is saved. A field may be added if it is optional. */
import * as z from 'zod';
import { type History, isDecided } from '../losses/state.ts';
import { list, size, time } from './fields.ts';

const flag = z.boolean().optional();
const text = z.string().optional();

/** Version 1 saved a part of these fields, so this schema opens both versions. */
export const HISTORY = z.object({
  identity: text,
  arrivedAt: time.optional(),
  ran: flag,
  spot: flag,
  node: text,
  nodeCreatedAt: time.optional(),
  instanceType: text,
  /** Only `false` is saved, and only for an instance that has a Node. */
  served: flag,
  downSince: time.optional(),
  closed: flag,
  predecessor: z.object({ identity: text, nodeCreatedAt: time.optional() }).optional(),
  /** Only version 1 has `node`. `back`: the Node returned to service after the write. */
  named: z.object({ at: time, loss: z.enum(['busy-delete', 'unknown']).optional(), node: text }).optional(),
  /** The cloud no longer counts the instance. Version 1 does not say how that was `shown`. */
  due: z.object({ at: time, targetFell: flag, shown: z.enum(['absent', 'leaving', 'ended']).optional() }).optional(),
  decided: z.object({ at: time, result: z.enum(['reported', 'no-loss']) }).optional(),
});

/** One instance of a loss in the record. */
export const LOST_INSTANCE = z.object({
  id: z.string(),
  node: text,
  instanceType: text,
  podCount: size.optional(),
  pods: list(z.object({ name: z.string(), owner: text })).optional(),
});

type Saved = z.infer<typeof HISTORY>;

export const OBSERVED_WRITE = z.object({ at: time, harmful: z.boolean() });

/** What changes with each list is left out, so that steady traffic causes no save. */
export function saveHistory(history: History | undefined): Saved | undefined {
  if (!history) return undefined;
  const { identity, arrivedAt, ran, spot, node, instanceType, downSince, closed, named } = history;
  const { predecessor, end, targetFell, inquiry } = history;
  const result = inquiry?.result === 'reported' ? 'reported' : 'no-loss';
  return {
    identity,
    arrivedAt,
    ran,
    spot,
    node,
    nodeCreatedAt: ifKnown(history.nodeCreatedAt),
    instanceType,
    served: node !== undefined && !history.served ? false : undefined,
    downSince,
    closed,
    predecessor: predecessor && { identity: predecessor.identity, nodeCreatedAt: ifKnown(predecessor.nodeCreatedAt) },
    named,
    due: end && { ...end, targetFell },
    decided: inquiry && isDecided(history) ? { at: inquiry.at, result } : undefined,
  };
}

export function loadHistory({ due, decided, named, served, ...rest }: Saved): History {
  return {
    ...rest,
    served: served ?? (rest.node === undefined ? undefined : true),
    closedBeforePicked: due ? undefined : rest.closed,
    named: named && (named.node !== 'back' || named.loss) ? { at: named.at, loss: named.loss } : undefined,
    missingSince: due?.at,
    targetFell: due?.targetFell,
    end: due && { at: due.at, shown: due.shown ?? 'ended' },
    inquiry: decided,
  };
}

/** A Node that does not say when it was created has the time Infinity, which JSON cannot hold. */
function ifKnown(at: number | undefined): number | undefined {
  return Number.isFinite(at) ? at : undefined;
}
