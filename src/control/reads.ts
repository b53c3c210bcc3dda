/** What size a read is served. One that agrees with the trusted size costs nothing; any other waits for a census. */
import { weightOf } from './facts.ts';
import { floorOf } from './floor.ts';
import { outlivesItsAbsence } from './lives.ts';
import { enforces } from './mode.ts';
import { type CallId, type Effect, type Event, type Turn, waitFor, type WaitingRead, WAITS } from './protocol.ts';
import { isRecent, onOutdatedList } from './questions.ts';
import { differ, type Memory, membersOf } from './records.ts';
import { contest, dropDoubts, noteList } from './sightings.ts';

export function onRead(turn: Turn, event: Extract<Event, { type: 'size-read' }>): void {
  const { state, config, now } = turn;
  const { call, reading, identity, deadline, fresh, unlisted } = event;
  const raisedAt = state.memory.raise?.at ?? -Infinity;
  const settling = now - raisedAt < config.settle;
  const unseen = now - Math.max(raisedAt, state.listedAt ?? -Infinity) >= WAITS.raiseCheck;
  const arrived = settling && turn.nodes?.claimed.some((id) => !state.memory.records.has(id)) === true;
  const checksRaise = fresh && settling && (unseen || arrived) && state.writes.length === 0;
  const read = { call, reading, identity, checksRaise, until: now + waitFor(WAITS.read, deadline, now) };
  if (fresh) state.memory = contest(state.memory, reading ?? 0);
  const censusInUse = state.writes.length > 0 || state.probes;
  if (fresh && state.overruled && !censusInUse && agrees(read, state.memory)) {
    state.memory = dropDoubts(state.memory);
    state.overruled = false;
  }
  if (unlisted && !isRecent(turn, WAITS.refresh)) state.wantsCensus = true;
  const reusable = isRecent(turn, config.cacheTtl) && state.latest?.for === reading;
  const reused = reusable && !differ(state.memory.identity, identity);
  state.reads = [...state.reads, reused ? { ...read, census: state.latest?.census ? 'taken' : 'failed' } : read];
}

/** A list that passes through costs nothing, and keeps the records current. A surprise in it calls for a census. */
export function onList(turn: Turn, { instances, whole, outdated }: Extract<Event, { type: 'list-seen' }>): void {
  const { state, config } = turn;
  if (outdated) return onOutdatedList(turn, instances);
  state.memory = noteList(state.memory, instances, turn);
  state.listedAt = turn.now;
  const shown = new Set(instances.map(({ id }) => id));
  const lacksSome = whole && membersOf(state.memory.records).some(({ id }) => !shown.has(id));
  const surprising = lacksSome || state.memory.largestListSeen !== undefined;
  if (surprising && !isRecent(turn, config.cacheTtl)) state.wantsCensus = true;
}

export function onReadFailed(turn: Turn, call: CallId): void {
  const { trusted } = turn.state.memory;
  const size = trusted === undefined ? undefined : standingSize(turn, trusted);
  serve(turn, { call, size, confirmed: false, running: 0, held: false });
}

export function serveReads(turn: Turn): void {
  const { state, now } = turn;
  const { memory, latest, probes } = state;
  const probing = probes === 'asked' && memory.trusted !== latest?.census?.reading;
  state.reads = state.reads.filter((read) => {
    const agreed = agrees(read, memory);
    const waits = read.census ? !agreed && read.census === 'taken' && probing : !agreed || read.checksRaise;
    if (waits && now < read.until) return true;
    // A read that runs out of time still leaves its census to be taken.
    if (!agreed && !read.census) state.wantsCensus = true;
    const confirmed = agreed || (read.census === 'taken' && memory.trusted !== undefined);
    const held = !agreed && state.held !== undefined && state.held.reading === read.reading;
    // A retired group is served as it is, so that the autoscaler leaves it alone. Its floor still stops any write.
    const size = held && state.held?.retired ? 0 : confirmed ? memory.trusted : standingSize(turn, read.reading);
    const running = confirmed && !agreed && !held ? surelyRunning(turn) : 0;
    serve(turn, { call: read.call, size, confirmed, running, held });
    return false;
  });
}

function agrees({ reading, identity }: WaitingRead, memory: Memory): boolean {
  return reading !== undefined && reading === memory.trusted && !differ(memory.identity, identity);
}

/** The size to serve with no census. Undefined when there is no usable number at all. */
function standingSize(turn: Turn, reading: number | undefined): number | undefined {
  const { memory } = turn.state;
  // With no history, a list outweighs only a reading of nothing: against any other it may be showing a surge.
  if (memory.trusted === undefined) return reading || (memory.largestListSeen ?? reading);
  return Math.max(reading ?? 0, floorOf(memory, undefined, turn).size);
}

function serve(turn: Turn, answer: Omit<Extract<Effect, { type: 'serve' }>, 'type' | 'floor' | 'enforced'>): void {
  const { state, config, now, effects } = turn;
  const floor = floorOf(state.memory, undefined, turn);
  effects.push({ type: 'serve', ...answer, floor, enforced: enforces(config, state, now) });
}

function surelyRunning(turn: Turn): number {
  const { memory, latest } = turn.state;
  if (!latest?.census) return 0;
  const runs = membersOf(memory.records).filter(
    ({ id, is, probe, deleteSent }) =>
      !deleteSent && (is === 'listed' || probe === 'present' || outlivesItsAbsence(id, memory, turn)),
  );
  return weightOf(runs) - floorOf(memory, latest.census, turn).counts.surge;
}
