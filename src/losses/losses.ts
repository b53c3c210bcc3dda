/** Which of the instances that have gone are losses, and why each went. */
import type { Account, Instance, InstanceId, LossCause, World } from '../control/facts.ts';
import type { Effect, Event, Follower, Loss } from '../control/protocol.ts';
import { differ } from '../kernel/facts.ts';
import { NODE_LAG_MS } from '../kernel/ledger.ts';
import {
  closed,
  endByNodes,
  followHistories,
  hasLongRun,
  isUnmatched,
  outlivesItsAbsence,
  SUCCEEDED,
} from './histories.ts';
import type { Histories, History, LossState, Name } from './state.ts';

type Turn = Follower<LossState>;

/** A write explains the end of an instance for this long. */
const EXPLAINS_MS = 10 * 60_000;
/** How long a loss waits for the census that would tell its cause. */
const CENSUS_WAIT_MS = 60_000;
/** While a write is known to be ending busy instances, a read takes a census if the last is older. */
const FOLLOW_UP_MS = 15_000;
/** After this long with no list of a group, its Nodes alone tell which instances have gone. */
const SILENT_MS = 5 * 60_000;

/** What is known of one instance that has gone. */
interface Case {
  readonly id: InstanceId;
  readonly history: History;
  readonly account: Account;
  readonly turn: Turn;
}

/** The first rule that gives a cause decides. `none`: it is no loss. */
export const CAUSES: Record<string, (of: Case) => LossCause | 'none' | false | undefined> = {
  'it was named though it was busy': ({ history }) => history.named?.loss === 'busy-delete' && 'busy-delete',

  // Cluster API, and a lifecycle hook on AWS, drain the victims of a resize once they are picked.
  'its Node was drained first': ({ history, account: { drainedSince: since, said }, turn: { config } }) => {
    if (since === undefined) return false;
    if (said?.cause === 'outside-resize') return since <= said.at && 'none';
    return (!config.drainsOnDelete || !history.targetFell || since <= (history.listedAt ?? -1)) && 'none';
  },

  'its Node was closed, and deleted too long ago to ask': ({ history, id, turn: { nodes } }) =>
    history.closed && !nodes?.states.has(id) && 'none',

  'it was named, and may have been busy': ({ history }) => history.named?.loss,

  'an unsafe write was let through': ({ history, turn }) => {
    const { at = -Infinity, harmful = false } = turn.state.observedWrite ?? {};
    return harmful && (history.end?.at ?? 0) >= at && 'observed-write';
  },

  // The target is the one that the guard let through, so the cloud made room for a launch that landed late.
  'it fell to a lowering that passed': ({ history, account: { said }, turn: { state, ledger, config, now } }) => {
    const lowered =
      config.launchesLate &&
      now - (state.loweredAt ?? -Infinity) < EXPLAINS_MS &&
      ledger.target === ledger.lastAccepted;
    return lowered && (said ? said.cause === 'outside-resize' : history.targetFell) && 'unknown';
  },

  'the cloud says why': ({ account: { said } }) => said?.cause,

  'it was a spot instance': ({ history, turn }) =>
    history.spot && (!history.targetFell || turn.config.evictionsShrink) && 'evicted',

  'the target fell with it': ({ history }) => history.targetFell && 'outside-resize',

  'the target stayed, and no write had named it': ({ history }) =>
    history.targetFell === false && !history.named && 'replaced',
};

/** Runs after each event, once the ledger has taken it in. */
export function followLosses(turn: Turn): void {
  const { state, event, census, ended, effects } = turn;
  if (event.type === 'restored') return;
  if (event.type === 'inquiry-ended') return onInquiry(turn, event.accounts);
  if (event.type === 'write-ended' && event.result === 'rejected' && ended?.kind === 'delete') {
    editHistories(turn, ended.ids, () => ({ named: undefined }));
  }
  const earlier = state.histories;
  const shown = event.type === 'list-seen' || event.type === 'census-ended' ? rowsOf(event) : [];
  if (turn.ledger !== turn.before) {
    state.histories = followHistories(turn, new Map(shown.map((row) => [row.id, row])));
    const unmatched = isUnmatched(state.histories, turn);
    if (unmatched && !state.unmatched) effects.push({ type: 'unmatched' });
    state.unmatched = unmatched;
  }
  if (census || event.type === 'list-seen' || state.heardAt === undefined) state.heardAt = turn.now;
  if (event.type === 'swept' && turn.now - state.heardAt >= SILENT_MS)
    state.histories = endByNodes(state.histories, turn);
  const outdated = event.type === 'list-seen' ? event.outdated : !census;
  weighObservedWrite(turn, earlier, outdated ? [] : shown);
  askAboutEnds(turn, event.type === 'size-read' && event.fresh);
}

function rowsOf(event: Extract<Event, { type: 'list-seen' | 'census-ended' }>): readonly Instance[] {
  return event.type === 'list-seen' ? event.instances : (event.census?.instances ?? []);
}

/** For each write as it goes out. */
export function noteSent(turn: Turn, { write, verdict, enforced }: Extract<Effect, { type: 'forward' }>): void {
  const { state, now } = turn;
  const { outcome, reason, target = Infinity, undrained = [] } = verdict;
  const lossOf = new Map(undrained.map(({ id, loss }) => [id, loss]));
  if ('ids' in write)
    editHistories(turn, write.ids, (id) => ({
      named: { at: now, loss: lossOf.get(id), node: outOfService(id, turn) },
    }));
  if (write.kind === 'unmark') editHistories(turn, [write.instance.id], () => ({ named: undefined }));
  const lowers = target < (turn.trusted ?? 0);
  if (lowers && write.kind !== 'delete') state.loweredAt = now;
  const unsafe = outcome !== 'forwarded' && outcome !== 'deferred' && reason !== 'busy-node';
  if (enforced || !unsafe || (reason === 'census-failed' && !lowers)) return;
  const harmful = !verdict.harmlessIfGone || state.observedWrite?.harmful === true;
  state.observedWrite = { at: now, harmful };
}

/** A write that counted on missing instances being gone was harmful after all, if one of them shows itself. */
function weighObservedWrite(turn: Turn, before: Histories, rows: readonly Instance[]): void {
  const { state, now } = turn;
  const { observedWrite: write, histories } = state;
  if (!write) return;
  const doubted = (history: History | undefined): boolean =>
    (history?.missingSince ?? Infinity) <= write.at && !history?.end;
  const showsItself =
    rows.some(({ id, identity }) => doubted(before.get(id)) && !differ(before.get(id)?.identity, identity)) ||
    [...histories].some(([id, history]) => doubted(history) && outlivesItsAbsence(id, histories, turn));
  if (now - write.at >= EXPLAINS_MS) state.observedWrite = undefined;
  else if (showsItself && !write.harmful) state.observedWrite = { ...write, harmful: true };
}

function askAboutEnds(turn: Turn, onRead: boolean): void {
  const { state, config, now, nodes, effects } = turn;
  const { histories, observedWrite: write } = state;
  const all = [...histories];
  const ending = write?.harmful || all.some(([, history]) => !history.end && nameOf(history, now)?.loss);
  if (onRead && ending && turn.censusAge >= FOLLOW_UP_MS) turn.wantsCensus = true;
  const due = all.filter(([, { end }]) => end?.stage === 'due');
  if (due.length === 0) return;

  const isReady = ([id, history]: [InstanceId, History]): boolean =>
    !history.end && history.missingSince !== undefined && nodes?.states.get(id) === 'ready';
  const undecided = write && !write.harmful && now - write.at < NODE_LAG_MS && all.some(isReady);
  // Where no Node shows which instances ran, the cloud's word does.
  const blind = !config.hasWitness || !nodes || all.every(([, { node }]) => node === undefined);
  const next = new Map(histories);
  const asked: InstanceId[] = [];
  for (const [id, history] of due) {
    const { at = now } = history.end ?? {};
    const named = nameOf(history, Math.min(at, history.missingSince ?? at));
    const ran =
      history.node !== undefined || history.health === 'joined' || (blind && history.ran) || hasLongRun(history, turn);
    if (named && named.node !== 'back' ? !named.loss : !ran) next.set(id, closed(history, now));
    else if (!named?.loss && history.targetFell === undefined && now - at < CENSUS_WAIT_MS)
      turn.wantsCensus ||= at === now;
    else if (!undecided) {
      next.set(id, { ...history, named, end: { at, stage: 'asked' } });
      asked.push(id);
    }
  }
  state.histories = next;
  if (asked.length > 0) effects.push({ type: 'inquire', ids: asked.map(idOf) });
  if (asked.length > 0) state.departures = (state.departures ?? 0) + asked.length;
}

function onInquiry(turn: Turn, accounts: ReadonlyMap<InstanceId, Account>): void {
  const { state, now, effects } = turn;
  const histories = new Map(state.histories);
  const losses = new Map<LossCause, Loss[]>();
  for (const [key, history] of histories) {
    const account = history.end?.stage === 'asked' && accounts.get(idOf(key));
    if (!account) continue;
    const causes = Object.values(CAUSES).map((rule) => rule({ id: idOf(key), history, account, turn }));
    const cause = causes.find(Boolean) || 'unknown';
    histories.set(key, closed(history, now, cause === 'none' ? 'excused' : 'reported'));
    if (cause === 'none') continue;
    if (!losses.has(cause)) losses.set(cause, []);
    losses.get(cause)?.push({ id: idOf(key), node: history.node, quote: account.said?.quote });
  }
  state.histories = histories;
  for (const [cause, instances] of losses) effects.push({ type: 'lost', cause, instances });
}

function outOfService(id: InstanceId, { nodes }: World): Name['node'] {
  if (nodes?.known?.get(id)?.closed) return 'closed';
  return nodes?.states.get(id) === 'down' ? 'down' : undefined;
}

/** The write that named it, unless that is too long before `at` to be why it went. */
function nameOf({ named }: History, at: World['now']): History['named'] {
  return named && at - named.at < EXPLAINS_MS ? named : undefined;
}

function idOf(key: string): InstanceId {
  return key.replace(SUCCEEDED, '');
}

function editHistories({ state }: Turn, ids: readonly InstanceId[], edit: (id: InstanceId) => History): void {
  const histories = new Map(state.histories);
  for (const id of ids) if (!histories.get(id)?.end) histories.set(id, { ...histories.get(id), ...edit(id) });
  state.histories = histories;
}
