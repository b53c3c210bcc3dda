/** What the guard costs on honest days, against the same days without it. */
import type { Provider } from './model/cloud.ts';
import { honestDay } from './model/scenarios.ts';
import { compare, details } from './model/compare.ts';
import { figure, heading, type Options, remarks, type Target } from './report.ts';

/** A management cluster has no quota to spend, so it has no target. */
const CALLS: Partial<Record<Provider, Target>> = { azure: { most: 1.25 }, aws: { most: 1.25 }, grpc: { most: 0.1 } };

const against = (guarded: number, bare: number) => `${Math.round(guarded)} against ${Math.round(bare)}`;

export async function days({ providers, days: count, hours, verbose }: Options): Promise<void> {
  const scenarios = Array.from({ length: count }, (_, day) => honestDay(day + 1, hours));
  const running = providers.map((provider) => compare(provider, scenarios));
  for (const [index, provider] of providers.entries()) {
    const { guarded, bare } = await running[index]!;
    const ratio = (what: string, own: number, other: number, target?: Target) =>
      figure(what, own === other ? 1 : own / other, '×', target, against(own, other));
    const plain = (what: string, key: 'failedBesideEvicted' | 'aborted' | 'throttled' | 'lost', target?: Target) =>
      figure(what, guarded[key], '', target, `${bare[key]} with no guard`);

    heading(`days, ${provider}`, `${count} of ${hours} hours, against no guard`);
    const scalings = `of ${guarded.scalings}; ${bare.failed} with no guard`;
    figure('failed scale-ups and drained deletes', guarded.failed, '', { most: 0 }, scalings);
    plain('more, before evicted Nodes had gone', 'failedBesideEvicted');
    figure('safe writes refused or unverifiable', guarded.safeRefused, '', undefined, `of ${guarded.safeWrites}`);
    ratio('instance-minutes short', guarded.short, bare.short, { most: 1.15 });
    ratio('instance-minutes spare', guarded.spare, bare.spare, { most: 1.02 });
    ratio('cloud calls', guarded.total, bare.total, CALLS[provider]);
    plain('calls throttled', 'throttled');
    plain('loops that an error ended', 'aborted');
    plain('instances deleted unnamed', 'lost', { most: 0 });
    if (verbose) remarks(details({ guarded, bare }));
  }
  const comparisons = await Promise.all(running);
  const sum = (key: 'safeRefused' | 'safeWrites') => comparisons.reduce((all, { guarded }) => all + guarded[key], 0);
  const [refused, writes] = [sum('safeRefused'), sum('safeWrites')];
  heading('days, overall', providers.join(', '));
  figure(
    'safe writes refused or unverifiable',
    (100 * refused) / writes,
    '%',
    { under: 0.1 },
    `${refused} of ${writes}`,
  );
}
