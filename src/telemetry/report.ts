/** What `capacity-guard report` and the status page tell: a timeline, and what stands against enforce mode. */
import type { GroupStatus } from '../engine/status.ts';
import { counted } from '../engine/words.ts';
import type { JournalEntry } from '../lib/journal.ts';
import { type Sources, standbyNotice } from './status.ts';

export const DEFAULT_SINCE_MS = 24 * 3_600_000;
/** A write that enforce mode would have refused is shown right by a loss within this time. */
const VINDICATED_MS = 30 * 60_000;

export interface Readiness {
  /** Empty for the guard as a whole. */
  readonly group: string;
  readonly ready: boolean;
  readonly obstacles: readonly string[];
}

/** What `report --json` prints. Times are epoch milliseconds. */
export interface Timeline {
  readonly now: number;
  readonly since: number;
  readonly lastMode: string | undefined;
  /** Oldest first. */
  readonly entries: readonly JournalEntry[];
  readonly ready: boolean;
  readonly readiness: readonly Readiness[];
}

export interface Subject {
  readonly entries: readonly JournalEntry[];
  readonly now: number;
  /** None without a running guard. */
  readonly groups: readonly GroupStatus[];
  /** What stands against enforce mode for every group. */
  readonly obstacles: readonly string[];
}

export function subjectOf({ guard, history, clock, journal, obstacles }: Sources): Subject {
  const standby = standbyNotice(history, clock.now());
  const all = [...(standby ? [standby] : []), ...obstacles()];
  return { entries: journal.entries, now: Math.floor(clock.now()), groups: guard.status(), obstacles: all };
}

/** Of every group, or of the one named. Throws if neither the journal nor the guard knows it. */
export function timelineOf(subject: Subject, sinceMs: number, asked?: string): Timeline {
  const { now, groups, obstacles } = subject;
  const names = new Set([...groups.map(({ name }) => name), ...subject.entries.flatMap(({ group }) => group || [])]);
  const chosen = asked === undefined ? [...names].sort() : [resolve(asked.trim(), names, groups)];
  const since = Math.max(0, now - sinceMs);
  const entries = subject.entries.filter(({ group, lastAt }) => lastAt >= since && (!group || chosen.includes(group)));
  const readiness = ['', ...chosen].map((group): Readiness => {
    const own = entries.filter((entry) => entry.group === group);
    const standing = group ? standingAgainst(groups.find(({ name }) => name === group)) : obstacles;
    const none = !group && names.size === 0 ? ['No group has been read yet.'] : [];
    const all = [...standing, ...none, ...stoppedWrites(own)];
    return { group, ready: all.length === 0, obstacles: all };
  });
  const lastMode = subject.entries.findLast(({ kind }) => kind === 'mode')?.reason;
  return { now, since, lastMode, entries, ready: readiness.every(({ ready }) => ready), readiness };
}

function resolve(asked: string, names: ReadonlySet<string>, groups: Subject['groups']): string {
  if (names.has(asked)) return asked;
  const byId = groups.filter(({ id }) => id.toLowerCase() === asked.toLowerCase()).map(({ name }) => name);
  const [found, other] = new Set([...byId, ...[...names].filter((name) => name.toLowerCase() === asked.toLowerCase())]);
  if (found !== undefined && other === undefined) return found;
  throw new Error(`the record knows no group named ${JSON.stringify(asked)}. Without a name, report shows them all.`);
}

function standingAgainst(group: GroupStatus | undefined): string[] {
  const { correcting, reported, trusted, suspect, unmatched } = group ?? {};
  return [
    correcting &&
      `The cloud reports ${reported ?? 'no size'} and the guard holds ${trusted ?? 'none'}. Enforce mode serves the guard's size, so find out which is right.`,
    suspect && 'Probes contradict its instance list, or fail.',
    unmatched && 'None of its running instances matches a Node, so the witness cannot speak for them.',
  ].flatMap((line) => line || []);
}

/** A write that did destroy instances speaks for enforce mode, and not against it. */
function stoppedWrites(entries: readonly JournalEntry[]): string[] {
  const losses = entries.filter(
    ({ kind, reason }) => kind === 'lost' && /^(observed-write|busy-delete)$/.test(reason ?? ''),
  );
  const byRule = new Map<string, number>();
  for (const { kind, reason = 'unknown', at, lastAt, times } of entries) {
    if (kind !== 'would_refuse' && kind !== 'unverifiable') continue;
    if (losses.some((loss) => loss.at >= at && loss.at - lastAt < VINDICATED_MS)) continue;
    byRule.set(reason, (byRule.get(reason) ?? 0) + times);
  }
  return [...byRule].map(
    ([rule, times]) =>
      `Enforce mode stops ${counted(times, 'write')} by the rule ${rule}, with no loss on record to show that right.`,
  );
}

/** The lines under an entry's message. */
export function detailsOf({ call, requestId, quote, instances = [], count = 0 }: JournalEntry): string[] {
  const named = instances.map(({ id, node }) => (node ? `${node}  ${id}` : id));
  return [
    ...Object.entries({ call, 'request id': requestId, reply: quote }).flatMap(([key, value]) =>
      value ? `${key}: ${value}` : [],
    ),
    ...named,
    ...(count > named.length ? [`and ${count - named.length} more, which the log names`] : []),
  ];
}

export function verdictOn({ ready, readiness, lastMode }: Timeline): string {
  const groups = readiness.filter(({ group }) => group);
  if (ready) return `Ready for enforce mode: nothing stands against it in ${counted(groups.length, 'group')}.`;
  return `Not ready for enforce mode${lastMode ? ` (the guard was last in ${lastMode} mode)` : ''}:`;
}

/** Each with its group's name before it. */
export function obstaclesIn({ readiness }: Timeline): string[] {
  return readiness.flatMap(({ group, obstacles }) => obstacles.map((line) => `${group || 'every group'}: ${line}`));
}

export function stamp(at: number): string {
  return new Date(at).toISOString().replace(/\.\d+/, '');
}
