/**
 * When an instance's end can be judged. That is when its Node has stopped serving for good: until then it may still be
 * drained, the Node may only be flapping, or the cloud's list may be wrong.
 */
import type { Follower } from '../control/protocol.ts';
import { NODE_LAG_MS } from '../kernel/ledger.ts';
import { hasLongRun, nodeOf } from './nodes.ts';
import { type History, isDecided, type LossState } from './state.ts';
import { followsHarmfulWrite } from './writes.ts';

type Turn = Follower<LossState>;

/** Kubernetes evicts the pods of an unready Node after 5 minutes. A Node that is down for twice that is not flapping. */
const GIVE_UP_MS = 10 * 60_000;

/** `judge-if-silent`: its Node is still Ready, so it is judged only if its kubelet has stopped renewing its Lease. */
export type Step = 'wait' | 'no-loss' | 'judge' | 'judge-if-silent';

/** What the group's other instances show. It is worked out once for each event. */
export interface Others {
  readonly someHaveNodes: boolean;
  /** The list lacks an instance whose Node is Ready. Either that Node is about to go down, or the list is wrong. */
  readonly listIsInDoubt: boolean;
}

export function othersIn({ state }: Turn): Others {
  const withNodes = [...state.histories.values()].filter(({ node }) => node !== undefined);
  const isUnexplained = (history: History): boolean =>
    history.missingSince !== undefined && (history.end?.shown ?? 'absent') === 'absent' && !isDecided(history);
  return {
    someHaveNodes: withNodes.length > 0,
    listIsInDoubt: withNodes.some((history) => history.downSince === undefined && isUnexplained(history)),
  };
}

export function nextStep(history: History, id: string, others: Others, turn: Turn): Step {
  const { named, end, downSince, node } = history;
  if (!end && downSince === undefined) return 'wait';
  // A delete was checked when it went out. It neither explains nor excuses a Node that had stopped before.
  const followsDelete = named !== undefined && named.at < (downSince ?? Infinity);
  if (named?.loss && (end || followsDelete)) return 'judge';
  if (followsDelete) return 'no-loss';
  if (node === undefined) return ranWithoutNode(history, others, turn) ? 'judge' : 'no-loss';
  if (end?.shown === 'ended') return 'judge';
  if (!turn.nodes) return end && turn.now - end.at > GIVE_UP_MS ? 'judge' : 'wait';
  return downSince === undefined ? whileNodeIsReady(history, turn) : whileNodeIsDown(history, id, others, turn);
}

function whileNodeIsReady(history: History, { config, state }: Turn): Step {
  const { end, targetFell, closedBeforePicked } = history;
  // A Lease can be late, so a list that lacks a Ready Node's instance must first outlast the Node's usual lag.
  if (end?.shown === 'absent') return (state.listedAt ?? 0) - end.at >= NODE_LAG_MS ? 'judge-if-silent' : 'wait';
  // A drain that comes now will not excuse these, so their pods are looked up before it has moved them.
  const pickedBlindly = followsHarmfulWrite(history, state) || (config.drainsOnDelete && targetFell);
  return pickedBlindly && !closedBeforePicked ? 'judge' : 'judge-if-silent';
}

function whileNodeIsDown(history: History, id: string, others: Others, turn: Turn): Step {
  const { end, served, downSince = turn.now, listedAt = -Infinity, missingSince = Infinity } = history;
  const hasLasted = turn.now - downSince > GIVE_UP_MS;
  if (!end)
    return served && (hasLasted || (isStopped(history, id, turn) && missingSince === Infinity)) ? 'judge' : 'wait';
  if (end.shown === 'leaving' || hasLasted || (nodeOf(history, id, turn)?.deleted ?? true)) return 'judge';
  // A wrong list can meet a flapping Node. If the instance has really gone, both began at about the same time.
  const beganTogether = listedAt - downSince < NODE_LAG_MS && downSince - missingSince < 2 * NODE_LAG_MS;
  return beganTogether && !others.listIsInDoubt ? 'judge' : 'wait';
}

/** The cloud's list, or the taint that its controller puts on the Node, says that the VM is switched off. */
export function isStopped(history: History, id: string, turn: Turn): boolean {
  return history.health === 'stopped' || nodeOf(history, id, turn)?.shutDown === true;
}

/** An instance that never joined the cluster is no loss. Where Nodes cannot show that, the cloud's word counts. */
function ranWithoutNode(history: History, { someHaveNodes }: Others, turn: Turn): boolean {
  if (history.health === 'joined' || hasLongRun(history, turn)) return true;
  return history.ran === true && (!turn.config.hasWitness || !turn.nodes || !someHaveNodes);
}
