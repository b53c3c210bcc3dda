/** The pipeline's Prometheus metrics. Other parts of the program register theirs on the same registry. */
import { collectDefaultMetrics, Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { GroupStatus } from '../engine/guard.ts';
import type { GuardEvent, ReadingOutcome, Report, WriteOutcome } from '../engine/ports.ts';

const WRITE_OUTCOMES: WriteOutcome[] = ['forwarded', 'refused', 'deferred', 'clamped', 'unverifiable', 'would_refuse'];
const READING_OUTCOMES: ReadingOutcome[] = ['accepted', 'corrected', 'would_correct'];
import type { Config } from '../policy/facts.ts';

export interface Info {
  readonly provider: string;
  readonly mode: Config['mode'];
  readonly version: string;
}

/** Counts of one metric by group and, if it has one, by a second label. */
class GroupCounter {
  private readonly groups = new Set<string>();
  private readonly counter: Counter;
  private readonly label: string | undefined;
  private readonly values: readonly string[];

  constructor(registry: Registry, name: string, help: string, label?: string, values: readonly string[] = ['']) {
    const labelNames = label ? ['group', label] : ['group'];
    this.counter = new Counter({ name: `capacity_guard_${name}`, help, labelNames, registers: [registry] });
    this.label = label;
    this.values = values;
  }

  /** Every series starts at 0, so that the first increase is one that an alert can see. */
  start(group: string): void {
    this.groups.add(group);
    for (const value of this.values) this.add(group, value, 0);
  }

  forget(group: string): void {
    this.groups.delete(group);
    for (const value of this.values) this.counter.remove(this.labels(group, value));
  }

  /** A late event brings no forgotten group back. */
  add(group: string, value: string = '', count: number = 1): void {
    if (this.groups.has(group)) this.counter.inc(this.labels(group, value), count);
  }

  private labels(group: string, value: string): Record<string, string> {
    return { group, ...(this.label && { [this.label]: value }) };
  }
}

/** Gauges that are read from the guard at each scrape. */
export function registerGauges(registry: Registry, info: Info, status: () => readonly GroupStatus[]): void {
  const registers = [registry];
  const labelNames = Object.keys(info);
  new Gauge({ name: 'capacity_guard_info', help: 'Always 1', labelNames, registers }).set({ ...info }, 1);
  const perGroup = (name: string, help: string, pick: (group: GroupStatus) => number | undefined): void => {
    const gauge = new Gauge({
      name: `capacity_guard_group_${name}`,
      help,
      labelNames: ['group'],
      registers,
      collect: (): void => {
        gauge.reset();
        for (const group of status()) {
          const value = pick(group);
          if (value !== undefined) gauge.set({ group: group.name }, value);
        }
      },
    });
  };
  perGroup('reported_capacity', 'The size that the cloud last reported', (group) => group.reported);
  perGroup('served_capacity', 'The size that the autoscaler was last shown', (group) => group.served);
  perGroup('floor', 'The smallest target that removes nothing', (group) => group.floor);
  perGroup('missing_instances', 'Members that the latest census lacked', (group) => group.missing.length);
  perGroup('suspect', '1 while probes contradict the instance list, or fail', (group) => Number(group.suspect));
  perGroup('paused', '1 while an operator has paused the guard', (group) => Number(group.pausedUntil !== undefined));
  collectDefaultMetrics({ register: registry });
}

/** Counters that follow the guard's events. */
export function countEvents(registry: Registry): Report {
  const writes = new GroupCounter(registry, 'writes_total', 'Checked writes', 'outcome', WRITE_OUTCOMES);
  const readings = new GroupCounter(registry, 'readings_total', 'Sizes served', 'outcome', READING_OUTCOMES);
  const censuses = new GroupCounter(registry, 'census_failures_total', 'Censuses that failed');
  const probes = new GroupCounter(registry, 'probe_failures_total', 'Rounds of probes that failed');
  const late = new GroupCounter(registry, 'late_launches_total', 'Launches that landed after a lowering', 'restored', [
    'false',
    'true',
  ]);
  const actions = new GroupCounter(registry, 'operator_actions_total', 'Operator overrides', 'action', [
    'accept',
    'pause',
  ]);
  const perGroup = [writes, readings, censuses, probes, late, actions];
  writes.start('');

  const registers = [registry];
  const counter = (name: string, help: string, label: string, values: readonly string[]): Counter => {
    const made = new Counter({ name: `capacity_guard_${name}`, help, labelNames: [label], registers });
    for (const value of values) made.inc({ [label]: value }, 0);
    return made;
  };
  const cache = counter('cache_requests_total', 'Cacheable reads', 'result', ['hit', 'miss', 'shared', 'stale']);
  const errors = counter('upstream_errors_total', 'Relayed calls that failed', 'kind', [
    'transport',
    'throttled',
    'server',
    'unreadable',
  ]);
  const requests = new Counter({ name: 'capacity_guard_requests_total', help: 'Calls from the autoscaler', registers });
  const latency = new Histogram({
    name: 'capacity_guard_upstream_duration_seconds',
    help: 'How long relayed calls took',
    buckets: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
    registers,
  });
  const lastRequest = new Gauge({
    name: 'capacity_guard_last_request_timestamp_seconds',
    help: 'When the autoscaler last called; 0 if it never has',
    registers,
  });

  return (event: GuardEvent): void => {
    switch (event.type) {
      case 'request':
        requests.inc();
        return lastRequest.set(Date.now() / 1000);
      case 'reading':
        return readings.add(event.group, event.outcome);
      case 'write':
        return writes.add(event.group, event.outcome);
      case 'upstream':
        return latency.observe(event.seconds);
      case 'cache':
        return cache.inc({ result: event.result });
      case 'upstream-error':
        return errors.inc({ kind: event.kind });
      case 'census-failed':
        return censuses.add(event.group);
      case 'probe-failed':
        return probes.add(event.group);
      case 'late-launch':
        return late.add(event.group, String(event.restored));
      case 'operator':
        return actions.add(event.group, event.action);
      case 'group-seen':
        return perGroup.forEach((each) => each.start(event.group));
      case 'group-forgotten':
        return perGroup.forEach((each) => each.forget(event.group));
    }
  };
}
