/** Reads a group that was saved in format 1. */
import * as z from 'zod';
import { list, size, time } from './fields.ts';
import { GONE_REASON, type SavedMemory, SHIELD } from './saved-group.ts';
import { HISTORY, OBSERVED_WRITE } from './saved-losses.ts';

const write = z.object({ target: size, at: time }).transform(({ target, at }) => ({ to: target, at }));
const named = z.object({ id: z.string(), life: HISTORY.optional() });
const dated = named.extend({ at: time, weight: size.default(1) });

const GROUP = z.object({
  id: z.string(),
  changedAt: time,
  seenAt: time,
  identity: z.string().optional(),
  trusted: size.optional(),
  shown: size.optional(),
  lastWritten: size.optional(),
  members: list(
    named.extend({
      weight: size,
      identity: z.string().optional(),
      neverListed: z.boolean().optional(),
      markPaidFor: size.optional(),
    }),
  ),
  /** An instance whose delete is `confirmed` is not among the members. `unvouched`: its Node has been down since. */
  deletes: list(dated.extend({ shrinks: z.boolean(), confirmed: z.boolean(), unvouched: z.boolean() })),
  departed: list(dated.extend({ why: GONE_REASON.default('seen-leaving'), unvouched: z.boolean().default(false) })),
  raise: write.optional(),
  lowering: write.optional(),
  observedWrite: OBSERVED_WRITE.optional(),
  shield: SHIELD.optional(),
});

export const GROUP_OF_VERSION_1 = GROUP.transform((group) => {
  const { id, changedAt, seenAt, identity, raise, observedWrite, shield } = group;
  const sizes = { target: group.trusted, longestList: group.shown, lastAccepted: group.lastWritten };
  const memory = {
    identity,
    ...sizes,
    lastSent: group.lowering,
    raise,
    instances: instancesOf(group),
    observedWrite,
    shield,
  };
  return { id, changedAt, seenAt, ...memory };
});

function instancesOf({ members, deletes, departed, raise }: z.infer<typeof GROUP>): SavedMemory['instances'] {
  const instances = new Map<string, SavedMemory['instances'][number]>();
  for (const { id, weight, at, why, unvouched, life } of departed) {
    instances.set(id, { id, weight, gone: { at, why }, nodeWentDown: unvouched, history: life });
  }
  for (const { markPaidFor, life, ...member } of members) {
    instances.set(member.id, { ...member, markUsedFor: markPaidFor, history: life });
  }
  for (const { id, weight, at, shrinks, confirmed, unvouched: nodeWentDown, life } of deletes) {
    const member = instances.get(id);
    // After a raise, a new instance may have the id.
    const why = raise && raise.at > at ? 'deleted-by-name' : 'delete-accepted';
    if (confirmed) instances.set(id, { id, weight, gone: { at, why }, nodeWentDown, history: life });
    else if (member && !member.gone) instances.set(id, { ...member, deleteSent: { at, shrinks }, nodeWentDown });
  }
  return [...instances.values()];
}
