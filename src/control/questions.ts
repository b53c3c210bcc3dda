/** When the guard asks the cloud a question of its own, and what it does with the answer. */
import { type Census, holdsSlot, type Instance, type InstanceId, type Probe, weightOf } from './facts.ts';
import { wantedProbes } from './probes.ts';
import type { CallId, Event, GroupState, Turn } from './protocol.ts';
import { membersOf } from './records.ts';
import { conclude, editMembers, noteCensus, noteList } from './sightings.ts';

/** Why a question is asked, most urgent first. `confirm`: probes that a write waits for. */
export const NEEDS = ['write', 'confirm', 'drop', 'first-sight', 'background'] as const;
export type Need = (typeof NEEDS)[number];

/** Of any question but a write's own census. */
export function needOf({ memory: { trusted }, reads, writes, asking, probes }: GroupState): Need {
  if (writes.some(({ phase }) => phase === 'confirming')) return 'confirm';
  if (trusted === undefined) return 'first-sight';
  if (probes === 'asked' || [...reads, asking].some((each) => each && (each.reading ?? 0) < trusted)) return 'drop';
  return reads.length > 0 ? 'first-sight' : 'background';
}

/** A reply with a whole list is a census. Only a larger size that the list does not bear out needs a second look. */
export function standsForCensus({ reading = Infinity, instances }: Census, { memory }: GroupState): boolean {
  return reading <= Math.max(memory.trusted ?? 0, weightOf(instances.filter(holdsSlot)));
}

/** Any census that is under way is given up. */
export function askCensus(
  { state, effects }: Turn,
  reading: number | undefined,
  timeout: number,
  write?: CallId,
): void {
  state.epoch += 1;
  state.asking = { reading };
  effects.push({ type: 'take-census', epoch: state.epoch, timeout, write });
}

export function isRecent({ state: { latest }, now }: Turn, ms: number): boolean {
  return latest !== undefined && now - latest.at < ms;
}

export function onCensus(turn: Turn, epoch: number, answer: Census | undefined, failure?: string): void {
  const { state, now, effects } = turn;
  if (epoch !== state.epoch || !state.asking) return answer && onOutdatedList(turn, answer.instances);
  const memory = answer ? noteCensus(state.memory, answer, turn) : state.memory;
  // 0 must not be made of nothing.
  const knowsNothing = state.memory.trusted === undefined && memory.records.size === 0;
  const census = answer?.reading === undefined && knowsNothing ? undefined : answer;
  const cause = census ? undefined : (failure ?? 'the cloud reports neither a size nor an instance');
  state.latest = { at: now, for: state.asking.reading, census, cause };
  state.listedAt = now;
  state.asking = state.wantsCensus = undefined;
  state.reads = state.reads.map((read) => ({ ...read, census: census ? 'taken' : (read.census ?? 'failed') }));
  if (!census) return void effects.push({ type: 'census-failed', cause: cause ?? '' });

  state.probes ??= 'due';
  state.memory = memory;
  state.overruled = census.reading !== state.memory.trusted;
}

/** The census that this event brought, unless a write had outdated it. For after `onCensus`. */
export function censusTaken({ state }: Turn, event: Event): Census | undefined {
  return event.type === 'census-ended' && event.census === state.latest?.census ? event.census : undefined;
}

/** A list from before a write may show what that write has removed, so only its strangers are news. */
export function onOutdatedList(turn: Turn, instances: readonly Instance[]): void {
  const { memory } = turn.state;
  const strangers = instances.filter(({ id }) => !memory.records.has(id));
  if (strangers.length > 0) turn.state.memory = noteList(memory, strangers, turn);
}

/** Probes go in rounds, so that the first instance to be found can end them. */
export function askProbes(turn: Turn): void {
  const { state, config, effects } = turn;
  if (state.probes !== 'due') return;
  const ids = wantedProbes(state.memory.records, state.memory.trusted ?? 0, turn).slice(0, config.probesAtOnce);
  state.probes = ids.length > 0 && state.latest?.census ? 'asked' : undefined;
  if (!state.probes) return;
  state.memory = editMembers(state.memory, (_, id) => (ids.includes(id) ? { probe: 'asked' } : {}));
  effects.push({ type: 'probe', ids });
}

/** An instance without a result was not asked, because the cloud is throttling. */
export function onProbes(turn: Turn, results: ReadonlyMap<InstanceId, Probe>): void {
  const { state } = turn;
  const { memory, latest } = state;
  const asked = membersOf(memory.records).filter(({ probe }) => probe === 'asked');
  state.probes = asked.every(({ id }) => (results.get(id) ?? 'failed') !== 'failed') ? 'due' : undefined;
  state.memory = editMembers(memory, ({ probe }, id) => (probe === 'asked' ? { probe: results.get(id) } : {}));
  // Absence is timed up to the census, however long the probes took.
  if (latest?.census) state.memory = conclude(state.memory, latest.census, { ...turn, now: latest.at });
}
