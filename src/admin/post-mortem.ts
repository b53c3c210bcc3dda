/** `report` as lines for a terminal: a summary, the overrides, and then the timeline. */
import { counted } from '../engine/words.ts';
import type { JournalEntry } from '../lib/journal.ts';
import { observedLines } from '../telemetry/observed.ts';
import { detailsOf, stamp, type Timeline } from '../telemetry/report.ts';
import { ageOf, briefly } from '../telemetry/status.ts';
import { fold, isOverride } from '../telemetry/summary.ts';
import { type Row, section, table } from './layout.ts';

export function reportLines(timeline: Timeline): string[] {
  const { now, entries, observed, gaps, source } = timeline;
  const overrides = entries.filter(isOverride).map((entry): Row => ['', stamp(entry.at), briefly(entry)]);
  const events = fold(entries).flatMap(linesOf);
  return [
    'Summary',
    ...table(summaryRows(timeline).map((row) => ['', ...row])),
    ...(source ? ['', ageOf(source, now)] : []),
    ...section(
      'This record may be incomplete',
      gaps.map((line) => `  ${line}`),
    ),
    ...section('Overrides', table(overrides)),
    ...section('Timeline', events.length > 0 ? events : ['  Nothing is on record for this period.']),
    ...(observed ? ['', ...observedLines(observed)] : []),
  ];
}

function summaryRows({ cluster = 'not recorded', since, now, lastMode = 'not recorded', summary }: Timeline): Row[] {
  const { nodesLost, podsLost, losses, nodesRemoved, wrongSizes, writesRefused, unsafeWritesForwarded, overrides } =
    summary;
  return [
    ['Cluster', cluster],
    ['Period', `${stamp(since)} to ${stamp(now)}`],
    ['Mode', lastMode],
    ['Nodes lost', nodesLost],
    ...losses.map(({ group, cause, nodes }): Row => ['', `  ${counted(nodes, 'node')} of ${group}: ${cause}`]),
    ...(podsLost > 0 ? [['Pods lost', podsLost]] : []),
    ['Writes refused', writesRefused],
    ...(unsafeWritesForwarded > 0 ? [['Unsafe writes forwarded', unsafeWritesForwarded]] : []),
    ['Wrong sizes from the cloud', wrongSizes],
    ['Nodes that the autoscaler removed', nodesRemoved],
    ['Overrides', overrides],
  ];
}

function linesOf(entry: JournalEntry): string[] {
  const { at, lastAt, times, group, message } = entry;
  const repeats = times > 1 ? ` (${times} times, the last at ${stamp(lastAt)})` : '';
  return [
    `  ${[stamp(at), group, entry.kind].filter(Boolean).join('  ')}  ${briefly({ message, times: 1 })}${repeats}`,
    ...detailsOf(entry).map((line) => `      ${line}`),
  ];
}
