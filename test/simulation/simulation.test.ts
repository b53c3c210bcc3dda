import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { build } from 'esbuild';
import { describe, expect, test } from 'vitest';
import { BUNDLE } from '../../scripts/bundle.js';
import { scratch } from '../support/stage.ts';
import type { Tally } from './checker.ts';
import { simulate, sweep } from './run.ts';

/** The simulation as plain JavaScript, with one piece of a source file replaced. */
async function mutant(file: string, from: string, to: string): Promise<{ simulate: typeof simulate }> {
  const path = `src/policy/${file}`;
  const source = readFileSync(path, 'utf8');
  expect(source.split(from), `${from} must stand once in ${path}`).toHaveLength(2);
  const outfile = join(scratch(), 'mutant.cjs');
  await build({
    ...BUNDLE,
    format: 'cjs',
    banner: {},
    entryPoints: ['test/simulation/run.ts'],
    outfile,
    plugins: [
      {
        name: 'mutate',
        setup: (plugin) =>
          plugin.onLoad({ filter: new RegExp(`policy.${file}$`) }, () => ({
            contents: source.replace(from, to),
            loader: 'ts',
          })),
      },
    ],
  });
  return createRequire(import.meta.url)(outfile);
}

test('both promises hold over 400 seeds', async () => {
  const { total, breaches } = await sweep(0, 400);
  const transcript = breaches.length > 0 ? (await simulate(breaches[0]!)).transcript.join('\n') : '';
  expect(breaches, transcript).toEqual([]);
  expect(total.lostUnguarded).toBeGreaterThan(1000);
  expect(total.honestWrites).toBeGreaterThan(1000);
  expect(total.honestRefused / total.honestWrites).toBeLessThan(0.001);
});

test('a seed replays exactly', async () => {
  expect((await simulate(7)).transcript).toEqual((await simulate(7)).transcript);
});

type Harm = Exclude<keyof Tally, 'lostInside'> | 'lostAtAll';

function count(tally: Tally, harm: Harm) {
  return harm === 'lostAtAll'
    ? Object.values(tally.lostInside).reduce((sum, each) => sum + each, tally.lostOutsideLimits)
    : tally[harm];
}

const SEEN = 'Math.max(listed, vouched) - surge';
const MEMBERS = 'Math.min(members, trusted ?? 0)';
const SEARCH = 20_000;

/** Each rule, the edit that takes it out, the harm that follows, and the seed at which to start looking for it. */
// prettier-ignore
const RULES: [rule: string, file: string, from: string, to: string, harm: Harm, seed: number][] = [
  ['listed instances count', 'floor.ts', SEEN, 'vouched - surge', 'lostOutsideLimits', 1230],
  ['vouched instances count', 'floor.ts', SEEN, 'listed - surge', 'lostOutsideLimits', 6354],
  ['surge does not count', 'floor.ts', SEEN, 'Math.max(listed, vouched)', 'honestCorrected', 131],
  ['leaving instances do not count', 'floor.ts', '!leaving && ', '', 'honestRefused', 89],
  ['confirmed deletes do not count', 'floor.ts', ' && !ledger.deletes.get(id)?.confirmed', '', 'honestRefused', 3],
  ['members count', 'floor.ts', MEMBERS, '0', 'lostOutsideLimits', 42],
  ['members count no further than the trusted target', 'floor.ts', MEMBERS, 'members', 'runaway', 13],
  ['an unfilled target does not count', 'floor.ts', MEMBERS, '(trusted ?? 0)', 'neverCleared', 1],
  ['a suspect list holds the trusted target', 'floor.ts', 'suspect ? (trusted ?? 0) : 0', '0', 'lostAtAll', 13],
  ['a raise is a floor while it settles', 'floor.ts', 'Math.max(held, settling)', 'held', 'lostOutsideLimits', 6],
  ['a raise is a floor no longer', 'floor.ts', ' && world.now - raise.at < world.settle', '', 'neverCleared', 9],
  ['a probe that finds a member makes the list suspect', 'reconcile.ts', "results.includes('present') || ", '', 'lostOutsideLimits', 140],
  ['a probe that fails makes the list suspect', 'reconcile.ts', " || results.includes('failed')", '', 'lostOutsideLimits', 823],
  ['release waits for confirm-after', 'reconcile.ts', ' && world.now - absentSince >= world.confirmAfter', '', 'lostOutsideLimits', 168],
  ['no timer releases a vouched member', 'reconcile.ts', " && node !== 'vouches'", '', 'lostOutsideLimits', 274],
  ['a passing list above the trusted target counts', 'reconcile.ts', 'draft.shown = weight;', 'void 0;', 'lostOutsideLimits', 27569],
  ['a delete comes off no later write', 'ledger.ts', ' && change.at <= at', '', 'lostOutsideLimits', 158],
];

describe('the checker notices harm without the rule that', () => {
  test.each(RULES)(
    '%s',
    async (_, file, from, to, harm, first) => {
      const without = await mutant(file, from, to);
      const shows = async (seed: number) =>
        count((await without.simulate(seed)).tally, harm) > 0 && count((await simulate(seed)).tally, harm) === 0;
      let seed = first;
      while (seed < first + SEARCH && !(await shows(seed))) seed++;
      expect(seed).toBeLessThan(first + SEARCH);
    },
    300_000,
  );
});
