/** Every decision about a group. It is pure: the engine stamps an event, stores the new state and runs the effects. */
import type { Config } from './facts.ts';
import { lookForLateLaunch, nextLook } from './late-launches.ts';
import { noteLosses } from './losses.ts';
import { type Effect, type Event, type GroupState, type Turn, WAITS } from './protocol.ts';
import { askCensus, askProbes, censusTaken, onCensus, onProbes } from './questions.ts';
import { onList, onRead, onReadFailed, serveReads } from './reads.ts';
import { fillIn, restore } from './restore.ts';
import { keepShield, nextShieldLook } from './shield.ts';
import { acceptUnlisted } from './sightings.ts';
import { advanceWrites, onSaved, onWrite, onWriteEnded } from './writes.ts';

export function step(config: Config, before: GroupState, event: Event): { state: GroupState; effects: Effect[] } {
  const turn: Turn = { config, now: event.at, nodes: event.nodes, state: { ...before }, effects: [] };
  const { state, effects, now } = turn;
  note(turn, event);
  noteLosses(turn, before, event);
  keepShield(turn, event);
  advanceWrites(turn);
  askProbes(turn);
  serveReads(turn);
  const idle = !state.asking && state.writes.length === 0;
  const waiting = state.reads.find(({ census }) => !census);
  if (idle && (waiting || state.wantsCensus || now >= nextLook(turn))) {
    askCensus(turn, waiting ? waiting.reading : state.memory.trusted, WAITS.census);
  }

  const timers = [...state.reads, ...state.writes].map(({ until }) => until);
  const rechecks = state.writes.flatMap(({ recheck }) => recheck?.at ?? []);
  const at = Math.min(...[...timers, ...rechecks, nextLook(turn), nextShieldLook(turn)].filter((time) => time > now));
  if (at < Infinity) effects.push({ type: 'wake-at', at });
  return { state, effects };
}

function note(turn: Turn, event: Event): void {
  const { state, now } = turn;
  switch (event.type) {
    case 'size-read':
      return onRead(turn, event);
    case 'read-failed':
      return onReadFailed(turn, event.call);
    case 'list-seen':
      return onList(turn, event);
    case 'write-asked':
      return onWrite(turn, event);
    case 'saved':
      return onSaved(turn, event.call, event.failed === true);
    case 'write-ended':
      return onWriteEnded(turn, event.call, event.result);
    case 'caller-left':
      state.writes = state.writes.map((each) => (each.call === event.call ? { ...each, deadline: now } : each));
      return;
    case 'census-ended':
      onCensus(turn, event.epoch, event.census, event.cause);
      return censusTaken(turn, event) ? lookForLateLaunch(turn) : undefined;
    case 'probes-ended':
      return onProbes(turn, event.results);
    case 'paused':
      state.pausedUntil = event.until;
      return;
    case 'accepted':
      state.memory = acceptUnlisted(state.memory, turn);
      state.latest = undefined;
      return;
    case 'restored':
      state.memory = event.late ? fillIn(state.memory, restore(event.memory, now)) : restore(event.memory, now);
      state.latest = undefined;
      return;
    case 'inquiry-ended':
    case 'protection-ended':
    case 'shield-switched':
    case 'swept':
    case 'tick':
  }
}
