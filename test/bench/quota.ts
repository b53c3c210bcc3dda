/** Calls that the cloud throttles, the autoscaler's and the guard's alike, beyond those that it throttles anyway. */
import { coldStart, massEviction } from './model/scenarios.ts';
import { compare, details } from './model/compare.ts';
import { figure, heading, type Options, remarks } from './report.ts';

const SCENARIOS = {
  'cold start with 200 groups': coldStart(),
  '1,000 evicted from 10 groups of 120': massEviction(10),
  '1,000 evicted from 2 groups of 600': massEviction(2),
};

export async function quota({ providers, verbose }: Options): Promise<void> {
  // The other two publish no quota.
  for (const provider of providers.filter((each) => each === 'azure' || each === 'aws')) {
    const comparisons = await Promise.all(Object.values(SCENARIOS).map((scenario) => compare(provider, [scenario])));
    heading(`quota, ${provider}`, 'calls throttled because of the guard');
    for (const [index, name] of Object.keys(SCENARIOS).entries()) {
      const { guarded, bare } = comparisons[index]!;
      const note = `${guarded.throttled} of ${guarded.total} calls; ${bare.throttled} of ${bare.total} with no guard`;
      figure(name, Math.max(0, guarded.throttled - bare.throttled), '', { most: 0 }, note);
      // A guard could spare the quota by holding up the autoscaler.
      const failed = [guarded, bare].map((each) => each.failed + each.failedBesideEvicted).join(' against ');
      figure('  its instance-minutes short', guarded.short / bare.short, '×', undefined, `failed scale-ups: ${failed}`);
      figure(
        '  its first loop',
        guarded.firstLoopMs / 1000,
        's',
        undefined,
        `${(bare.firstLoopMs / 1000).toFixed(1)} with no guard`,
      );
      if (verbose) remarks(details(comparisons[index]!));
    }
  }
}
