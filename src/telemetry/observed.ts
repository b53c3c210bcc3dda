/** For a guard in observe mode: how long it has really watched, and what enforcing would have changed in that time. */
import { randomBytes } from 'node:crypto';
import { counted } from '../engine/words.ts';
import type { Journal, JournalEntry } from '../lib/journal.ts';
import { span } from './status.ts';

/** The kind of a journal entry that spans a stretch of time in which the autoscaler read sizes through the guard. */
export const WATCHING = 'watching';
/** As the record names it. */
export const OBSERVE = 'observe';
export const HOW_TO_ENFORCE = 'To enforce, run your install command again with --mode enforce.';

/** A longer time between two readings ends the stretch. */
const GAP_MS = 5 * 60_000;
/** Each update is saved, so a stretch is updated once it has grown by a tenth, but within these bounds. */
const UPDATE_MS = { soonest: 5000, latest: 10 * 60_000 };

export interface Observed {
  readonly watchedMs: number;
  readonly writes: number;
  readonly wouldRefuse: number;
  readonly wouldCorrect: number;
  /** Instances that were lost to a write which enforce mode refuses. */
  readonly wouldSave: number;
}

/** Returns a function to call with the time of each reading. */
export function recordWatching(journal: Journal): (now: number) => void {
  let stretch: JournalEntry | undefined;
  let readAt = 0;
  const update = (entry: JournalEntry): void => journal.put((stretch = entry));
  return (now) => {
    if (!stretch || now - readAt > GAP_MS) {
      const id = randomBytes(6).toString('base64url');
      const message = 'The guard watched the autoscaler in observe mode';
      update({ id, at: now, lastAt: now, times: 1, group: '', kind: WATCHING, weight: 'notable', message });
    } else {
      const due = Math.min(Math.max((now - stretch.at) / 10, UPDATE_MS.soonest), UPDATE_MS.latest);
      if (now - stretch.lastAt >= due) update({ ...stretch, lastAt: now, times: stretch.times + 1 });
    }
    readAt = now;
  };
}

export function observedIn(entries: readonly JournalEntry[], since: number): Observed {
  const stretches = entries.filter(({ kind }) => kind === WATCHING);
  // What came before the last change of mode happened in enforce mode.
  const start = entries.findLast(({ kind, reason }) => kind === 'mode' && reason === OBSERVE)?.at ?? since;
  const recent = entries.filter(({ lastAt }) => lastAt >= start);
  const times = (kinds: RegExp): number => sum(recent.map((entry) => (kinds.test(entry.kind) ? entry.times : 0)));
  const losses = recent.filter(
    ({ kind, reason = '' }) => kind === 'lost' && /^(observed-write|busy-delete)$/.test(reason),
  );
  return {
    watchedMs: sum(stretches.map(({ at, lastAt }) => Math.max(0, lastAt - Math.max(at, start, since)))),
    writes: times(/^(forwarded|deferred|clamped|would_refuse|would_wait)$/),
    wouldRefuse: times(/^would_refuse$/),
    wouldCorrect: times(/^reading_wrong$/),
    wouldSave: sum(losses.map(({ count = 0 }) => count)),
  };
}

export function observedLines({ watchedMs, writes, wouldRefuse, wouldCorrect, wouldSave }: Observed): string[] {
  const changes = [
    wouldCorrect > 0 && `corrected ${counted(wouldCorrect, 'wrong reading')}`,
    wouldRefuse > 0 && `refused ${counted(wouldRefuse, 'write')}`,
    wouldSave > 0 && `saved ${counted(wouldSave, 'running instance')}`,
  ].filter(Boolean);
  const watched = `In this period it has watched for ${span(watchedMs)}, and seen ${counted(writes, 'write')}.`;
  const intro = `The guard is in observe mode, so it protects nothing. ${watched}`;
  if (changes.length > 0) {
    const list = new Intl.ListFormat('en-GB').format(changes.map(String));
    return [intro, `Enforce mode would have ${list}. Enforce now.`, HOW_TO_ENFORCE];
  }
  const finding =
    writes > 0
      ? 'Enforce mode would have refused none of them.'
      : 'It is too early to say what enforce mode would change.';
  return [intro, finding, HOW_TO_ENFORCE];
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
