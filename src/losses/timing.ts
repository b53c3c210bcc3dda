/**
 * When an instance's end can be judged. That is when its Node has stopped serving for good: until then it may still be
 * drained, the Node may only be flapping, or the cloud's list may be wrong.
 */
import type { Follower } from '../control/protocol.ts';
import { NODE_LAG_MS } from '../kernel/ledger.ts';
import { hasLongRun, nodeOf } from './nodes.ts';
import type { History, LossState } from './state.ts';
import { followsHarmfulWrite } from './writes.ts';

type Turn = Follower<LossState>;

/** Kubernetes evicts the pods of an unready Node after 5 minutes. A Node that is down for twice that is not flapping. */
const GIVE_UP_MS = 10 * 60_000;

/** `judge-if-silent`: its Node is still Ready, so it is judged only if its kubelet has stopped renewing its Lease. */
export type Step = 'wait' | 'no-loss' | 'judge' | 'judge-if-silent';

export function nextStep(history: History, id: string, turn: Turn): Step {
  const { named, end, downSince, node } = history;
  if (!end && downSince === undefined) return 'wait';
  // The delete was checked when it went out. It excuses nothing if the Node had stopped before.
  if (named?.loss) return 'judge';
  if (named && named.at < (downSince ?? Infinity)) return 'no-loss';
  if (node === undefined) return ranWithoutNode(history, turn) ? 'judge' : 'no-loss';
  if (end?.shown === 'ended') return 'judge';
  if (!turn.nodes) return end && turn.now - end.at > GIVE_UP_MS ? 'judge' : 'wait';
  return downSince === undefined ? whileNodeIsReady(history, turn) : whileNodeIsDown(history, downSince, id, turn);
}

function whileNodeIsReady(history: History, { config, state, now }: Turn): Step {
  const { end, targetFell, closedBeforePicked } = history;
  // A Lease can be late, so a list that lacks a Ready Node's instance must first outlast the Node's usual lag.
  if (end?.shown === 'absent') return now - end.at >= NODE_LAG_MS ? 'judge-if-silent' : 'wait';
  // A drain that comes now will not excuse these, so their pods are looked up before it has moved them.
  const pickedBlindly = followsHarmfulWrite(history, state) || (config.drainsOnDelete && targetFell);
  return pickedBlindly && !closedBeforePicked ? 'judge' : 'judge-if-silent';
}

function whileNodeIsDown(history: History, downSince: number, id: string, turn: Turn): Step {
  const { end, served, listedAt = -Infinity, missingSince = Infinity } = history;
  const hasLasted = turn.now - downSince > GIVE_UP_MS;
  if (!end)
    return served && (hasLasted || (isStopped(history, id, turn) && missingSince === Infinity)) ? 'judge' : 'wait';
  if (end.shown === 'leaving' || hasLasted || (nodeOf(history, id, turn)?.deleted ?? true)) return 'judge';
  // A wrong list can meet a flapping Node. If the instance has really gone, both began at about the same time.
  const beganTogether = listedAt - downSince < NODE_LAG_MS && downSince - missingSince < 2 * NODE_LAG_MS;
  return beganTogether ? 'judge' : 'wait';
}

/** The cloud's list, or the taint that its controller puts on the Node, says that the VM is switched off. */
export function isStopped(history: History, id: string, turn: Turn): boolean {
  return history.health === 'stopped' || nodeOf(history, id, turn)?.shutDown === true;
}

/** An instance that never joined the cluster is no loss. Where Nodes cannot show that, the cloud's word counts. */
function ranWithoutNode(history: History, turn: Turn): boolean {
  const { config, nodes, state } = turn;
  if (history.health === 'joined' || hasLongRun(history, turn)) return true;
  if (!history.ran) return false;
  if (!config.hasWitness || !nodes) return true;
  for (const { node } of state.histories.values()) if (node !== undefined) return false;
  return true;
}
