import { afterEach, describe, expect, test, vi } from 'vitest';
import { Relay } from '../../src/engine/relay.ts';
import { TERMS } from '../../src/control/floor.ts';
import { CAUSES } from '../../src/control/losses.ts';
import { TRANSITIONS } from '../../src/control/records.ts';
import { CENSUS_RULES } from '../../src/control/sightings.ts';
import { OBJECTIONS } from '../../src/control/verdict.ts';
import { RESIZE_RULES } from '../../src/control/written.ts';
import { randomOf } from '../support/random.ts';
import { failuresOf, totalOf } from './report.ts';
import { simulate, sweep, transcriptOf } from './run.ts';
import { type BREACHES, LOSS_CEILINGS, overCeilings, sum } from './tally.ts';
import { type Traits, traitsOf } from './traits.ts';

afterEach(() => void vi.restoreAllMocks());

test('the three promises hold over 120 seeds', { timeout: 180_000 }, async () => {
  const results = await sweep(120);
  expect(failuresOf(results), 'npm run simulate -- --seed N prints a run').toEqual([]);
  const total = totalOf(results);
  expect(total['lost without the guard']).toBeGreaterThan(300);
  expect(total['safe writes']).toBeGreaterThan(300);
  expect(total['lost and reported']).toBeGreaterThan(100);
  expect(total['calls observed']).toBeGreaterThan(300);
});

test('a seed replays exactly', async () => {
  expect(await transcriptOf(7)).toEqual(await transcriptOf(7));
});

test('one excused loss too many fails a run', () => {
  const { installed: ceiling } = LOSS_CEILINGS['never shown'];
  const losing = (lost: number) => overCeilings({ ...sum(), seeds: 10_000, 'never shown': lost }, sum());
  expect(losing(ceiling)).toEqual([]);
  expect(losing(ceiling + 1)).toEqual([expect.stringContaining('never shown (installed)')]);
});

type Breach = (typeof BREACHES)[number];

/** The first seed of a kind, from `from` on, that has this breach with the fault and not without. */
async function seedShowing(breach: Breach, kind: Partial<Traits>, from: number, plantFault: () => void) {
  const shows = async (seed: number) => (await simulate(seed)).tally[breach] > 0;
  for (let seed = from; seed < from + 10_000; seed++) {
    const traits = traitsOf(randomOf(seed));
    if (Object.entries({ observes: false, ...kind }).some(([key, value]) => traits[key as keyof Traits] !== value))
      continue;
    plantFault();
    const withFault = await shows(seed);
    vi.restoreAllMocks();
    if (withFault && !(await shows(seed))) return seed;
  }
  return undefined;
}

/** Replaces one entry of a table of rules. It throws if the table has no such entry. */
function replacing<Table extends Record<string, (...input: never[]) => unknown>>(table: Table, by: Table[keyof Table]) {
  return (rule: string) =>
    void vi.spyOn(table as Record<string, typeof by & (() => unknown)>, rule).mockImplementation(by as never);
}

const term = replacing(TERMS, () => 0);
const objection = replacing(OBJECTIONS, () => undefined as never);
const transition = replacing(TRANSITIONS, () => undefined);
const censusRule = replacing(CENSUS_RULES, (memory) => memory);
const resizeRule = replacing(RESIZE_RULES, (memory) => memory);
const uncapped = replacing(TERMS, ({ members }) => members);

const LOST = 'lost outside the limits';
const STUCK = 'states that never cleared';
const INFLATED = 'sizes above anything true or reported';
const CAPI = { flavour: 'cluster-api' } as const;

describe('the checker notices a change to the rule', { timeout: 180_000 }, () => {
  // The last column only saves time: it is the seed at which to start looking.
  // prettier-ignore
  test.each<[string, (rule: string) => void, Breach, Partial<Traits>, number]>([
    ['below-floor', objection, LOST, {}, 6],
    ['ambiguous-marks', objection, LOST, CAPI, 10],
    ['mark-in-use', objection, LOST, { ...CAPI, honest: false }, 6],
    ['remembered', term, LOST, { honest: false, witness: false }, 21],
    ['remembered', uncapped, INFLATED, { witness: false }, 1],
    ['a raise is a floor until its instances are listed', resizeRule, LOST, { careless: true }, 13],
    ['a mark pays for one drop', resizeRule, LOST, CAPI, 347],
    ['a Ready Node that no list has shown counts', censusRule, LOST, { flavour: 'azure', witness: true, honest: false }, 901],
    ['a list shows it, so it counts', transition, LOST, { reusesIds: true }, 267],
    ['it has been absent for confirm-after', transition, STUCK, { witness: false }, 34],
  ])('%s (%$)', async (rule, change, breach, kind, from) => {
    expect(await seedShowing(breach, kind, from, () => change(rule))).toBeDefined();
  });
});

test('outside lowerings and late launches take Ready Nodes without the shield, and none with it', async () => {
  const lost = { bare: 0, shielded: 0 };
  for (let seed = 0; seed < 500; seed++) {
    const { flavour, witness, honest, observes } = traitsOf(randomOf(seed));
    if (flavour !== 'aws' || !witness || !honest || observes) continue;
    lost.bare += (await simulate(seed)).scaledIn.shieldable;
    lost.shielded += (await simulate(seed, { shield: true })).scaledIn.shieldable;
  }
  expect([lost.bare > 0, lost.shielded]).toEqual([true, 0]);
});

describe('the checker notices an engine that', () => {
  test('sends a write twice in observe mode', async () => {
    const { write } = Relay.prototype;
    const fault = () =>
      vi.spyOn(Relay.prototype, 'write').mockImplementation(async function (this: Relay, ...sent) {
        await write.apply(this, sent);
        return write.apply(this, sent);
      });
    expect(await seedShowing('calls changed in observe mode', { observes: true }, 0, fault)).toBeDefined();
  });

  test('reports no loss', async () => {
    const fault = () => vi.spyOn(CAUSES, 'it was named though it was busy').mockReturnValue('none');
    expect(await seedShowing('losses not reported', { witness: true }, 0, fault)).toBeDefined();
  });

  test('pages for an eviction', async () => {
    const fault = () => vi.spyOn(CAUSES, 'it was a spot instance').mockReturnValue(false);
    expect(await seedShowing('pages for nothing', { flavour: 'azure', honest: true }, 0, fault)).toBeDefined();
  });

  test('never answers a write', async () => {
    const fault = () => vi.spyOn(Relay.prototype, 'write').mockReturnValue(new Promise(() => {}));
    expect(await seedShowing('calls never answered', {}, 0, fault)).toBeDefined();
  });
});
