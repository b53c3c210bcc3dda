/** Gathers the accounts of instances that have gone, and puts a loss into words. */
import type { Account, InstanceId, LossCause } from '../control/facts.ts';
import { type Happening, type Loss, WAITS } from '../control/protocol.ts';
import type { Group } from './groups.ts';
import type { EngineDeps } from './surveyor.ts';
import { counted, someOf } from './words.ts';

export interface LossEvent {
  readonly type: 'instances-lost';
  readonly group: string;
  readonly cause: LossCause;
  readonly message: string;
  readonly instances: readonly Pick<Loss, 'id' | 'node'>[];
  /** The cloud's own words on the first of them. */
  readonly quote: string | undefined;
}

const WORDS: Record<LossCause, string> = {
  'outside-resize': 'a resize that did not come through the guard',
  evicted: 'a spot eviction',
  replaced: "the cloud's own replacement",
  'observed-write': 'a write that enforce mode would have refused',
  'busy-delete': 'a named delete of a node that was not drained',
  unknown: 'a cause that the guard could not tell',
};

/** Never rejects: what cannot be found out is left out. */
export async function inquire(deps: EngineDeps, group: Group, ids: readonly InstanceId[]): Promise<Happening> {
  const { provider, budget, inspector } = deps;
  const ask = budget.budgetedCaller(() => 'drop', WAITS.inquiry);
  const askCloud = async (): Promise<ReadonlyMap<InstanceId, Account['said']> | undefined> =>
    group.via && provider.cloud(group.via).whyEnded?.(group.id, ids, ask);
  const [said, drained] = await Promise.all([
    askCloud().catch(() => undefined),
    Promise.all(ids.map(async (id) => inspector?.drainedSince(id))),
  ]);
  const accounts = ids.map((id, index) => [id, { said: said?.get(id), drainedSince: drained[index] }] as const);
  return { type: 'inquiry-ended', accounts: new Map(accounts) };
}

export function lossEvent({ provider }: EngineDeps, group: string, cause: LossCause, lost: readonly Loss[]): LossEvent {
  const quote = lost.find((each) => each.quote)?.quote;
  const names = lost.map(({ id, node }) => (node ? `${node} (${id})` : id));
  const sentences = [
    `${group} lost ${counted(lost.length, 'instance')} to ${WORDS[cause]}: ${someOf(names)}.`,
    quote && `The cloud says: "${quote}"`,
    (cause === 'outside-resize' || cause === 'unknown') &&
      provider.auditLog &&
      `To find the caller, look in ${provider.auditLog}.`,
  ];
  const instances = lost.map(({ id, node }) => ({ id, node }));
  return { type: 'instances-lost', group, cause, message: sentences.filter(Boolean).join(' '), instances, quote };
}

export function unmatchedIn(group: string): string {
  return `No running instance of ${group} matches a Node, so the autoscaler may delete them as unregistered. Check the Nodes' spec.providerID, and that the guard watches their cluster`;
}
