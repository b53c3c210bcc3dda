/** What the guard makes of a memory that was saved. */
import { weightOf } from './facts.ts';
import { differ, type Memory, membersOf } from './records.ts';
import { dropDoubts } from './sightings.ts';

/** Nobody watched the cloud meanwhile, and the clock that dated it may have run fast. */
export function restore(saved: Memory, now: number): Memory {
  const past = <Dated extends { readonly at: number }>(each: Dated): Dated => ({ ...each, at: Math.min(each.at, now) });
  const records = new Map(saved.records);
  for (const [id, record] of records) {
    if (record.is === 'gone') records.set(id, past(record));
    else if (record.deleteSent) records.set(id, { ...record, deleteSent: past(record.deleteSent) });
  }
  const { raise, lowering, observedWrite } = saved;
  return dropDoubts({
    ...saved,
    records,
    raise: raise && past(raise),
    observedWrite: observedWrite && past(observedWrite),
    lowering: lowering && { ...past(lowering), contested: true },
  });
}

/** What the guard has seen and written since its start is newer, but a list that lied may have hidden the rest. */
export function fillIn(current: Memory, saved: Memory): Memory {
  if (differ(current.identity, saved.identity)) return current;
  const records = new Map([...saved.records, ...current.records]);
  const remembered = saved.trusted && Math.min(saved.trusted, weightOf(membersOf(records)));
  const trusted = current.trusted === undefined ? saved.trusted : Math.max(current.trusted, remembered ?? 0);
  const lives = new Map([...(saved.lives ?? []), ...(current.lives ?? [])]);
  const ours = new Map([...(saved.shield?.ours ?? []), ...(current.shield?.ours ?? [])]);
  const off = saved.shield?.off === true || current.shield?.off === true;
  const shield = ours.size > 0 || off ? { ours, off } : undefined;
  const written = current.lastWritten === undefined ? { ...saved, raise: current.raise ?? saved.raise } : current;
  return { ...written, identity: current.identity ?? saved.identity, records, trusted, lives, shield };
}
