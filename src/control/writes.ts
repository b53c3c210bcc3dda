/** A write's way through its group: its turn, its census, its verdict, and the one place that makes a permit. */
import { Permit } from '../kernel/permit.ts';
import { judgeBusy } from './busy.ts';
import type { World, Write } from './facts.ts';
import { noteSent } from './losses.ts';
import { enforces } from './mode.ts';
import { type CallId, type Event, type GroupState, MAX_WRITES, type Turn } from './protocol.ts';
import { waitFor, type WaitingWrite, WAITS } from './protocol.ts';
import { askCensus } from './questions.ts';
import { type Memory, membersOf } from './records.ts';
import { judgeProtection } from './shield.ts';
import { editMembers } from './sightings.ts';
import { isWorthWaiting, judge, needsCensus, targetOf, type Verdict } from './verdict.ts';
import { judgeAlone, judgeBlind } from './without-census.ts';
import { mayLaunch, noteDelete, noteResize, type WriteResult } from './written.ts';

const BUSY: Verdict = { outcome: 'unverifiable', reason: 'queue-full' };
const CALLER_LEFT: Verdict = { outcome: 'unverifiable', reason: 'caller-left' };

/** The writes that a restart must not forget. */
export const SAVED_FIRST: Record<string, (waiting: WaitingWrite, memory: Memory) => boolean> = {
  'a raise is saved first': ({ resized }, memory) => resized !== undefined && mayLaunch(memory, resized),
  'a name that could pay twice is saved first': ({ write }) => write.kind === 'delete' && write.lowers === 'per-name',
};

export function onWrite(
  turn: Turn,
  { call, write, inspection, by, deadline }: Extract<Event, { type: 'write-asked' }>,
): void {
  const { state, now } = turn;
  const waiting = {
    call,
    write,
    inspection,
    by,
    deadline,
    phase: 'queued',
    until: now + waitFor(WAITS.turn, deadline, now),
  } as const;
  // Only a write that changes the target or the instances has to take its turn.
  if (!takesTurn(write)) return decide(turn, waiting, judgeAlone(write, state.memory, turn));
  state.writes = [...state.writes, waiting];
  if (state.writes.length > MAX_WRITES) decide(turn, waiting, BUSY);
}

export function advanceWrites(turn: Turn): void {
  const { state, now } = turn;
  for (const waiting of state.writes) {
    const { call, phase, until, deadline } = waiting;
    const place = state.writes.findIndex((each) => each.call === call);
    const others = state.writes.filter((each, index) => index < place || (index > place && each.phase !== 'queued'));
    const joining = phase === 'queued' && others.length > 0 ? judgeBeside(turn, waiting.write, others) : undefined;
    if (phase === 'queued' && others.length === 0) begin(turn, waiting);
    else if (joining) decide(turn, waiting, joining);
    else if (phase === 'queued' && (now >= until || now >= deadline)) decide(turn, waiting, BUSY);
    else if ((phase === 'census' || phase === 'confirming') && !state.asking) check(turn, waiting);
    else if (phase === 'census' && now >= deadline) refuse(turn, call, CALLER_LEFT);
    else if (phase === 'saving' && now >= until) release(turn, waiting, true);
  }
}

export function onSaved(turn: Turn, call: CallId, failed: boolean): void {
  const waiting = turn.state.writes.find((each) => each.call === call && each.phase === 'saving');
  if (waiting) release(turn, waiting, failed);
}

export function onWriteEnded(turn: Turn, call: CallId, result: WriteResult): void {
  const { state } = turn;
  const sent = state.writes.find((each) => each.call === call && each.phase === 'sent');
  if (!sent) return;
  state.memory = noteWrite(state.memory, sent, result, turn);
  put(turn, call, undefined);
  if (state.writes.length === 0) state.shared = undefined;
}

/** What a restart must find: the memory, as if each write that is on its way may have landed. */
export function toSave({ memory, writes }: GroupState, world: World): Memory {
  return writes.reduce((each, write) => (write.verdict ? noteWrite(each, write, 'unknown', world) : each), memory);
}

function takesTurn(write: Write): boolean {
  return needsCensus(write) || write.kind === 'delete';
}

/** The verdict on a named delete that can go out beside those in flight. Undefined if it must wait for its turn. */
function judgeBeside(turn: Turn, write: Write, others: readonly WaitingWrite[]): Verdict | undefined {
  const { state, now } = turn;
  const { memory, shared } = state;
  if (write.kind !== 'delete') return undefined;
  const apart = ({ write: other, verdict }: WaitingWrite): boolean =>
    verdict !== undefined && other.kind === 'delete' && !other.ids.some((id) => write.ids.includes(id));
  if (!others.every(apart) || write.ids.some((id) => !memory.records.has(id))) return undefined;
  if (!needsCensus(write)) return judgeAlone(write, memory, turn);
  if (!shared || now >= shared.until) return undefined;
  const ids = [...shared.ids, ...write.ids];
  const verdict = judge({ ...write, ids }, shared.memory, shared.census, turn);
  if (verdict.outcome !== 'forwarded') return undefined;
  state.shared = { ...shared, ids };
  return verdict;
}

function begin(turn: Turn, waiting: WaitingWrite): void {
  const { state, now } = turn;
  const { call, write, deadline } = waiting;
  state.shared = undefined;
  // Only a record has a weight to take off the size, and shows whether the name has paid.
  const namesStranger = write.kind === 'delete' && write.ids.some((id) => !state.memory.records.has(id));
  if (!needsCensus(write) && !namesStranger) return decide(turn, waiting, judgeAlone(write, state.memory, turn));
  put(turn, call, { ...waiting, phase: 'census', until: Infinity });
  askCensus(turn, undefined, waitFor(needsCensus(write) ? censusTime(turn) : WAITS.read, deadline, now), call);
}

function censusTime({ config, state, now }: Turn): number {
  return enforces(config, state, now) ? WAITS.census : WAITS.observed;
}

function check(turn: Turn, waiting: WaitingWrite): void {
  const { state, now } = turn;
  const { memory, latest: { census, cause = 'another write came between' } = {} } = state;
  const { call, write, deadline, phase } = waiting;
  if (!needsCensus(write)) return decide(turn, waiting, judgeAlone(write, memory, turn));
  if (!census) return decide(turn, waiting, judgeBlind(write, memory, cause));
  if (write.kind === 'lift') return decide(turn, waiting, judgeProtection(write, memory, census, turn));
  const verdict = judge(write, memory, census, turn);
  const shares = write.kind === 'delete' && verdict.outcome === 'forwarded';
  if (shares) state.shared = { census, memory, ids: write.ids, until: now + WAITS.shared };
  if (!isWorthWaiting(write, memory, census, turn)) return decide(turn, waiting, verdict);

  const until = phase === 'census' ? now + waitFor(WAITS.confirm, deadline, now) : waiting.until;
  if (now >= until || now >= deadline) {
    const unconfirmed = { ...verdict, outcome: 'unverifiable', reason: 'unconfirmed' } as const;
    return decide(turn, waiting, verdict.outcome === 'refused' ? unconfirmed : verdict);
  }
  let { recheck = { at: now + WAITS.recheck, pause: WAITS.recheck } } = waiting;
  if (now >= recheck.at) {
    askAgain(turn, waiting);
    recheck = { at: now + 2 * recheck.pause, pause: 2 * recheck.pause };
  }
  put(turn, call, { ...waiting, phase: 'confirming', until, recheck });
}

/** While probes still find every deleted instance, another list would show nothing new. */
function askAgain(turn: Turn, { call, deadline }: WaitingWrite): void {
  const { state, now } = turn;
  if (state.probes === 'asked') return;
  const deleted = membersOf(state.memory.records).filter(({ deleteSent }) => deleteSent);
  if (deleted.length > 0 && deleted.every(({ probe }) => probe === 'present')) {
    state.memory = editMembers(state.memory, ({ deleteSent }) => (deleteSent ? { probe: undefined } : {}));
    state.probes = 'due';
  } else askCensus(turn, undefined, waitFor(censusTime(turn), deadline, now), call);
}

/** Acts on a verdict as the mode says. */
function decide(turn: Turn, waiting: WaitingWrite, bySize: Verdict): void {
  const { state, config, now, effects } = turn;
  const { call, write, by, deadline } = waiting;
  const verdict = judgeBusy(write, waiting.inspection, bySize, state.memory, turn);
  const enforced = enforces(config, state, now);
  const passes = verdict.outcome === 'forwarded' || verdict.outcome === 'clamped';
  if (by === 'guard' && !enforced && write.kind !== 'unmark') {
    return refuse(turn, call, { outcome: 'deferred', reason: 'not-enforcing' });
  }
  if (!passes && (enforced || by !== 'caller' || write.kind === 'forbidden' || now >= deadline)) {
    return refuse(turn, call, verdict);
  }

  const census = waiting.phase === 'queued' ? undefined : state.latest?.census;
  const asJudged = verdict.outcome === 'forwarded' || enforced;
  // A cap that goes out unjudged says nothing of the target below it.
  const asCame = write.kind === 'cap' && !census ? undefined : targetOf(write, census?.reading);
  const to = write.kind === 'delete' || write.kind === 'unmark' ? undefined : asJudged ? verdict.target : asCame;
  const resized = to === undefined ? undefined : { to: Math.max(0, to), census, own: by === 'guard' };
  const acted = enforced ? verdict : { ...verdict, cutTo: undefined };
  const ready = { ...waiting, verdict: acted, resized };
  if (!Object.values(SAVED_FIRST).some((applies) => applies(ready, state.memory))) return release(turn, ready, false);
  put(turn, call, { ...ready, phase: 'saving', until: now + waitFor(WAITS.save, deadline, now) });
  effects.push({ type: 'save', call });
}

function release(turn: Turn, waiting: WaitingWrite, unsaved: boolean): void {
  const { state, config, now, effects } = turn;
  const { call, write, deadline, verdict = BUSY } = waiting;
  if (now >= deadline) return refuse(turn, call, CALLER_LEFT);
  if (takesTurn(write)) {
    put(turn, call, { ...waiting, phase: 'sent', until: Infinity });
    state.epoch += 1;
    state.asking = state.latest = undefined;
  }
  const permit = new Permit({ write, cutTo: verdict.cutTo });
  const enforced = enforces(config, state, now);
  noteSent(turn, write, verdict, enforced);
  effects.push({ type: 'forward', call, permit, verdict, unsaved, enforced });
}

function refuse(turn: Turn, call: CallId, verdict: Verdict): void {
  put(turn, call, undefined);
  turn.effects.push({ type: 'refuse', call, verdict });
}

function noteWrite(
  memory: Memory,
  { write, verdict, resized }: WaitingWrite,
  result: WriteResult,
  world: World,
): Memory {
  const sent = verdict?.cutTo ?? write;
  if (result === 'rejected') return memory;
  if (sent.kind === 'delete') return noteDelete(memory, sent, result === 'accepted', world, verdict?.spares);
  return resized ? noteResize(memory, { ...resized, certain: result !== 'unknown' }, world) : memory;
}

/** Replaces a write in its place in the queue, or takes it out. */
function put({ state }: Turn, call: CallId, next: WaitingWrite | undefined): void {
  state.writes = state.writes.flatMap((each) => (each.call === call ? (next ?? []) : each));
}
