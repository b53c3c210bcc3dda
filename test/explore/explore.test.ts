import { describe, expect, it } from 'vitest';
import { step } from '../../src/control/step.ts';
import { RESIZE_RULES } from '../../src/control/written.ts';
import { FAMILIES } from './families.ts';
import { FULL, MISSED_BY, QUICK } from './plan.ts';
import { search } from './search.ts';
import { WITHOUT } from './switches.ts';

/** These take seconds each. `npm run explore -- --each-rule` has them. */
const SLOW = new Set([
  'another VM has its id, so its delete is done',
  'a Ready Node, or a probe that contradicts the list, stops the timer',
  'a larger size after a lowering may be a raise by someone else',
  'after a raise, a new instance may have the id of a deleted one',
  'size-changed',
  'a launch that failed before a raise does not end it',
  'the launches of a raise have time to begin',
  'the delete of a failed instance beyond the target lowers no size',
  'taken for a spare',
]);

describe('the exhaustive search', () => {
  it.each(QUICK)('breaks no invariant with $family', ({ family, scope }) => {
    expect(search(FAMILIES[family], scope).broken).toBeUndefined();
  });

  it('plans two instances for every family, three in the full run, and a search for every switch', () => {
    const covered = (runs: typeof FULL, size: number) => runs.filter(({ scope }) => scope.size === size);
    for (const runs of [covered(QUICK, 2), covered(FULL, 3)]) {
      expect(new Set(runs.map(({ family }) => family))).toEqual(new Set(Object.keys(FAMILIES)));
    }
    expect(Object.keys(MISSED_BY).toSorted()).toEqual(Object.keys(WITHOUT).toSorted());
  });

  it.each(Object.keys(MISSED_BY).filter((rule) => !SLOW.has(rule)))('fails without "%s"', (rule) => {
    const { family, scope } = MISSED_BY[rule]!;
    expect(WITHOUT[rule]!(FAMILIES[family], scope).broken).toBeDefined();
  });

  it('gives the shortest transcript', () => {
    expect(WITHOUT['unaccounted-for']!(FAMILIES.lies, { size: 2, faults: 3, writes: 0 }).broken).toEqual({
      transcript: [
        'the target is 2, and [a, b] run',
        'the size is read as 0',
        'census: size 0, list [a]',
        '  -> 1 is served',
        'the caller writes: set 1',
        'census: size 0, list [b]',
      ],
      complaint: 'the target goes from 2 to 1, and 2 must be kept',
    });
  });

  it('fails if step changes its input', () => {
    RESIZE_RULES['vandal'] = (memory) => Object.assign(Object.freeze(memory), { trusted: 0 });
    try {
      expect(search(FAMILIES.outages, { size: 1, faults: 2, writes: 1 }).broken?.complaint).toMatch(/read only/);
    } finally {
      delete RESIZE_RULES['vandal'];
    }
  });

  it('fails if a call is never answered', () => {
    const { broken } = search(FAMILIES.lies, { size: 1, faults: 0, writes: 0 }, (config, state, event) =>
      step(config, state, event.type === 'census-ended' ? { ...event, epoch: -1 } : event),
    );
    expect(broken?.complaint).toBe('a call waits, and nothing will wake it');
  });
});
