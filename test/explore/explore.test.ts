import { describe, expect, it } from 'vitest';
import { step } from '../../src/control/step.ts';
import { FAMILIES } from './families.ts';
import { FULL, QUICK, searchThatMisses } from './plan.ts';
import { search } from './search.ts';
import { WITHOUT } from './switches.ts';

/** These take seconds each. `npm run explore -- --each-rule` has them. */
const SLOW = [
  'A write that was meant for another size',
  'After a raise, a new instance',
  'a launch that failed before a raise',
  'a larger size after a lowering',
];

describe('the exhaustive search', () => {
  it.each(QUICK)('breaks no invariant with $family', ({ family, scope }) => {
    expect(search(FAMILIES[family], scope).broken).toBeUndefined();
  });

  it('plans two instances for every family, three in the full run, and a search for every switch', () => {
    const covered = (runs: typeof FULL, size: number) => runs.filter(({ scope }) => scope.size === size);
    for (const runs of [covered(QUICK, 2), covered(FULL, 3)]) {
      expect(new Set(runs.map(({ family }) => family))).toEqual(new Set(Object.keys(FAMILIES)));
    }
    expect(Object.keys(WITHOUT).filter((rule) => !searchThatMisses(rule))).toEqual([]);
  });

  const quick = Object.keys(WITHOUT).filter((rule) => !SLOW.some((words) => rule.startsWith(words)));
  it.each(quick)('finds a broken invariant without "%s"', async (rule) => {
    const { family, scope } = searchThatMisses(rule)!;
    expect((await WITHOUT[rule]!(FAMILIES[family], scope)).broken).toBeDefined();
  });

  it('gives the shortest transcript', async () => {
    const { broken } = await WITHOUT['a missing instance counts']!(FAMILIES.lies, { size: 2, faults: 3, writes: 0 });
    expect(broken).toEqual({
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

  it('takes a crash for no finding, and crashes if step changes its input', () => {
    const vandal: typeof step = (config, state, event) => step(config, Object.assign(state, { trusted: 0 }), event);
    expect(() => search(FAMILIES.lies, { size: 1, faults: 0, writes: 0 }, vandal)).toThrow(TypeError);
  });

  it('fails if a call is never answered', () => {
    const { broken } = search(FAMILIES.lies, { size: 1, faults: 0, writes: 0 }, (config, state, event) =>
      step(config, state, event.type === 'census-ended' ? { ...event, epoch: -1 } : event),
    );
    expect(broken?.complaint).toBe('a call waits, and nothing will wake it');
  });
});
