/** Which of the guard's events go into the journal, and how much each weighs there. */
import { randomBytes } from 'node:crypto';
import type { GuardEvent, Report } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import type { Journal, JournalEntry } from '../lib/journal.ts';
import { OBSERVE, recordWatching } from './observed.ts';

/** A verdict that comes again within this time is counted in the earlier entry. */
const REPEAT_MS = 60 * 60_000;
/** Of one loss. Its log line names them all. */
const INSTANCES_KEPT = 250;

const SHIELD_WEIGHTS: Record<string, JournalEntry['weight']> = { set: 'routine', holds: 'grave' };

type Draft = Omit<JournalEntry, 'id' | 'at' | 'lastAt' | 'times'>;

/** The name of an instance's Node, if that is known. */
type NodeNames = (id: string) => string | undefined;

export function recordEvents(journal: Journal, clock: Clock, mode: string, nodeOf?: NodeNames): Report {
  const put = (draft: Draft, at: number): void =>
    journal.put({ id: randomBytes(6).toString('base64url'), at, lastAt: at, times: 1, ...draft });
  let noted: Journal['entries'] | undefined;
  const watch = recordWatching(journal);

  return (event: GuardEvent): void => {
    const now = Math.floor(clock.now());
    // Not at start: a standby must save nothing, and by a reading the saved journal has been loaded.
    if (event.type === 'reading' && noted !== journal.entries) {
      const last = journal.entries.findLast(({ kind }) => kind === 'mode');
      const message = `The guard is in ${mode} mode${last ? `, after ${last.reason} mode` : ''}`;
      const draft = { group: '', kind: 'mode', weight: 'grave', reason: mode, message } as const;
      if (last?.reason !== mode) put(draft, Math.max(now, (last?.at ?? 0) + 1));
      noted = journal.entries;
    }
    if (event.type === 'reading' && mode === OBSERVE) watch(now);
    const draft = draftOf(event, nodeOf);
    if (!draft) return;
    const folds =
      event.type === 'write'
        ? event.outcome !== 'forwarded' && !draft.instances
        : event.type === 'shield' && event.stage !== 'set';
    const same = (entry: JournalEntry): boolean =>
      entry.group === draft.group && entry.message === draft.message && now - entry.lastAt < REPEAT_MS;
    const earlier = folds && journal.entries.findLast(same);
    if (earlier) return journal.put({ ...earlier, lastAt: now, times: earlier.times + 1 });
    // A reading that keeps flapping must not push losses out.
    const alike = ({ group, kind, weight, at }: JournalEntry): boolean =>
      group === draft.group && kind === draft.kind && weight !== 'routine' && now - at < REPEAT_MS;
    put(event.type === 'disagreement' && journal.entries.some(alike) ? { ...draft, weight: 'routine' } : draft, now);
  };
}

function draftOf(event: GuardEvent, nodeOf: NodeNames | undefined): Draft | undefined {
  if (!('message' in event)) return undefined;
  const { group, message } = event;
  switch (event.type) {
    case 'write': {
      const routine = /^(forwarded|deferred|would_wait)$/.test(event.outcome) && !event.undrained;
      const sent = /^(forwarded|would_refuse|would_wait)$/.test(event.outcome);
      const instances = sent ? event.instances?.map((id) => ({ id, node: nodeOf?.(id) })) : undefined;
      const weight = routine ? 'routine' : 'notable';
      return { group, message, kind: event.outcome, reason: event.reason, weight, instances, count: instances?.length };
    }
    case 'instances-lost': {
      const { cause: reason, instances: all } = event;
      const weight = reason === 'evicted' || reason === 'replaced' ? 'notable' : 'grave';
      return {
        group,
        message,
        kind: 'lost',
        reason,
        weight,
        count: all.length,
        instances: all.slice(0, INSTANCES_KEPT),
      };
    }
    case 'disagreement': {
      const weight = event.wasWrong ? 'grave' : 'routine';
      return { group, message, kind: `reading_${event.stage}`, weight, ...event.exhibit };
    }
    case 'shield':
      return {
        group,
        message,
        kind: 'protection',
        reason: event.stage,
        weight: SHIELD_WEIGHTS[event.stage] ?? 'notable',
      };
    case 'operator':
      return { group, message, kind: event.action, weight: 'grave' };
    default:
      return { group, message, kind: event.type.replace('-', '_'), weight: 'notable' };
  }
}
