/**
 * Turns a call into what the policy is asked about: one `Write` for each group that the call touches.
 *
 * Each `Write` made here has its call attached, and no other code can attach one. So a Permit for a `Write` from
 * anywhere else, such as a made-up "harmless", holds nothing that can be sent.
 */
import { causeOf } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import type { GroupId, InstanceId, Write } from '../control/facts.ts';
import { onlyObserves } from '../control/mode.ts';
import { waitFor } from '../control/protocol.ts';
import { type Group, newGroup } from './groups.ts';
import { type Call, type Intent, type ReadIntent, type Sender, Unanswered, type WriteIntent } from './provider.ts';
import type { EngineDeps } from './surveyor.ts';

/** Who sends a call, and what the guard knows about its own calls that their bytes do not say. */
export interface Origin {
  readonly sender: Sender;
  /** The group of the instance that the call names. */
  readonly group?: GroupId;
  /** A new size is meant only for a group that still reads this size. */
  readonly from?: number | undefined;
  /** An operator has agreed that lifting protection may terminate instances. */
  readonly evenIfItTerminates?: boolean | undefined;
}

/** What a call does to one group. */
export interface Part {
  readonly group: Group;
  readonly write: Write;
}

export interface ClassifiedCall {
  readonly kind: 'write';
  readonly call: Call;
  readonly sender: Sender;
  /** Sorted by group, so that two calls cannot each hold a group that the other waits for. */
  readonly parts: readonly Part[];
  readonly namesGroup: boolean;
  /** The instances that it deletes, if their group is unknown. */
  readonly unownedIds: readonly InstanceId[];
}

interface Attachment {
  readonly classified: ClassifiedCall;
  readonly rewrite: WriteIntent['rewrite'];
}

const attachments = new WeakMap<Write, Attachment>();

/** The call behind a `Write`. Throws for a `Write` that classification did not make. */
export function attachmentOf(write: Write): Attachment {
  const attachment = attachments.get(write);
  if (!attachment) throw new Error('this Permit is for a write that was never classified, so it holds no call');
  return attachment;
}

/** Never rejects: a call that cannot be understood becomes a write that the policy refuses. */
export async function classify(
  deps: EngineDeps,
  call: Call,
  origin: Origin,
): Promise<{ readonly kind: 'pass' } | ReadIntent | ClassifiedCall> {
  const intent = await intentOf(deps, call, origin.sender);
  if (intent.kind === 'pass' || intent.kind === 'read') return intent;
  const intents = intent.kind === 'several' ? intent.writes : [intent];
  const found = await Promise.all(intents.map((each) => groupsOf(deps, call, each, origin)));

  const { unownedDeletes } = deps.groups;
  const lowersAgain =
    intent.kind === 'delete' && intent.lowers === 'per-name' && intent.ids.some((id) => unownedDeletes.has(id));
  if (lowersAgain && intent.rewrite && !onlyObserves(deps.policy)) {
    return classify(deps, intent.rewrite({ ...intent, lowers: 'never' }), origin);
  }
  const unownedIds = intent.kind === 'delete' && found[0]?.length === 0 ? intent.ids : [];
  unownedDeletes.note(call, unownedIds);

  const parts: Part[] = [];
  const namesGroup = intents.some(({ group }) => group !== undefined);
  const classified: ClassifiedCall = { kind: 'write', call, sender: origin.sender, parts, namesGroup, unownedIds };
  for (const [index, { rewrite, group: _, ...fields }] of intents.entries()) {
    const groups = found[index] ?? [];
    // A write of no known group is judged against an empty one, which is then thrown away.
    for (const group of groups.length > 0 ? groups : [newGroup('', '', 0)]) {
      const write = Object.freeze({ ...(groups.length > 0 ? withOrigin(fields, origin) : withoutGroup(fields)) });
      attachments.set(write, { classified, rewrite });
      parts.push({ group, write });
    }
  }
  Object.freeze(parts.sort((a, b) => (a.group.id < b.group.id ? -1 : 1)));
  return Object.freeze(classified);
}

async function intentOf({ provider, budget, groups, clock }: EngineDeps, call: Call, sender: Sender): Promise<Intent> {
  const ask = budget.budgetedCaller(() => 'write', waitFor(LIMITS.lookupMs, call.deadline ?? Infinity, clock.now()));
  try {
    const intent = await provider.classify(call, ask, sender);
    if ('ids' in intent && intent.ids.length > LIMITS.idsPerWrite) {
      throw new Error(`it names over ${LIMITS.idsPerWrite} instances`);
    }
    // Seen here, so that a group beyond the limit is refused like any other call that cannot be checked.
    for (const each of intent.kind === 'several' ? intent.writes : [intent]) {
      if ('group' in each && each.group !== undefined) groups.see(each.group);
    }
    return intent;
  } catch (error) {
    return { kind: error instanceof Unanswered ? 'lookup-failed' : 'unreadable', cause: causeOf(error) };
  }
}

/** Empty if no known group is touched, or if the guard cannot find out which is. */
async function groupsOf(deps: EngineDeps, call: Call, intent: WriteIntent, origin: Origin): Promise<Group[]> {
  const { groups, provider, budget } = deps;
  if (intent.kind === 'harmless') return [];
  try {
    const named = intent.group ?? origin.group;
    if (named !== undefined) return [groups.see(named)];
    if (!('ids' in intent || 'instance' in intent)) {
      const isAddressed = provider.concerns(call);
      return groups.all().filter(({ id }) => isAddressed(id));
    }
    const id = ('ids' in intent ? intent.ids[0] : intent.instance.id) ?? '';
    const ask = budget.budgetedCaller(() => 'write', LIMITS.ownerMs);
    const owner = groups.ownerOf(id)?.id ?? (await provider.cloud(call).owner?.(id, ask));
    return owner === undefined ? [] : [groups.see(owner)];
  } catch {
    return [];
  }
}

function withOrigin(write: Write, { from, evenIfItTerminates }: Origin): Write {
  if (write.kind === 'set' && from !== undefined) return { ...write, from };
  return write.kind === 'lift' && evenIfItTerminates ? { ...write, evenIfItTerminates } : write;
}

/** With no group there is no target to check. A delete is still judged by its Nodes, and no drop relies on a mark. */
function withoutGroup(write: Write): Write {
  if (write.kind === 'delete') return { ...write, kind: 'pick' };
  return write.kind === 'unmark' ? { kind: 'harmless' } : write;
}
