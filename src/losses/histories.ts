/** Each instance's history from first sight to its end, so that a loss is reported once. */
import { type Instance, type InstanceId, weightOf, type World } from '../control/facts.ts';
import type { Follower } from '../control/protocol.ts';
import { differ } from '../kernel/facts.ts';
import { REMEMBER_MS } from '../kernel/ledger.ts';
import { counted, type Entry, isMissing, NODE_LAG_MS } from '../kernel/ledger.ts';
import type { Closed, Histories, History, LossState } from './state.ts';

/** An instance that still has no Node after this long is not just booting. */
const JOIN_MS = 15 * 60_000;

/** Follows the change from one ledger to the next. `rows` are those of the list that has just come in. */
export function followHistories(
  world: Follower<LossState>,
  rows: ReadonlyMap<InstanceId, Instance>,
): Map<InstanceId, History> {
  const { now, census, before, ledger: after, state } = world;
  const recreated = differ(before.identity, after.identity);
  const owed = counted(before).filter(({ deleteSent }) => deleteSent?.shrinks);
  const fell = census?.reading !== undefined && census.reading < (before.target ?? 0) - weightOf(owed);
  const histories = new Map<InstanceId, History>();
  for (const id of new Set([...before.entries.keys(), ...after.entries.keys(), ...state.histories.keys()])) {
    const [was, is, row] = [before.entries.get(id), after.entries.get(id), rows.get(id)];
    let history = state.histories.get(id) ?? (isCounted(was) ? { ran: true } : undefined);
    if (history && !history.end) history = withNode(history, id, world);
    if (history && !history.end && isCounted(is) && differ(history.identity, row?.identity)) {
      // The id is another VM's now, so the one that had it needs a key of its own until it is reported.
      histories.set(`${id}${SUCCEEDED}`, ended({ ...history, targetFell: history.targetFell || fell }, was, now));
      history = undefined;
    }
    if (history?.end && isListed(is) && row) history = backAgain(history, row, now);
    if (!history && isCounted(is))
      history = withNode({ arrivedAt: before.target === undefined ? undefined : now }, id, world);
    if (!history || (!is && !recreated && !isPending(history))) continue;

    history = { ...history, spot: census?.spot || history.spot };
    if (isListed(is) && !history.end) {
      // A restart lists every member again, so only a row ends the doubt.
      if (row)
        history = {
          ...history,
          ...seenIn(row, history),
          listedAt: now,
          missingSince: undefined,
          targetFell: undefined,
        };
    } else {
      const targetFell = census && (history.targetFell || fell);
      history = { ...history, missingSince: history.missingSince ?? now, targetFell: targetFell ?? history.targetFell };
      if (!history.end && !isCounted(is))
        history = is?.gone?.why === 'left-group' ? closed(history, now) : ended(history, was, now);
    }
    histories.set(id, history);
  }
  return histories;
}

/** For a group that no list speaks of any more, as when someone has deleted it: a Node that is deleted ends its history. */
export function endByNodes(histories: Histories, world: World): Histories {
  const { now, nodes } = world;
  const withNodes = [...histories].filter(([, { node, end }]) => node !== undefined && !end);
  const deleted = withNodes.filter(([id]) => nodes && (nodes.known?.get(id)?.deleted ?? !nodes.states.has(id)));
  const [end, targetFell] = [{ at: now, stage: 'due' } as const, deleted.length === withNodes.length || undefined];
  const over = deleted.map(([id, history]): [InstanceId, History] => [
    id,
    { ...withNode(history, id, world), targetFell, end },
  ]);
  return over.length > 0 ? new Map([...histories, ...over]) : histories;
}

/** Ends the key of a history whose id another VM has taken. */
export const SUCCEEDED = '\n(earlier)';

function isCounted(entry: Entry | undefined): boolean {
  return entry !== undefined && !entry.gone;
}

function isListed(entry: Entry | undefined): boolean {
  return entry !== undefined && !entry.gone && !isMissing(entry);
}

/** While the instance is missing, a Node under its id may be a successor's. */
function withNode(history: History, id: InstanceId, { nodes }: World): History {
  const { named, missingSince } = history;
  const node = nodes?.known?.get(id);
  const back = named?.node === 'closed' ? node?.closed === false : nodes?.states.get(id) === 'ready';
  return {
    ...history,
    node: missingSince === undefined ? (node?.name ?? history.node) : (history.node ?? node?.name),
    spot: node?.spot || history.spot,
    closed: node ? node.closed || undefined : history.closed,
    named: named?.node && back ? { ...named, node: 'back' } : named,
  };
}

function seenIn({ identity, health = 'running' }: Instance, { ran }: History): History {
  return { identity, health, ran: ran || health === 'running' || health === 'joined' };
}

/** A stale list may show an instance that has gone, and it must not be counted twice. Undefined: a new history begins. */
function backAgain(history: History, { identity, health }: Instance, now: number): History | undefined {
  const isNew =
    differ(history.identity, identity) || health === 'starting' || now - (history.end?.at ?? 0) >= REMEMBER_MS;
  if (isNew) return isPending(history) ? history : undefined;
  return history.end?.stage === 'asked' || history.end?.stage === 'reported' ? history : { ...history, end: undefined };
}

/** A delete that was saved first may be all that a restart knows of the write. */
function ended(history: History, was: Entry | undefined, now: number): History {
  const named = history.named ?? (was?.deleteSent ? { at: was.deleteSent.at } : undefined);
  return { ...history, named, end: { at: now, stage: 'due' } };
}

export function closed(history: History, now: number, stage: Closed = 'excused'): History {
  return { ...history, end: { at: history.end?.at ?? now, stage } };
}

/** It has gone, and whether that is a loss is still open. */
export function isPending({ end }: History): boolean {
  return end?.stage === 'due' || end?.stage === 'asked';
}

/** The list has lacked it for longer than a dead instance's Node stays Ready, and its Node is Ready. */
export function outlivesItsAbsence(id: InstanceId, histories: Histories, { now, nodes }: World): boolean {
  return nodes?.states.get(id) === 'ready' && now - (histories.get(id)?.missingSince ?? now) >= NODE_LAG_MS;
}

/** The instances that run, and how many of them have no Node that the witness knows. */
export function countRunning(histories: Histories, { nodes }: World): { running: number; unmatched: number } {
  const running = [...histories].filter(([, history]) => !history.end && history.ran);
  return { running: running.length, unmatched: running.filter(([id]) => nodes && !nodes.states.has(id)).length };
}

/** No running instance matches a Node, though some have had their time to join. */
export function isUnmatched(histories: Histories, world: World): boolean {
  const { running, unmatched } = countRunning(histories, world);
  return unmatched === running && [...histories.values()].some((history) => !history.end && hasLongRun(history, world));
}

export function hasLongRun({ ran, arrivedAt = -Infinity }: History, { now }: World): boolean {
  return ran === true && now - arrivedAt >= JOIN_MS;
}
