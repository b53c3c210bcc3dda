/** What size a read is served. A reading that agrees with the trusted size costs nothing. Any other waits for a census. */
import { differ } from '../kernel/facts.ts';
import { counted, isProven } from '../kernel/ledger.ts';
import { weightOf } from './facts.ts';
import { describeFloor } from './floor-terms.ts';
import type { GroupState, Turn, WaitingRead } from './group.ts';
import { contest } from './late-launches.ts';
import { enforces } from './mode.ts';
import { awaitsAnswers } from './probes.ts';
import { type CallId, type Effect, type Event, waitFor, WAITS } from './protocol.ts';
import { censusAge, onOutdatedList } from './questions.ts';
import { record } from './served-size.ts';

export function onRead(turn: Turn, event: Extract<Event, { type: 'size-read' }>): void {
  const { state, config, now } = turn;
  const { call, reading, identity, deadline, fresh, unlisted } = event;
  const raisedAt = state.ledger.raise?.at ?? -Infinity;
  const settling = now - raisedAt < config.settle;
  const unseen = now - Math.max(raisedAt, state.listedAt ?? -Infinity) >= WAITS.raiseCheck;
  const arrived = settling && turn.nodes?.claimed.some((id) => !state.ledger.entries.has(id)) === true;
  const checksRaise = fresh && settling && (unseen || arrived) && state.writes.length === 0;
  const read = { call, reading, identity, checksRaise, until: now + waitFor(WAITS.read, deadline, now) };
  if (fresh) contest(turn, reading);
  const censusInUse = state.writes.length > 0 || state.probing;
  if (fresh && state.overruled && !censusInUse && agrees(read, state)) {
    record(turn, { type: 'interrupted' });
    state.overruled = false;
  }
  if (unlisted && censusAge(turn) >= WAITS.refresh) state.wantsCensus = true;
  const reusable = censusAge(turn) < config.cacheTtl && state.latest?.for === reading;
  const reused = reusable && !differ(state.ledger.identity, identity);
  state.reads = [...state.reads, reused ? { ...read, census: state.latest?.census ? 'taken' : 'failed' } : read];
}

/** A list that passes through costs nothing, and keeps the ledger current. A surprise in it calls for a census. */
export function onList(turn: Turn, { instances, whole, outdated }: Extract<Event, { type: 'list-seen' }>): void {
  const { state, config } = turn;
  if (outdated) return onOutdatedList(turn, instances);
  record(turn, { type: 'list', instances });
  state.listedAt = turn.now;
  const shown = new Set(instances.map(({ id }) => id));
  const lacksSome = whole && counted(state.ledger).some(({ id }) => !shown.has(id));
  const surprising = lacksSome || state.ledger.longestList !== undefined;
  if (surprising && censusAge(turn) >= config.cacheTtl) state.wantsCensus = true;
}

export function onReadFailed(turn: Turn, call: CallId): void {
  const { trusted } = turn.state;
  const size = trusted === undefined ? undefined : sizeWithoutCensus(turn, trusted);
  serve(turn, { call, size, confirmed: false, running: 0, held: false });
}

export function serveReads(turn: Turn): void {
  const { state, now } = turn;
  const { trusted, latest, shield } = state;
  state.reads = state.reads.filter((read) => {
    const agreed = agrees(read, state);
    const mayChange = (): boolean => trusted !== latest?.census?.reading && awaitsAnswers(turn);
    const waits = read.census ? !agreed && read.census === 'taken' && mayChange() : !agreed || read.checksRaise;
    if (waits && now < read.until) return true;
    // A read that runs out of time still leaves its census to be taken.
    if (!agreed && !read.census) state.wantsCensus = true;
    const confirmed = agreed || (read.census === 'taken' && trusted !== undefined);
    const held = !agreed && shield.held !== undefined && shield.held.reading === read.reading;
    // A retired group is served as it is, so that the autoscaler leaves it alone. Its floor still stops any write.
    const size = held && shield.held?.retired ? 0 : confirmed ? trusted : sizeWithoutCensus(turn, read.reading);
    const running = confirmed && !agreed && !held ? surelyRunning(turn) : 0;
    serve(turn, { call: read.call, size, confirmed, running, held });
    return false;
  });
}

function agrees({ reading, identity }: WaitingRead, { trusted, ledger }: GroupState): boolean {
  return reading !== undefined && reading === trusted && !differ(ledger.identity, identity);
}

/** Undefined when there is no usable number at all. */
function sizeWithoutCensus(turn: Turn, reading: number | undefined): number | undefined {
  const { ledger, trusted } = turn.state;
  // With no history, a list outweighs only a reading of 0 or none. Against any other it may be showing a surge.
  if (trusted === undefined) return reading || (ledger.longestList ?? reading);
  return Math.max(reading ?? 0, describeFloor(ledger, undefined, turn).size);
}

function serve(turn: Turn, answer: Omit<Extract<Effect, { type: 'serve' }>, 'type' | 'floor' | 'enforced'>): void {
  const { state, config, now, effects } = turn;
  const floor = describeFloor(state.ledger, undefined, turn);
  effects.push({ type: 'serve', ...answer, floor, enforced: enforces(config, state, now) });
}

/** A Node that no list has shown may be that of an instance which has just died, so it needs a renewed Lease. */
function surelyRunning(turn: Turn): number {
  const { ledger, latest } = turn.state;
  if (!latest?.census) return 0;
  const runs = counted(ledger).filter((entry) => !entry.deleteSent && isProven({ ...entry, neverListed: false }, turn));
  return weightOf(runs) - describeFloor(ledger, latest.census, turn).surge;
}
