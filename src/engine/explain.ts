/** A verdict in numbers and in words, for logs and callers. It never gives a command that would do the damage. */
import { causeOf } from '../lib/errors.ts';
import type { Undrained } from '../control/busy.ts';
import { weightOf, type World, type Write } from '../control/facts.ts';
import { type Floor, floorWithout } from '../control/floor.ts';
import type { Effect, GroupState } from '../control/protocol.ts';
import { type Memory, membersOf } from '../control/records.ts';
import { type Reason, targetOf, type Verdict } from '../control/verdict.ts';
import { counted, someOf } from './words.ts';

/** A write event lists no more ids than this. */
const IDS_LOGGED = 100;

/** The floor and every number that went into it, under the names that `status --json` and the logs use. */
export interface Evidence
  extends
    Pick<Floor, 'decidedBy' | 'terms'>,
    Pick<Floor['counts'], 'reading' | 'trusted' | 'listed' | 'members' | 'surge' | 'settling' | 'suspect'> {
  readonly floor: number;
  /** The floor without its term `raise-settling`. */
  readonly held: number;
  /** The weight of the members that have a Ready Node. */
  readonly vouched: number;
  /** Counts: of all members, and of those that the census lacks. */
  readonly instances: number;
  readonly missing: number;
}

export function evidenceOf(floor: Floor, { records }: Memory, { nodes }: World): Evidence {
  const { size, decidedBy, terms, counts } = floor;
  const { reading, trusted, listed, members, surge, settling, suspect } = counts;
  const all = membersOf(records);
  const numbers = { floor: size, decidedBy, terms, reading, trusted, listed, members, surge, settling, suspect };
  return {
    ...numbers,
    held: floorWithout(floor, 'raise-settling'),
    vouched: weightOf(all.filter(({ id }) => nodes?.states.get(id) === 'ready')),
    // A write's floor leaves out the instances that it names, which weigh 1 each.
    instances: all.length - (weightOf(all) - members),
    missing: all.filter(({ is }) => is === 'unlisted').length,
  };
}

export interface WriteEvent {
  readonly type: 'write';
  readonly group: string;
  readonly outcome: Verdict['outcome'] | 'would_refuse' | 'would_wait';
  readonly message: string;
  /** The name of the rule that decided. */
  readonly reason?: Reason;
  /** A raise that went out before the store had saved it. */
  readonly unsaved?: true | undefined;
  /** A size repair that the guard did not let through, which ends the autoscaler's loop. */
  readonly stopsLoop?: true | undefined;
  /** The ids that it names. */
  readonly instances?: readonly string[] | undefined;
  /** It names an instance whose Node has not been drained. */
  readonly undrained?: true | undefined;
  readonly evidence?: Evidence | undefined;
}

export function eventOf(
  { name, state }: { readonly name: string; readonly state: GroupState },
  write: Write,
  answer: Extract<Effect, { type: 'forward' | 'refuse' }>,
  world: World,
): WriteEvent {
  const { verdict } = answer;
  const { reason, floor } = verdict;
  const observed = answer.type === 'forward' && !answer.enforced && verdict.outcome !== 'forwarded';
  // A deferral is routine in enforce mode, so in observe mode it must not count as a refusal either.
  const stopped = observed && /refused|unverifiable/.test(verdict.outcome);
  // A list that shows nothing at all is more likely a fault than an eviction, but for spot instances.
  const allSpot = (): boolean => [...(state.memory.lives?.values() ?? [])].every(({ spot }) => spot);
  const waits = verdict.harmlessIfGone && (floor?.counts.listed !== 0 || allSpot());
  const outcome = stopped ? (waits ? 'would_wait' : 'would_refuse') : verdict.outcome;
  if ('cause' in write || 'name' in write) {
    const what =
      'name' in write
        ? `${causeOf(write.name)}: it cannot tell whether this call removes instances`
        : `a call that it cannot check: ${write.cause}`;
    const message = `capacity-guard ${observed ? `would refuse ${what}` : `refused ${what}. Nothing was changed.`}`;
    return { type: 'write', group: '', outcome, reason, message };
  }
  const evidence = floor && evidenceOf(floor, state.memory, world);
  const unsaved = (answer.type === 'forward' && answer.unsaved) || undefined;
  const inEnforceMode = observed ? 'Observe mode, so the write was forwarded as it came. In enforce mode: ' : '';
  const message =
    (outcome === 'would_wait' && evidence
      ? `capacity-guard forwarded the request to ${describe(name, write, verdict.target)}, which is harmless if the ${counted(evidence.missing, 'instance')} that the cloud no longer lists have gone. Enforce mode would have waited for that to be confirmed`
      : inEnforceMode + explain(name, write, verdict, evidence)) +
    (unsaved ? '. It was not saved first, so a restart now would forget it' : '');
  const stopsLoop = (answer.type === 'refuse' && verdict.sizeRepair) || undefined;
  const named = 'ids' in write && {
    instances: write.ids.slice(0, IDS_LOGGED),
    undrained: verdict.undrained && (true as const),
  };
  return { type: 'write', group: name, outcome, reason, message, unsaved, stopsLoop, ...named, evidence };
}

const STARTING = 'instances may be starting that are not listed yet. It will pass once they have settled';
const IN_ROLLOUT =
  'A rollout is under way, so a drop may take any Machine. To end it, delete the old Machines or roll the change back.';
const STOPS_LOOP =
  "While its size repair is refused, the autoscaler's loop is stopped for every group. To free it, delete the instances that have no Node by name, or get them to join.";
const CAUSES: Partial<Record<Reason, string>> = {
  'raise-settling': STARTING,
  'launch-under-way': STARTING,
  'size-changed': 'its size has changed meanwhile',
  'not-enforcing': 'it sends no write of its own in observe mode or during a pause',
  'parked-instances': 'deleting the group would also end standby, retained or warm instances',
  'ambiguous-marks':
    'more Machines are marked for deletion, or missing from the list, than the drop would take, so it may take a busy one',
  'mark-in-use': 'the size was lowered for this Machine, and without its mark any other could be deleted',
  'not-its-protection': 'the guard did not set that protection',
  'shield-off': 'an operator has turned the shield off for this group',
  'would-terminate': 'the group stands above its target, so the cloud would terminate instances',
  'may-be-running': 'the Machine may be running',
  'already-paid': 'it would lower the target again for instances that are already leaving',
  'no-reading': 'the provider reports no size to add it to',
  'queue-full': 'earlier calls about this group have not finished',
  'caller-left': 'the caller stopped waiting',
};

function explain(group: string, write: Write, verdict: Verdict, evidence: Evidence | undefined): string {
  const { outcome, reason, detail, target = targetOf(write, undefined) } = verdict;
  const action = describe(group, write, target);
  const undrained = verdict.undrained && undrainedWords(verdict.undrained);
  if (outcome === 'forwarded') {
    const cut = verdict.cutTo ? ', without lowering the target for it a second time' : '';
    return `capacity-guard forwarded the request to ${action}${cut}${undrained ? `, though ${undrained}` : ''}`;
  }
  const rule = `Rule: ${reason}${evidence && !CAUSES[reason] ? `, by the term ${termOf(evidence)}` : ''}.`;
  const pointer = `${rule} Evidence: capacity-guard status ${/^[\w./:-]+$/.test(group) ? group : '<group>'}`;
  if (outcome === 'clamped' && evidence) {
    return `capacity-guard cut a decrease of ${group} short at ${target}: ${holdings(evidence)}. ${pointer}`;
  }
  const verb =
    { refused: 'refused', deferred: 'deferred the request' }[String(outcome)] ?? 'could not verify the request';
  const cause = undrained ?? CAUSES[reason] ?? (evidence ? damage(write, verdict, evidence) : detail);
  const advice = [verdict.inRollout && IN_ROLLOUT, verdict.sizeRepair && STOPS_LOOP].filter(
    () => outcome === 'refused',
  );
  return [`capacity-guard ${verb} to ${action}: ${cause}. Nothing was changed.`, ...advice, pointer]
    .filter(Boolean)
    .join(' ');
}

/** A write that falls short of the other terms too is refused for them, whatever a raise adds. */
function termOf({ terms, held, decidedBy }: Evidence): string {
  return Object.entries(terms).find(([, size]) => size === held)?.[0] ?? decidedBy;
}

function describe(group: string, write: Write, target: number | undefined): string {
  if ('ids' in write) return `delete ${counted(write.ids.length, 'instance')} of ${group || 'an unknown group'}`;
  if ('instance' in write) return `${write.kind} ${causeOf(write.instance.id)} of ${group}`;
  if (write.kind === 'add' && target === undefined) return `change ${group} by ${write.delta}`;
  if ('instances' in write) return `${write.kind === 'lift' ? 'unprotect' : 'protect'} instances of ${group}`;
  if (write.kind === 'harmless') return 'make a change';
  return `${write.kind === 'cap' ? 'limit' : 'set'} ${group} to ${target}`;
}

function damage(write: Write, { reason, target = 0 }: Verdict, evidence: Evidence): string {
  const { members, instances, held, trusted, reading } = evidence;
  if (reason === 'unconfirmed')
    return `${holdings(evidence)}, and the cloud has not confirmed that enough of them are gone`;
  if (target >= members) return `its instance list looks incomplete, and its last trusted size is ${trusted}`;
  const lost = `${Math.min(members, held) - Math.max(0, target)}${members === instances ? '' : ' units'}`;
  const misread = `the provider reads its size as ${reading} while `;
  if (write.kind === 'delete')
    return `${misread}${counted(instances, 'instance')} would remain, so ${lost} more could be deleted`;
  return `${write.kind === 'add' && reading !== members ? misread : ''}${holdings(evidence)}, so ${lost} would be deleted`;
}

function holdings({ members, instances }: Evidence): string {
  return `it has ${counted(instances, 'instance')}${members === instances ? '' : ` (${members} units)`}`;
}

/** The same for any order of the names, so that a call which is tried again counts as a repeat. */
function undrainedWords(undrained: readonly Undrained[]): string {
  const each = undrained
    .toSorted((a, b) => Number(b.loss === 'busy-delete') - Number(a.loss === 'busy-delete') || (a.id < b.id ? -1 : 1))
    .map(({ id, node, pods, loss }) => {
      if (node === undefined && !loss) return `the guard has no view of the Nodes to show that ${id} was drained`;
      if (node === undefined) return `${id} runs, and its Node may be one that has no matching provider id`;
      const work = !pods
        ? 'its pods could not be listed'
        : pods.length > 0
          ? `runs ${someOf(pods)}`
          : 'has no pod to lose';
      return `Node ${node} is Ready, has not been drained, and ${work}`;
    });
  const more = each.length > 2 ? `; and ${counted(each.length - 2, 'more node')}` : '';
  return each.slice(0, 2).map(causeOf).join('; ') + more;
}

export function unmatchedIn(group: string): string {
  return `No running instance of ${group} matches a Node, so the autoscaler may delete them as unregistered. Check the Nodes' spec.providerID, and that the guard watches their cluster`;
}
