/**
 * Handles one event of one group. It is pure: the engine dates the event, stores the new state and carries out the
 * effects. The kernel says what is safe. The code in this folder decides when to ask it, and what to ask the cloud.
 */
import { followDeletes } from '../deletes/follow.ts';
import { followLosses } from '../losses/losses.ts';
import { noteSent } from '../losses/writes.ts';
import { followShield } from '../shield/shield.ts';
import type { Census, Config } from './facts.ts';
import type { GroupState, Turn } from './group.ts';
import { lookForLateLaunch, nextLook } from './late-launches.ts';
import { enforces } from './mode.ts';
import { askProbes, checkKubelets, onKubelets, onProbes } from './probes.ts';
import { type Effect, type Event, type Follower, WAITS } from './protocol.ts';
import { askCensus, censusAge, onCensus } from './questions.ts';
import { onList, onRead, onReadFailed, serveReads } from './reads.ts';
import { restore } from './restore.ts';
import { record } from './served-size.ts';
import { advanceWrites, onSaved, onWrite, onWriteEnded } from './writes.ts';

export function step(config: Config, before: GroupState, event: Event): { state: GroupState; effects: Effect[] } {
  const { at: now, nodes, frozen } = event;
  const turn: Turn = { config, now, nodes, frozen, state: { ...before }, effects: [] };
  const { state, effects } = turn;
  const census = event.type === 'census-ended' ? onCensus(turn, event.epoch, event.census, event.cause) : undefined;
  if (census) lookForLateLaunch(turn, census);
  dispatch(turn, event);

  const seen = whatFollowersSee(turn, before, event, census);
  const deletes: Follower<GroupState['deletes']> = { ...seen, state: { ...state.deletes } };
  const losses: Follower<GroupState['losses']> = { ...seen, state: { ...state.losses } };
  const shield: Follower<GroupState['shield']> = { ...seen, state: { ...state.shield } };
  followDeletes(deletes);
  followLosses(losses);
  const shieldLooksAt = followShield(shield);
  [state.deletes, state.losses, state.shield] = [deletes.state, losses.state, shield.state];
  if (losses.wantsCensus || shield.wantsCensus) state.wantsCensus = true;

  // A write is judged only now, so that the rule for deletes goes by the Nodes as they are.
  if (event.type === 'write-asked') onWrite(turn, event);
  advanceWrites(turn);
  for (const effect of effects) if (effect.type === 'forward') noteSent(losses, effect);
  askProbes(turn);
  checkKubelets(turn);
  serveReads(turn);
  const idle = !state.asking && state.writes.length === 0;
  const waiting = state.reads.find((read) => !read.census);
  if (idle && (waiting || state.wantsCensus || now >= nextLook(turn))) {
    askCensus(turn, waiting ? waiting.reading : state.trusted, WAITS.census);
  }

  const timers = [...state.reads, ...state.writes].map(({ until }) => until);
  const rechecks = state.writes.flatMap(({ recheck }) => recheck?.at ?? []);
  const at = Math.min(...[...timers, ...rechecks, nextLook(turn), shieldLooksAt].filter((time) => time > now));
  if (at < Infinity) effects.push({ type: 'wake-at', at });
  return { state, effects };
}

function whatFollowersSee(
  turn: Turn,
  before: GroupState,
  event: Event,
  census: Census | undefined,
): Omit<Follower<unknown>, 'state'> {
  const { state, ...rest } = turn;
  return {
    ...rest,
    event,
    before: before.ledger,
    ledger: state.ledger,
    census,
    censusAge: censusAge(turn),
    ended: event.type === 'write-ended' ? before.writes.find(({ call }) => call === event.call)?.write : undefined,
    trusted: state.trusted,
    enforcing: enforces(turn.config, state, turn.now),
  };
}

function dispatch(turn: Turn, event: Event): void {
  const { state, now } = turn;
  switch (event.type) {
    case 'size-read':
      return onRead(turn, event);
    case 'read-failed':
      return onReadFailed(turn, event.call);
    case 'list-seen':
      return onList(turn, event);
    case 'saved':
      return onSaved(turn, event.call, event.failed === true);
    case 'write-ended':
      return onWriteEnded(turn, event.call, event.result);
    case 'caller-left':
      state.writes = state.writes.map((each) => (each.call === event.call ? { ...each, deadline: now } : each));
      return;
    case 'probes-ended':
      return onProbes(turn, event.results);
    case 'kubelets-checked':
      return onKubelets(turn, event.results);
    case 'paused':
      state.pausedUntil = event.until;
      return;
    case 'accepted':
      state.latest = undefined;
      return record(turn, { type: 'operator' });
    case 'restored':
      return restore(turn, event.memory, event.late === true);
    default:
  }
}
