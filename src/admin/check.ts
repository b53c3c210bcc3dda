/** The lines of `capacity-guard check`. Nothing here changes anything in the cloud. */
import { type Config, holdsSlot } from '../control/facts.ts';
import { modeName, onlyObserves } from '../control/mode.ts';
import { counted, someOf } from '../engine/words.ts';
import { causeOf } from '../lib/errors.ts';
import type { Guard } from '../engine/guard.ts';
import type { Check, Checking } from '../engine/ports.ts';
import type { Provider } from '../engine/provider.ts';
import { SYSTEM_CLOCK, within } from '../lib/clock.ts';
import { HOW_TO_ENFORCE } from '../telemetry/observed.ts';
import { type Sources, standbyNotice, trafficOf } from '../telemetry/status.ts';

const ITEMS = [
  'settings',
  'upstream',
  'credentials',
  'permissions',
  'witness',
  'state',
  'groups',
  'shield',
  'traffic',
] as const;
const WORST_FIRST = ['fail', 'warn', 'ok'] as const;
/** A slower part of the check fails. */
const PART_MS = 15_000;
/** How many of the most recently read groups get a census. */
const GROUPS_TRIED = 3;
const FIXES = {
  upstream:
    'Check --upstream and the network on the way. Behind a corporate proxy, set --upstream-proxy and --upstream-ca.',
  credentials: "Look for sign-in errors in the autoscaler's log: the guard uses the same identity.",
  permissions: "Let the autoscaler's identity read the group and list its instances.",
  traffic: "Run check in the leader's pod. If this is it, point the autoscaler at the guard as docs/install.md shows.",
};

export interface Subject {
  readonly adapter: {
    readonly provider: Provider;
    readonly upstream: URL | undefined;
    check?(checking: Checking): Promise<Check[]>;
  };
  readonly checkCluster: () => Promise<Check[]>;
  readonly settings: { readonly provider: string | undefined; readonly mode: Config['mode']; readonly shield: boolean };
  readonly guard: Guard;
  /** The running guard, or why there is none to ask. */
  readonly running: Sources | string;
}

/** One line for each item, in a fixed order. */
export async function runChecks({ adapter, checkCluster, settings, guard, running }: Subject): Promise<Check[]> {
  const send: Checking['send'] = (call) => guard.write(call, { sender: 'operator' });
  const checking = { groups: guard.status().map(({ id }) => id), send: settings.shield ? send : undefined };
  const [own, cluster, censuses] = await Promise.all([
    inTime('upstream', async () => (await adapter.check?.(checking)) ?? []),
    inTime('witness', checkCluster),
    typeof running === 'string' ? [] : inTime('upstream', () => tryCensuses(running)),
  ]);
  const mode = `${settings.provider} in ${modeName(settings)} mode`;
  const checks: Check[] = [
    onlyObserves(settings)
      ? { item: 'settings', result: 'warn', detail: `${mode}, so it protects nothing`, fix: HOW_TO_ENFORCE }
      : { item: 'settings', result: 'ok', detail: mode },
    ...own,
    // A failure that the provider has found explains a failed census better than the census can.
    ...(own.some(({ result }) => result === 'fail') ? [] : censuses).filter(
      ({ item, result }) => result !== 'ok' || !has(own, item),
    ),
    ...(settings.shield ? [] : protectionLeftOn(guard)),
    traffic(running),
  ];
  if (!has(checks, 'upstream')) checks.push(...(await inTime('upstream', () => reach(adapter))));
  for (const item of ['credentials', 'permissions'] as const) {
    const fix = 'Run check again once the autoscaler has read a group through the guard.';
    if (!has(checks, item)) checks.push({ item, result: 'warn', detail: 'not tried against the cloud yet', fix });
  }
  return ITEMS.flatMap((item) => merge([...checks, ...cluster].filter((check) => check.item === item)));
}

function protectionLeftOn(guard: Guard): Check[] {
  const names = guard.status().flatMap(({ name, shieldedByGuard }) => (shieldedByGuard ? name : []));
  const detail = `--shield is not set, but scale-in protection that the guard set is still on in ${someOf(names)}`;
  const fix = 'Run "capacity-guard unshield --all", or set --shield again.';
  return names.length > 0 ? [{ item: 'shield', result: 'warn', detail, fix }] : [];
}

function has(checks: readonly Check[], item: Check['item']): boolean {
  return checks.some((check) => check.item === item);
}

/** What is wrong with an item, or else all that is right with it. */
function merge(checks: readonly Check[]): Check[] {
  const sorted = WORST_FIRST.flatMap((result) => checks.filter((check) => check.result === result));
  const [worst] = sorted;
  if (!worst) return [];
  const told = sorted.filter(({ result }) => result !== 'ok' || worst.result === 'ok');
  const joined = (key: 'detail' | 'fix'): string => [...new Set(told.flatMap((check) => check[key] ?? []))].join('; ');
  return [{ ...worst, detail: joined('detail'), fix: joined('fix') || undefined }];
}

function inTime(item: 'upstream' | 'witness', part: () => Promise<Check[]>): Promise<Check[]> {
  const fix = item === 'upstream' ? FIXES.upstream : 'Check --kubeconfig and the way to the API server.';
  return within(SYSTEM_CLOCK, PART_MS, part).catch((error: unknown) => [
    { item, result: 'fail', detail: causeOf(error), fix },
  ]);
}

/** With no credentials, so any answer short of a server error shows that the way is open. */
async function reach({ provider, upstream }: Subject['adapter']): Promise<Check[]> {
  const origin = upstream?.origin ?? 'the upstream';
  const call = { method: 'GET', path: '/', origin, headers: {}, body: Buffer.alloc(0), gone: (): boolean => false };
  const { status } = await provider.send(call).catch((error: unknown) => {
    throw new Error(`cannot reach ${origin}: ${causeOf(error)}`);
  });
  if (status >= 500) throw new Error(`${origin} answered ${status}`);
  return [{ item: 'upstream', result: 'ok', detail: `${origin} answers` }];
}

/** A census needs all that a checked write needs. An idle guard takes none: the token that it last saw may have expired. */
async function tryCensuses({ guard, history, clock }: Sources): Promise<Check[]> {
  if (standbyNotice(history, clock.now())) return [];
  const groups = guard
    .status()
    .map(({ id, name }) => ({ id, name, track: history.of(name) }))
    .filter(({ track }) => track.readAt > 0)
    .sort((a, b) => b.track.readAt - a.track.readAt)
    .slice(0, GROUPS_TRIED);
  const results = groups.map(async ({ id, name, track }): Promise<Check[]> => {
    track.censusFailure = undefined;
    const census = await guard.census(id);
    if (census) {
      return [
        { item: 'upstream', result: 'ok', detail: 'the cloud answers' },
        { item: 'credentials', result: 'ok', detail: 'the cloud accepts them' },
        {
          item: 'permissions',
          result: 'ok',
          detail: `listed ${counted(census.instances.filter(holdsSlot).length, 'instance')} of ${name}`,
        },
      ];
    }
    const cause = history.of(name).censusFailure;
    if (cause === undefined) return [];
    const item = /\b401\b/.test(cause) ? 'credentials' : /\b403\b/.test(cause) ? 'permissions' : 'upstream';
    const failure: Check = {
      item,
      result: 'fail',
      detail: `cannot list the instances of ${name}: ${cause}`,
      fix: FIXES[item],
    };
    return item === 'permissions'
      ? [failure, { item: 'credentials', result: 'ok', detail: 'the cloud accepts them' }]
      : [failure];
  });
  return (await Promise.all(results)).flat();
}

function traffic(running: Subject['running']): Check {
  const item = 'traffic';
  if (typeof running === 'string') {
    return { item, result: 'warn', detail: running, fix: 'Start serve with these settings, and run check beside it.' };
  }
  const { guard, history, clock } = running;
  const standby = standbyNotice(history, clock.now());
  if (standby) return { item, result: 'fail', detail: standby, fix: FIXES.traffic };
  const groups = guard.status().filter(({ name }) => history.of(name).readAt > 0).length;
  const detail = `${trafficOf(history, clock.now())}; ${counted(groups, 'group')} read`;
  if (groups > 0) return { item, result: 'ok', detail };
  return {
    item,
    result: 'warn',
    detail,
    fix: "Look in the autoscaler's log for errors, and check its group discovery.",
  };
}
