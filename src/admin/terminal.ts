/** Status, reports and checks as lines for a terminal. */
import { modeName } from '../control/mode.ts';
import type { Check } from '../engine/ports.ts';
import { describeFreeze } from '../freeze/freezes.ts';
import type { Entry } from '../telemetry/history.ts';
import { observedLines } from '../telemetry/observed.ts';
import { detailsOf, stamp, type Timeline } from '../telemetry/report.ts';
import { ageOf, briefly, type GroupView, span, standbyNotice } from '../telemetry/status.ts';
import { type Status, summarize, trafficOf } from '../telemetry/status.ts';
import { type Row, section, table } from './layout.ts';

/** `status GROUP --json` has them all. */
const IDS_SHOWN = 10;

export function statusLines(status: Status, detailed: boolean): string[] {
  const { now, groups, provider, version, source } = status;
  const notice = source ? ageOf(source, now) : standbyNotice(status, now);
  const rows = groups.map((group): Row => {
    const { name, reported, served, floor, instances, state, pausedUntil, verdicts } = group;
    const live = group.correcting && verdicts[0]?.outcome.includes('correct');
    const last = verdicts[0] && `${verdicts[0].outcome} ${live ? 'since ' : ''}${span(now - verdicts[0].at)} ago`;
    const until = pausedUntil === undefined ? '' : ` for ${span(pausedUntil - now)}`;
    return [name, reported, served, floor, instances, state + until, last];
  });
  const head = ['GROUP', 'REPORTED', 'SERVED', 'FLOOR', 'INSTANCES', 'STATE', 'LAST VERDICT'];
  const findings = status.findings.flatMap(({ name, subject, since, cause, fix }) => [
    `  ${name}: ${subject}, for ${span(now - since)}`,
    `    cause: ${cause}`,
    `    fix:   ${fix}`,
  ]);
  return [
    `${source?.context ? `${source.context}: ` : ''}capacity-guard ${version} on ${provider}, ${modeName(status)} mode: ${trafficOf(status, now)}`,
    ...(notice ? [notice] : []),
    ...status.freezes.map((freeze) => `Frozen: ${describeFreeze(freeze)}`),
    '',
    ...(rows.length > 0 ? table([head, ...rows]) : ['No group has passed through this guard.']),
    ...(detailed ? groups.flatMap((group) => details(group, now)) : []),
    ...section('Calls that name no group', verdictLines(status.otherVerdicts, now)),
    ...section('Open findings', findings),
  ];
}

function details({ id, evidence, missing, pendingDeletes, verdicts }: GroupView, now: number): string[] {
  const numbers = evidence && [
    ['', 'floor', evidence.floor, `the smallest target that removes nothing, by the term ${evidence.decidedBy}`],
    ['', 'reading', evidence.reading, 'the size that the cloud reported'],
    ['', 'trusted', evidence.trusted, 'the size that the guard holds to be right'],
    ['', 'listed', evidence.listed, "in the cloud's instance list, and not leaving"],
    ['', 'members', evidence.members, 'shown by a list or a Node, and not released'],
    ['', 'vouched', evidence.vouched, 'with a Ready Node'],
    ['', 'surge', evidence.surge, 'above the target on purpose'],
    ['', 'settling', evidence.settling, 'a recent raise, whose instances may not be listed yet'],
    ['', 'suspect', evidence.suspect ? 'yes' : 'no', 'whether probes leave the list in doubt'],
  ];
  return [
    ...section('Id', [`  ${id}`]),
    ...section(
      'Evidence from the latest census, which may be old: a reading that agrees takes none',
      numbers ? table(numbers) : ['  No census yet.'],
    ),
    ...section('Members that the list lacks', someOf(missing)),
    ...section('Deletes that the cloud has not confirmed', someOf(pendingDeletes)),
    ...section('Recent verdicts', verdicts.length > 0 ? verdictLines(verdicts, now) : ['  None.']),
  ];
}

function verdictLines(verdicts: readonly Entry[], now: number): string[] {
  return table(
    verdicts.flatMap((entry) => [
      ['', `${span(now - entry.at)} ago`, entry.outcome, briefly(entry)],
      ...(entry.evidence ? [['', '', '', summarize(entry.evidence)]] : []),
    ]),
  );
}

export function reportLines(timeline: Timeline): string[] {
  const { now, since, lastMode, entries, observed, gaps, source } = timeline;
  const rows = entries.flatMap((entry): Row[] => {
    const until = entry.times > 1 ? `, the last at ${stamp(entry.lastAt)}` : '';
    const details = detailsOf(entry).map((line) => ['', '', '', `  ${line}`]);
    return [[stamp(entry.at), entry.group || undefined, entry.kind, briefly(entry) + until], ...details];
  });
  return [
    `capacity-guard report from ${stamp(since)} to ${stamp(now)}${lastMode ? `, last in ${lastMode} mode` : ''}`,
    ...(source ? [ageOf(source, now)] : []),
    '',
    ...(rows.length > 0 ? table(rows) : ['Nothing is on record for this time.']),
    ...section(
      'This record may be incomplete',
      gaps.map((line) => `  ${line}`),
    ),
    ...(observed ? ['', ...observedLines(observed)] : []),
  ];
}

export function checkLines(checks: readonly Check[]): string[] {
  return table(
    checks.flatMap(({ item, result, detail, fix }) => [
      [result === 'ok' ? result : result.toUpperCase(), item, detail],
      ...(fix && result !== 'ok' ? [['', '', `fix: ${fix}`]] : []),
    ]),
  );
}

export function someOf(ids: readonly string[]): string[] {
  const lines = ids.slice(0, IDS_SHOWN).map((id) => `  ${id}`);
  return ids.length > IDS_SHOWN ? [...lines, `  and ${ids.length - IDS_SHOWN} more`] : lines;
}
