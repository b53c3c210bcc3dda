/** A switch for each rule of the policy and for each limit, to show that the search would miss none of them. */
import { TERMS } from '../../src/policy/floor.ts';
import type { Happening } from '../../src/policy/protocol.ts';
import { TRANSITIONS } from '../../src/policy/records.ts';
import { CENSUS_RULES } from '../../src/policy/sightings.ts';
import { BLIND_FLOORS, OBJECTIONS } from '../../src/policy/verdict.ts';
import { SAVED_FIRST } from '../../src/policy/writes.ts';
import { RESIZE_RULES } from '../../src/policy/written.ts';
import type { Scope, Traits } from './families.ts';
import { CENSUS_LIMITS, LIMITS } from './invariants.ts';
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
function withholding(alter: (event: Happening) => Happening | false | undefined): Search {
  return (traits, scope) => search(traits, scope, (event) => alter(event) || event);
}

type Counts = Parameters<(typeof TERMS)['remembered']>[0];

/** For each rule, the search without it. */
export const WITHOUT: Record<string, Search> = {
  ...eachOf(TRANSITIONS, () => undefined),
  ...eachOf(CENSUS_RULES, (memory) => memory),
  ...eachOf(RESIZE_RULES, (memory) => memory),
  ...eachOf(TERMS, () => 0),
  ...eachOf(BLIND_FLOORS, () => 0),
  ...eachOf(OBJECTIONS, () => false),
  ...eachOf(SAVED_FIRST, () => false),
  ...eachOf(LIMITS, () => false),
  ...eachOf(CENSUS_LIMITS, () => 0),

  'surge closes a gap': withholding(
    (event) => event.type === 'census-ended' && event.census && { ...event, census: { ...event.census, surge: [] } },
  ),
  'surge is never subtracted alone': replacing(TERMS, {
    'seen-running': ({ listed, found, surge }: Counts) => listed + found - surge,
    'unaccounted-for': (counts: Counts) => Math.min(unaccountedFor(counts), counts.members - counts.surge),
  }),
  'a name pays once': withholding(
    (event) =>
      event.type === 'write-asked' &&
      event.write.kind === 'delete' && { ...event, write: { ...event.write, lowers: 'per-instance' } },
  ),
};

const unaccountedFor = TERMS['unaccounted-for'];
