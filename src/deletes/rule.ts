/** The rule for deletes by name: each named instance passes, or its delete is refused, held or paced. */
import type { Inspection, InstanceId, Naming, NodeWithPods, World } from '../control/facts.ts';
import { counted, counts, type Ledger } from '../kernel/ledger.ts';
import type { DeleteMemory, Sighting, WaitReason } from './state.ts';

/** In any span this long, a tenth of a group may go that runs behind a Node which is down. */
export const PACE_MS = 10 * 60_000;
/** A Node can register before any list has shown its instance. */
const LISTING_LAG_MS = 5 * 60_000;
/** An instance that no list has shown may have been running for any length of time. */
const NEVER_LISTED: Sighting = { listed: 'running', ran: true };

export type Risk = 'busy-node' | WaitReason;

export interface Ruling {
  readonly id: InstanceId;
  /** Its own Node. For the risk `unmatched-node`, the Node that may be its own. */
  readonly node: NodeWithPods | undefined;
  /** Why work may be lost with it. Undefined if none can be. */
  readonly risk: Risk | undefined;
  /** Why it must stay. Undefined if it may go. */
  readonly keptBy: Risk | 'frozen' | undefined;
}

export interface Grounds extends World {
  readonly ledger: Ledger;
  readonly memory: DeleteMemory;
  /** Undefined without a view of the Nodes. */
  readonly inspection: Inspection | undefined;
}

export function ruleOn({ ids, allOrNothing }: Naming, grounds: Grounds): Ruling[] {
  const { ledger, memory, inspection, frozen, now } = grounds;
  const named = new Set(ids);
  const hasJoined = (id: InstanceId): boolean => Boolean(inspection?.nodes.has(id) || sightingOf(id, memory).node);
  const hasFailed = (id: InstanceId): boolean =>
    counts(ledger, id) && !riskOf(id, grounds) && (!hasJoined(id) || sightingOf(id, memory).listed === 'down');
  // Such a group is of no use unless all of it runs, so the autoscaler removes it whole when one instance fails.
  const goesWhole = allOrNothing && counted(ledger).every(({ id }) => named.has(id)) && [...named].some(hasFailed);

  const lately = new Set([...memory.paced].filter(([, at]) => now - at < PACE_MS).map(([id]) => id));
  const size = counted(ledger).length + [...lately].filter((id) => !counts(ledger, id)).length;
  const allowance = Math.max(1, Math.floor(size / 10));

  const keptBy = (id: InstanceId, risk: Risk | undefined): Ruling['keptBy'] => {
    // An instance that never ran is an unfilled slot, which a frozen group may give up.
    if (frozen && (hasJoined(id) || sightingOf(id, memory).ran)) return 'frozen';
    if (goesWhole) return undefined;
    if (risk !== 'busy-node' && memory.holds.get(id)?.released) return undefined;
    if (risk !== 'paced') return risk;
    if (lately.size < allowance) lately.add(id);
    return lately.has(id) ? undefined : risk;
  };
  return [...named].map((id) => {
    const risk = riskOf(id, grounds);
    const node = risk === 'unmatched-node' ? inspection?.unmatched : inspection?.nodes.get(id);
    return { id, node, risk, keptBy: keptBy(id, risk) };
  });
}

/** The first line that applies decides. */
function riskOf(id: InstanceId, { ledger, memory, inspection, config }: Grounds): Risk | undefined {
  const [seen, node] = [sightingOf(id, memory), inspection?.nodes.get(id)];
  if (node?.ready && node.pods?.length) return 'busy-node';
  if (seen.endedInstead !== undefined) return 'wrong-instance-ended';
  // A guard with no cluster cannot know, and an instance that is on its way out has nothing left to lose.
  if (!config.hasWitness || ledger.entries.get(id)?.gone) return undefined;
  if (!inspection) return 'no-view-of-nodes';
  if (node?.ready) return node.pods || node.tainted ? undefined : 'pods-not-listed';

  // An instance that the last list showed as starting may have joined since.
  const runs = seen.listed !== 'down';
  if (node) return runs && !node.shutDown && node.pods?.length !== 0 ? 'paced' : undefined;
  const earliestNode = (seen.newSince ?? -Infinity) - LISTING_LAG_MS;
  if (seen.ran && inspection.unmatched && inspection.unmatched.createdAt >= earliestNode) return 'unmatched-node';
  if (runs && seen.ran && seen.newSince === undefined && !memory.matched) return 'group-never-joined';
  return runs && seen.node && seen.node !== 'deleted-empty' ? 'paced' : undefined;
}

function sightingOf(id: InstanceId, { sightings }: DeleteMemory): Sighting {
  return sightings.get(id) ?? NEVER_LISTED;
}
