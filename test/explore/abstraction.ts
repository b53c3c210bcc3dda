/** What makes the guard's states few: time has three values, names do not matter, and spent fields are dropped. */
import type { Census, InstanceId, Write } from '../../src/control/facts.ts';
import { type GroupState, WAITS } from '../../src/control/protocol.ts';
import { type InstanceRecord, type Memory, REMEMBER_MS } from '../../src/control/records.ts';

/** The search sets `confirm-after` and `settle` to this too, so one long wait ends every long timer. */
export const LONG = REMEMBER_MS;
/** It ends every wait that is longer than a call and shorter than LONG. Any number of them is still short of LONG. */
export const WHILE = WAITS.raiseCheck;
export const NOW = 10 * LONG;
/** It leaves a write time to ask once more before it gives up. */
export const DEADLINE = NOW + 1000;

/** These differ from a confirmed delete only in what a report says. */
const ALIKE = new Set(['node-down', 'absent-long-enough']);

/** What only reports of losses and the shield go by. The simulation checks those. */
const NO_REPORTS = { lives: undefined, observedWrite: undefined };
const NO_TALLIES = {
  heardAt: undefined,
  readAt: undefined,
  lastAgreed: undefined,
  loweredAt: undefined,
  departures: undefined,
  unmatched: undefined,
};

/**
 * Moves the clock back to NOW. What is past is "just now", "long ago" or, where a rule can tell, "a while ago". A call's
 * timers keep their distance.
 */
export function rebase(state: GroupState, now: number, watchesLowerings: boolean): GroupState {
  const past = (at: number) => (now - at < LONG ? NOW : NOW - LONG);
  const finely = (at: number) => (now - at < WHILE ? NOW : Math.min(past(at), NOW - WHILE));
  const unexpired = <Dated extends { at: number }>(each?: Dated) =>
    each && now - each.at < LONG ? { ...each, at: finely(each.at) } : undefined;
  const ahead = (at: number) => Math.max(at - now, 0) + NOW;
  const rebased = (record: InstanceRecord): InstanceRecord =>
    record.is === 'gone'
      ? { ...record, at: past(record.at), why: ALIKE.has(record.why) ? 'deleted-by-name' : record.why }
      : {
          ...record,
          absentSince: record.absentSince && past(record.absentSince),
          deleteSent: record.deleteSent && { ...record.deleteSent, at: past(record.deleteSent.at) },
        };
  const remembered = (memory: Memory): Memory => ({
    ...memory,
    ...NO_REPORTS,
    records: new Map([...memory.records].map(([id, record]) => [id, rebased(record)] as const).toSorted(byId)),
    shortSince: memory.shortSince && past(memory.shortSince),
    raise: unexpired(memory.raise),
    lowering: watchesLowerings ? unexpired(memory.lowering) : undefined,
  });

  const { latest, listedAt = -Infinity, shared, reads, writes } = state;
  const memory = remembered(state.memory);
  // A census is consulted only by the probes and the write that follow it.
  const census = state.probes || writes.length > 0 ? latest?.census : undefined;
  // Only a list that is newer than a raise can put off the look at it.
  const isNews = memory.raise && finely(listedAt) > memory.raise.at;
  const sharing = shared && now < shared.until;
  return {
    ...state,
    ...NO_TALLIES,
    memory,
    epoch: 0,
    // The cache is off, so nothing asks which reading a census was for.
    asking: state.asking && { reading: undefined },
    latest: latest && (census || memory.lowering) ? { at: finely(latest.at), for: undefined, census } : undefined,
    listedAt: isNews ? NOW : undefined,
    shared: sharing ? { ...shared, memory: remembered(shared.memory), until: NOW + WAITS.shared } : undefined,
    reads: reads.map((read) => ({ ...read, until: ahead(read.until) })),
    writes: writes.map(({ recheck, ...write }) => ({
      ...write,
      until: ahead(write.until),
      ...(recheck && { recheck: { ...recheck, at: ahead(recheck.at) } }),
    })),
  };
}

function byId([a]: readonly [string, unknown], [b]: readonly [string, unknown]): number {
  return a < b ? -1 : 1;
}

/** The fields that hold ids. */
const NAMING = new Set(['records', 'instances', 'ids', 'instance', 'detail', 'probes', 'elsewhere', 'spares']);

/** Splits a state into what it says of each instance and the rest, so that two instances can swap names. */
export function withoutNames(
  state: GroupState,
  pending: { readonly probes?: readonly InstanceId[] | undefined; readonly unread?: Memory | undefined },
  ids: readonly InstanceId[],
): { about: unknown[]; rest: unknown } {
  const about = ids.map((id) => {
    const row = (census?: Census) => census?.instances.filter((each) => each.id === id).map((r) => ({ ...r, id: '' }));
    const writes = state.writes.map(({ write, verdict, resized }) => [
      namesOf(write).includes(id),
      verdict?.spares?.includes(id),
      row(resized?.census),
    ]);
    const { memory, latest, shared } = state;
    const sharing = shared && [
      shared.memory.records.get(id),
      row(shared.census),
      shared.ids.filter((each) => each === id).length,
    ];
    const awaited = [pending.probes?.includes(id), pending.unread?.records.get(id)];
    return [memory.records.get(id), row(latest?.census), writes, sharing, awaited];
  });
  return { about, rest: [state, pending, state.probes] };
}

export function namesOf(write: Write): readonly InstanceId[] {
  return write.kind === 'delete' ? write.ids : 'instance' in write ? [write.instance.id] : [];
}

/** The same text for equal values, whatever the order of their fields. It leaves out the fields that hold ids. */
export function spell(value: unknown): string {
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) return `[${value.map(spell).join()}]`;
  let text = '{';
  for (const key of Object.keys(value).sort()) {
    const field = (value as Record<string, unknown>)[key];
    if (field !== undefined && field !== false && !NAMING.has(key)) text += `${key}:${spell(field)},`;
  }
  return `${text}}`;
}

function refuseChange(): never {
  throw new TypeError('step changes a map that it was given');
}

/** Any change to the value, however deep, throws from then on. */
export function freeze<Value>(value: Value): Value {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  const parts: unknown[] = value instanceof Map ? [...value.values()] : Object.values(value);
  if (value instanceof Map) Object.assign(value, { set: refuseChange, delete: refuseChange, clear: refuseChange });
  parts.forEach(freeze);
  return Object.freeze(value);
}
