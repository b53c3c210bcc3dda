/** How lists, Nodes, probes and operators change what the guard remembers. */
import { type Census, holdsSlot, type Instance, type InstanceId, weightOf, type World } from './facts.ts';
import { floorOf, floorWithout } from './floor.ts';
import { isDenied, trustInList } from './probes.ts';
import { differ, gone, type InstanceRecord, isForgotten, type Look, type Member, type Memory } from './records.ts';
import { membersOf, NO_MEMORY, TRANSITIONS } from './records.ts';
import { editRecords, payFor } from './written.ts';

/** A raise is dated when its reply arrives, and the cloud dates its launches to the second. */
const CLOCKS_DIFFER_MS = 2000;
/** Until then, a launch that has failed may be only the first of the raise. */
const LAUNCHES_BEGIN_MS = 10_000;

type CensusRule = (memory: Memory, census: Census, world: World) => Memory;

/** Applied in this order to each census. */
export const CENSUS_RULES: Record<string, CensusRule> = {
  'a group that was recreated starts afresh': (memory, { identity }) =>
    differ(memory.identity, identity)
      ? { ...NO_MEMORY, identity }
      : { ...memory, identity: identity ?? memory.identity },

  'the list speaks for every instance': (memory, { instances }, world) => applyList(memory, instances, 'absent', world),

  // Without a Ready Node it is released like any other that a census lacks.
  'an instance that runs in another group has moved': (memory, { elsewhere = [] }, { now, nodes }) => {
    const moved = new Set(elsewhere.filter((id) => nodes?.states.get(id) === 'ready'));
    return editRecords(memory, (each, id) =>
      moved.has(id) ? { ...gone(each, 'seen-leaving', { now, node: 'ready' }), runsOn: true } : each,
    );
  },

  'a Ready Node that no list has shown counts': (memory, _, { nodes }) => {
    const records = new Map(memory.records);
    for (const id of nodes?.claimed ?? []) {
      if (!records.has(id)) records.set(id, { is: 'unlisted', weight: 1, neverListed: true });
    }
    return { ...memory, records };
  },

  // The longer list may have shown a surge, but this census cannot tell that from someone else's raise.
  'a longer list than this one is taken for a raise': ({ largestListSeen = 0, ...memory }, { instances }) => {
    const lacksSome = membersOf(memory.records).some(({ is }) => is === 'unlisted');
    const shorter = lacksSome && weightOf(instances.filter(holdsSlot)) < largestListSeen;
    return shorter ? { ...memory, trusted: Math.max(memory.trusted ?? 0, largestListSeen) } : memory;
  },

  'a smaller size is believed if it is too near the total weight to end an instance': (memory, { reading = 0 }) => {
    const members = membersOf(memory.records);
    const spare = weightOf(members) - reading;
    const harmless = spare > 0 && members.every(({ is, weight }) => is === 'listed' && weight > spare);
    return harmless && reading > 0 && reading < (memory.trusted ?? 0) ? { ...memory, trusted: reading } : memory;
  },

  // A provider may give up the slot of an instance that it could not create, and go on listing it.
  'a smaller size is believed if failed instances make up the difference': (
    { shortSince, ...memory },
    census,
    world,
  ) => {
    const { reading = -1, instances } = census;
    const members = membersOf(memory.records);
    const failed = new Set(instances.filter((row) => row.failed).map(({ id }) => id));
    const needed = weightOf(members.filter(({ id }) => !failed.has(id)));
    const explained = failed.size > 0 && reading >= needed && members.every(({ is }) => is === 'listed');
    if (!explained || reading >= (memory.trusted ?? 0)) return memory;
    const since = shortSince ?? world.now;
    return world.now - since >= world.config.confirmAfter
      ? { ...memory, trusted: reading }
      : { ...memory, shortSince: since };
  },

  'a raise ends when its instances have been listed': (memory, census) => endRaise(memory, census),

  // A census that does not show the raise may also hide the launches that succeeded.
  'a raise ends when its launches have failed': (memory, census, { now }) => {
    const { reading = 0, launchUnderWay, launchFailedAt = -Infinity } = census;
    const { to = 0, at = Infinity } = memory.raise ?? {};
    const failed = !launchUnderWay && now - at >= LAUNCHES_BEGIN_MS && launchFailedAt + CLOCKS_DIFFER_MS >= at;
    return failed && reading >= to ? { ...memory, raise: undefined } : memory;
  },

  'a larger size after a lowering may be a raise by someone else': (memory, { reading = 0 }) =>
    contest(memory, reading),
};

export function noteCensus(memory: Memory, census: Census, world: World): Memory {
  // A denial stands until a list shows the instance again. Any other answer was about an earlier census.
  const aged = editMembers(memory, (member) => (isDenied(member, world) ? {} : { probe: undefined }));
  const noted = Object.values(CENSUS_RULES).reduce((each, rule) => rule(each, census, world), aged);
  return conclude(noted, census, world);
}

/** Releases the instances that the evidence shows gone, and settles on the size to serve. */
export function conclude(memory: Memory, census: Census, world: World): Memory {
  const list = trustInList(memory.records, memory.trusted ?? 0, world);
  const released = applyTransitions(memory, world, () => ({ row: undefined, list }));
  const size = floorWithout(floorOf(released, census, world), 'unaccounted-for');
  return { ...released, trusted: Math.max(census.reading ?? 0, size) };
}

/** A list on its way to the caller. It may be one page, so it shows nothing absent. */
export function noteList(memory: Memory, instances: readonly Instance[], world: World): Memory {
  const noted = endRaise(applyList(memory, instances, undefined, world), { instances, surge: [] });
  const weight = weightOf(instances.filter(({ id }) => noted.records.get(id)?.is === 'listed'));
  const larger = weight > Math.max(noted.trusted ?? 0, noted.largestListSeen ?? 0);
  return larger ? { ...noted, largestListSeen: weight } : noted;
}

function endRaise(memory: Memory, { instances, surge }: Pick<Census, 'instances' | 'surge'>): Memory {
  const arrived = instances.filter(({ id, unjoined }) => !unjoined && memory.records.get(id)?.is === 'listed');
  const extra = surge.reduce((sum, { units, why }) => sum + (why === 'weight-remainder' ? 0 : units), 0);
  return weightOf(arrived) - extra >= (memory.raise?.to ?? Infinity) ? { ...memory, raise: undefined } : memory;
}

export function contest(memory: Memory, reading: number): Memory {
  const { lowering } = memory;
  return lowering && reading > lowering.to ? { ...memory, lowering: { ...lowering, contested: true } } : memory;
}

/** For when a fault has ended, or nobody was watching: the next one gets the whole of `confirm-after` to itself. */
export function dropDoubts(memory: Memory): Memory {
  return editMembers({ ...memory, shortSince: undefined }, () => ({
    is: 'listed',
    absentSince: undefined,
    probe: undefined,
  }));
}

/** An operator's word that the members which the cloud no longer lists are gone, and so are their slots. */
export function acceptUnlisted(memory: Memory, { now, nodes }: World): Memory {
  const records = new Map(memory.records);
  for (const [id, record] of records) {
    if (record.is === 'unlisted') records.set(id, gone(record, 'operator', { now, node: nodes?.states.get(id) }));
  }
  return { ...memory, records, trusted: memory.trusted && Math.min(memory.trusted, weightOf(membersOf(records))) };
}

export function editMembers(memory: Memory, edit: (member: Member, id: InstanceId) => Partial<Member>): Memory {
  const records = new Map(memory.records);
  for (const [id, record] of records) if (record.is !== 'gone') records.set(id, { ...record, ...edit(record, id) });
  return { ...memory, records };
}

function applyList(memory: Memory, instances: readonly Instance[], rest: 'absent' | undefined, world: World): Memory {
  const rows = new Map(instances.map((row) => [row.id, row]));
  const records = new Map(memory.records);
  for (const { id, formerId = id, weight } of instances) {
    const record = records.get(id) ?? records.get(formerId) ?? { is: 'listed', weight };
    if (formerId !== id) records.delete(formerId);
    records.set(id, record);
  }
  return applyTransitions({ ...memory, records }, world, (id) => ({ row: rows.get(id) ?? rest }));
}

function applyTransitions(before: Memory, world: World, see: (id: InstanceId) => Pick<Look, 'row' | 'list'>): Memory {
  const { config, now, nodes } = world;
  const transitions = Object.values(TRANSITIONS);
  const records = new Map<InstanceId, InstanceRecord>();
  let memory = before;
  for (let [id, record] of before.records) {
    const { row, list } = see(id);
    const look = { config, now, row, list, node: nodes?.states.get(id) };
    for (const transition of transitions) {
      const next = transition(record, look) || record;
      if (record.is !== 'gone' && next.is === 'gone' && record.deleteSent?.shrinks) memory = payFor(memory, record);
      record = next;
    }
    if (!isForgotten(record, look)) records.set(id, record);
  }
  return { ...memory, records };
}
