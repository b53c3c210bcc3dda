/** Which of the instances that have gone are losses, and why each went. */
import type { Account, Instance, InstanceId, LossCause, World, Write } from './facts.ts';
import { closed, followLives, isUnmatched, type Life, type Lives, type Name, NODE_LAG_MS } from './lives.ts';
import { endByNodes, hasLongRun, outlivesItsAbsence, SUCCEEDED } from './lives.ts';
import type { Event, GroupState, Loss, Turn } from './protocol.ts';
import { censusTaken, isRecent } from './questions.ts';
import { differ } from './records.ts';
import type { Verdict } from './verdict.ts';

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
  readonly life: Life;
  readonly account: Account;
  readonly turn: Turn;
}

/** The first rule that gives a cause decides. `none`: it is no loss. */
export const CAUSES: Record<string, (of: Case) => LossCause | 'none' | false | undefined> = {
  'it was named though it was busy': ({ life }) => life.named?.loss === 'busy-delete' && 'busy-delete',

  // Cluster API, and a lifecycle hook on AWS, drain the victims of a resize once they are picked.
  'its Node was drained first': ({ life, account: { drainedSince: since, said }, turn: { config } }) => {
    if (since === undefined) return false;
    if (said?.cause === 'outside-resize') return since <= said.at && 'none';
    return (!config.drainsOnDelete || !life.targetFell || since <= (life.listedAt ?? -1)) && 'none';
  },

  'its Node was closed, and deleted too long ago to ask': ({ life, id, turn: { nodes } }) =>
    life.closed && !nodes?.states.has(id) && 'none',

  'it was named, and may have been busy': ({ life }) => life.named?.loss,

  'an unsafe write was let through': ({ life, turn }) => {
    const { at = -Infinity, harmful = false } = turn.state.memory.observedWrite ?? {};
    return harmful && (life.end?.at ?? 0) >= at && 'observed-write';
  },

  // The target is the one that the guard let through, so the cloud made room for a launch that landed late.
  'it fell to a lowering that passed': ({ life, account: { said }, turn: { state, config, now } }) => {
    const { trusted, lastWritten } = state.memory;
    const lowered =
      config.launchesLate && now - (state.loweredAt ?? -Infinity) < EXPLAINS_MS && trusted === lastWritten;
    return lowered && (said ? said.cause === 'outside-resize' : life.targetFell) && 'unknown';
  },

  'the cloud says why': ({ account: { said } }) => said?.cause,

  'it was a spot instance': ({ life, turn }) =>
    life.spot && (!life.targetFell || turn.config.evictionsShrink) && 'evicted',

  'the target fell with it': ({ life }) => life.targetFell && 'outside-resize',

  'the target stayed, and no write had named it': ({ life }) => life.targetFell === false && !life.named && 'replaced',
};

/** Runs after each event has been noted. */
export function noteLosses(turn: Turn, before: GroupState, event: Event): void {
  const { state, effects } = turn;
  if (event.type === 'restored') return;
  if (event.type === 'inquiry-ended') return onInquiry(turn, event.accounts);
  if (event.type === 'write-ended' && event.result === 'rejected') {
    const write = before.writes.find(({ call }) => call === event.call)?.write;
    if (write?.kind === 'delete') editLives(turn, write.ids, () => ({ named: undefined }));
  }
  const census = censusTaken(turn, event);
  const shown = event.type === 'list-seen' || event.type === 'census-ended' ? rowsOf(event) : [];
  if (state.memory.records !== before.memory.records) {
    const rows = new Map(shown.map((row) => [row.id, row]));
    const lives = followLives(before.memory, state.memory, { rows, census }, turn);
    state.memory = { ...state.memory, lives, observedWrite: before.memory.observedWrite };
    const unmatched = isUnmatched(state.memory, turn);
    if (unmatched && !state.unmatched) effects.push({ type: 'unmatched' });
    state.unmatched = unmatched;
  }
  if (census || event.type === 'list-seen' || state.heardAt === undefined) state.heardAt = turn.now;
  if (event.type === 'swept' && turn.now - state.heardAt >= SILENT_MS && state.memory.lives) {
    const lives = endByNodes(state.memory.lives, turn);
    if (lives !== state.memory.lives) state.memory = { ...state.memory, lives };
  }
  const outdated = event.type === 'list-seen' ? event.outdated : !census;
  weighObservedWrite(turn, before.memory.lives, outdated ? [] : shown);
  askAboutEnds(turn, event.type === 'size-read' && event.fresh);
}

function rowsOf(event: Extract<Event, { type: 'list-seen' | 'census-ended' }>): readonly Instance[] {
  return event.type === 'list-seen' ? event.instances : (event.census?.instances ?? []);
}

/** For each write as it goes out. */
export function noteSent(turn: Turn, write: Write, verdict: Verdict, enforced: boolean): void {
  const { state, now } = turn;
  const { outcome, reason, target = Infinity, undrained = [] } = verdict;
  const lossOf = new Map(undrained.map(({ id, loss }) => [id, loss]));
  if ('ids' in write)
    editLives(turn, write.ids, (id) => ({ named: { at: now, loss: lossOf.get(id), node: outOfService(id, turn) } }));
  if (write.kind === 'unmark') editLives(turn, [write.instance.id], () => ({ named: undefined }));
  const lowers = target < (state.memory.trusted ?? 0);
  if (lowers && write.kind !== 'delete') state.loweredAt = now;
  const unsafe = outcome !== 'forwarded' && outcome !== 'deferred' && reason !== 'busy-node';
  if (enforced || !unsafe || (reason === 'census-failed' && !lowers)) return;
  const harmful = !verdict.harmlessIfGone || state.memory.observedWrite?.harmful === true;
  state.memory = { ...state.memory, observedWrite: { at: now, harmful } };
}

/** A write that counted on missing instances being gone was harmful after all, if one of them shows itself. */
function weighObservedWrite(turn: Turn, before: Lives | undefined, rows: readonly Instance[]): void {
  const { state, now } = turn;
  const { observedWrite: write, lives = new Map<InstanceId, Life>() } = state.memory;
  if (!write) return;
  const doubted = (life: Life | undefined): boolean => (life?.missingSince ?? Infinity) <= write.at && !life?.end;
  const showsItself =
    rows.some(({ id, identity }) => doubted(before?.get(id)) && !differ(before?.get(id)?.identity, identity)) ||
    [...lives].some(([id, life]) => doubted(life) && outlivesItsAbsence(id, state.memory, turn));
  if (now - write.at >= EXPLAINS_MS) state.memory = { ...state.memory, observedWrite: undefined };
  else if (showsItself && !write.harmful)
    state.memory = { ...state.memory, observedWrite: { ...write, harmful: true } };
}

function askAboutEnds(turn: Turn, onRead: boolean): void {
  const { state, config, now, nodes, effects } = turn;
  const { lives = new Map<InstanceId, Life>(), observedWrite: write } = state.memory;
  const all = [...lives];
  const ending = write?.harmful || all.some(([, life]) => !life.end && nameOf(life, now)?.loss);
  if (onRead && ending && !isRecent(turn, FOLLOW_UP_MS)) state.wantsCensus = true;
  const due = all.filter(([, { end }]) => end?.stage === 'due');
  if (due.length === 0) return;

  const isReady = ([id, life]: [InstanceId, Life]): boolean =>
    !life.end && life.missingSince !== undefined && nodes?.states.get(id) === 'ready';
  const undecided = write && !write.harmful && now - write.at < NODE_LAG_MS && all.some(isReady);
  // Where no Node shows which instances ran, the cloud's word does.
  const blind = !config.hasWitness || !nodes || all.every(([, { node }]) => node === undefined);
  const next = new Map(lives);
  const asked: InstanceId[] = [];
  for (const [id, life] of due) {
    const { at = now } = life.end ?? {};
    const named = nameOf(life, Math.min(at, life.missingSince ?? at));
    const ran = life.node !== undefined || life.health === 'joined' || (blind && life.ran) || hasLongRun(life, turn);
    if (named && named.node !== 'back' ? !named.loss : !ran) next.set(id, closed(life, now));
    else if (!named?.loss && life.targetFell === undefined && now - at < CENSUS_WAIT_MS)
      state.wantsCensus ||= at === now;
    else if (!undecided) {
      next.set(id, { ...life, named, end: { at, stage: 'asked' } });
      asked.push(id);
    }
  }
  state.memory = { ...state.memory, lives: next };
  if (asked.length > 0) effects.push({ type: 'inquire', ids: asked.map(idOf) });
  if (asked.length > 0) state.departures = (state.departures ?? 0) + asked.length;
}

function onInquiry(turn: Turn, accounts: ReadonlyMap<InstanceId, Account>): void {
  const { state, now, effects } = turn;
  const lives = new Map(state.memory.lives);
  const losses = new Map<LossCause, Loss[]>();
  for (const [key, life] of lives) {
    const account = life.end?.stage === 'asked' && accounts.get(idOf(key));
    if (!account) continue;
    const causes = Object.values(CAUSES).map((rule) => rule({ id: idOf(key), life, account, turn }));
    const cause = causes.find(Boolean) || 'unknown';
    lives.set(key, closed(life, now, cause === 'none' ? 'excused' : 'reported'));
    if (cause === 'none') continue;
    if (!losses.has(cause)) losses.set(cause, []);
    losses.get(cause)?.push({ id: idOf(key), node: life.node, quote: account.said?.quote });
  }
  state.memory = { ...state.memory, lives };
  for (const [cause, instances] of losses) effects.push({ type: 'lost', cause, instances });
}

function outOfService(id: InstanceId, { nodes }: World): Name['node'] {
  if (nodes?.known?.get(id)?.closed) return 'closed';
  return nodes?.states.get(id) === 'down' ? 'down' : undefined;
}

/** The write that named it, unless that is too long before `at` to be why it went. */
function nameOf({ named }: Life, at: World['now']): Life['named'] {
  return named && at - named.at < EXPLAINS_MS ? named : undefined;
}

function idOf(key: string): InstanceId {
  return key.replace(SUCCEEDED, '');
}

function editLives({ state }: Turn, ids: readonly InstanceId[], edit: (id: InstanceId) => Life): void {
  const lives = new Map(state.memory.lives);
  for (const id of ids) if (!lives.get(id)?.end) lives.set(id, { ...lives.get(id), ...edit(id) });
  state.memory = { ...state.memory, lives };
}
