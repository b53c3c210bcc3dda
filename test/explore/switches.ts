/** A switch for each rule of the policy and for each limit, to show that the search would miss none of them. */
import type { Census } from '../../src/control/facts.ts';
import { TERMS } from '../../src/control/floor.ts';
import { type Event, type GroupState, type WaitingWrite, WAITS } from '../../src/control/protocol.ts';
import { TRANSITIONS } from '../../src/control/records.ts';
import { CENSUS_RULES } from '../../src/control/sightings.ts';
import { step } from '../../src/control/step.ts';
import { OBJECTIONS } from '../../src/control/verdict.ts';
import { SAVED_FIRST } from '../../src/control/writes.ts';
import { RESIZE_RULES } from '../../src/control/written.ts';
import { NOW, WHILE } from './abstraction.ts';
import type { Scope, Traits } from './families.ts';
import type { Step } from './guard.ts';
import { CENSUS_LIMITS, DELETE_LIMITS, LIMITS } from './invariants.ts';
import { type Result, search } from './search.ts';

type Search = (traits: Traits, scope: Scope) => Result;

function replacing(table: object, entries: object): Search {
  return (traits, scope) => {
    const original = { ...table };
    Object.assign(table, entries);
    try {
      return search(traits, scope);
    } finally {
      Object.assign(table, original);
    }
  };
}

function eachOf(table: object, doesNothing: (first: unknown) => unknown): Record<string, Search> {
  return Object.fromEntries(Object.keys(table).map((name) => [name, replacing(table, { [name]: doesNothing })]));
}

/** A rule outside the tables is off if the guard is not given the one fact that calls on it. */
function withholding(alter: (event: Event) => Event | false | undefined): Search {
  return deciding((config, state, event) => step(config, state, alter(event) || event));
}

/** The same, for a fact of the census. */
function rewording(alter: (census: Census) => Partial<Census>): Search {
  return withholding(
    (event) =>
      event.type === 'census-ended' &&
      event.census && { ...event, census: { ...event.census, ...alter(event.census) } },
  );
}

/** Or if it does not keep that fact. */
function forgetting(alter: (state: GroupState) => Partial<GroupState>): Search {
  return deciding((config, state, event) => step(config, { ...state, ...alter(state) }, event));
}

/** Or if a write that arrives sees something else of those before it. */
function disguising(disguise: (waiting: WaitingWrite) => Partial<WaitingWrite>): Search {
  return deciding((config, before, event) => {
    if (event.type !== 'write-asked' && event.type !== 'tick') return step(config, before, event);
    const writes = before.writes.map((each) => (each.verdict ? { ...each, ...disguise(each) } : each));
    const { state, effects } = step(config, { ...before, writes }, event);
    return {
      state: { ...state, writes: state.writes.map((each) => before.writes[writes.indexOf(each)] ?? each) },
      effects,
    };
  });
}

function deciding(decide: Step): Search {
  return (traits, scope) => search(traits, scope, decide);
}

const ABSENT = 'it has been absent for confirm-after';
const FAILED = 'a raise ends when its launches have failed';
const MOVED = 'an instance that runs in another group has moved';
const [absent, failed, moved] = [TRANSITIONS[ABSENT]!, CENSUS_RULES[FAILED]!, CENSUS_RULES[MOVED]!];

type Counts = Parameters<(typeof TERMS)['remembered']>[0];

/** For each rule, the search without it. */
export const WITHOUT: Record<string, Search> = {
  ...eachOf(TRANSITIONS, () => undefined),
  ...eachOf(CENSUS_RULES, (memory) => memory),
  ...eachOf(RESIZE_RULES, (memory) => memory),
  ...eachOf(TERMS, () => 0),
  ...eachOf(OBJECTIONS, () => false),
  ...eachOf(SAVED_FIRST, () => false),
  ...eachOf(LIMITS, () => false),
  ...eachOf(CENSUS_LIMITS, () => 0),
  ...eachOf(DELETE_LIMITS, () => 0),

  'surge closes a gap': rewording(() => ({ surge: [] })),
  'a remainder of weight holds up no raise': rewording(({ surge }) => ({
    surge: surge.map(({ units }) => ({ units, why: 'replacement' })),
  })),
  'surge is never subtracted alone': replacing(TERMS, {
    'seen-running': ({ listed, found, surge }: Counts) => listed + found - surge,
    'unaccounted-for': (counts: Counts) => Math.min(unaccountedFor(counts), counts.members - counts.surge),
  }),
  'a name pays once': withholding(
    (event) =>
      event.type === 'write-asked' &&
      event.write.kind === 'delete' && { ...event, write: { ...event.write, lowers: 'per-instance' } },
  ),

  'a state that is read late still counts': withholding(
    (event) => event.type === 'restored' && { ...event, type: 'tick' },
  ),
  'a state that is read late replaces nothing newer': withholding(
    (event) => event.type === 'restored' && { ...event, late: false },
  ),

  'named deletes overlap': disguising(() => ({ verdict: undefined })),
  'deletes of one name take turns': disguising(({ write }) => ({
    write: write.kind === 'delete' ? { ...write, ids: [] } : write,
  })),
  'deletes share a census': forgetting(() => ({ shared: undefined })),
  'deletes that share a census are judged together': forgetting(({ shared }) => ({
    shared: shared && { ...shared, ids: [] },
  })),
  'a census is shared only for seconds': replacing(WAITS, { shared: Infinity }),
  'a failed instance beyond the target holds no slot': rewording(({ instances }) => ({
    instances: instances.map((row) => ({ ...row, failed: false })),
  })),
  'the delete of a failed instance beyond the target lowers no size': forgetting(({ writes }) => ({
    writes: writes.map((each) => ({ ...each, verdict: each.verdict && { ...each.verdict, spares: [] } })),
  })),

  'a passing list ends a raise': deciding((config, before, event) => {
    const { state, effects } = step(config, before, event);
    const { raise } = (event.type === 'list-seen' ? before : state).memory;
    return { state: { ...state, memory: { ...state.memory, raise } }, effects };
  }),
  'a launch that failed before a raise does not end it': rewording(({ launchFailedAt }) => ({
    launchFailedAt: launchFailedAt && NOW,
  })),
  'the launches of a raise have time to begin': replacing(CENSUS_RULES, {
    [FAILED]: (...[memory, census, world]: Parameters<typeof failed>) =>
      failed(memory, census, { ...world, now: world.now + WHILE }),
  }),
  'only a census that reports a raise can show that it failed': replacing(CENSUS_RULES, {
    [FAILED]: (...[memory, census, world]: Parameters<typeof failed>) =>
      failed(memory, { ...census, reading: Infinity }, world),
  }),
  'only a Ready Node shows that an instance has moved': replacing(CENSUS_RULES, {
    [MOVED]: (...[memory, census, world]: Parameters<typeof moved>) =>
      moved(memory, census, {
        ...world,
        nodes: { states: new Map(census.elsewhere?.map((id) => [id, 'ready'])), claimed: [] },
      }),
  }),
  'a read looks at a raise that settles': replacing(WAITS, { raiseCheck: Infinity }),
  'a passing list saves that look': forgetting(() => ({ listedAt: undefined })),
  'failing probes do not hold an instance whose Node is down': replacing(TRANSITIONS, {
    [ABSENT]: (...[record, look]: Parameters<typeof absent>) => look.list === 'believed' && absent(record, look),
  }),
};

const unaccountedFor = TERMS['unaccounted-for'];
