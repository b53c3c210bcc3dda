/** The floor: the smallest target that removes nothing. It is the largest of a few named terms. */
import { type Census, type Instance, weightOf, type World } from './facts.ts';

import { isDenied, trustInList } from './probes.ts';
import { lingers, type Memory, membersOf } from './records.ts';

/** Weights, counted from the records. */
interface Counts {
  readonly reading: number | undefined;
  readonly trusted: number;
  readonly members: number;
  /** Of the members: those that the census lists, those that a probe has found since, and those that both lack. */
  readonly listed: number;
  readonly found: number;
  readonly denied: number;
  /** With a Ready Node, unless the cloud once listed the instance and now lacks it. */
  readonly ready: number;
  /** Counted as gone, though their Nodes are still Ready. */
  readonly lingering: number;
  readonly surge: number;
  readonly settling: number;
  readonly suspect: boolean;
}

export const TERMS = {
  /** The reading may be wrong. */
  'seen-running': (counts: Counts): number => lessSurge(counts.listed + counts.found, counts),
  /** The list may be wrong too. */
  'ready-nodes': (counts: Counts): number => lessSurge(counts.ready, counts),
  /** There may be no witness. The cap keeps an instance and its replacement from counting twice. */
  remembered: ({ members, trusted }: Counts): number => Math.min(members, trusted),
  /** A list that lies may also hide instances that the guard has never seen. */
  'list-in-doubt': ({ suspect, trusted }: Counts): number => (suspect ? trusted : 0),
  /** New instances are on their way, and not listed yet. */
  'raise-settling': ({ settling }: Counts): number => settling,
  /**
   * Instances in doubt may be alive beside the listed ones. This term stops writes, but is never served, because they
   * may as well be dead. It lets go of those that the cloud denies once size and list agree without them.
   */
  'unaccounted-for': (counts: Counts): number => {
    const { reading, trusted, listed, members, lingering, denied } = counts;
    const addsUp = reading === trusted && lessSurge(listed, counts) === reading;
    return lessSurge(addsUp ? members - denied : members + lingering, counts);
  },
};

export type Term = keyof typeof TERMS;

/** Surge only closes the gap to a target that the cloud reported or the guard trusted. It is never subtracted alone. */
function lessSurge(weight: number, { reading = 0, trusted, surge }: Counts): number {
  const target = Math.max(reading, trusted);
  return weight - surge <= target ? Math.min(weight, target) : weight;
}

export interface Floor {
  readonly size: number;
  readonly decidedBy: Term;
  readonly terms: Readonly<Partial<Record<Term, number>>>;
  readonly counts: Counts;
}

const NO_CENSUS: Census = { reading: undefined, instances: [], surge: [] };

/** Without a census, it is the floor of the last one, carried forward through the writes since. */
export function floorOf(memory: Memory, census: Census | undefined, world: World): Floor {
  const counts = count(memory, census ?? NO_CENSUS, world);
  const terms: Partial<Record<Term, number>> = {};
  let [size, decidedBy]: [number, Term] = [0, 'seen-running'];
  for (const name of census ? WITH_CENSUS : WITHOUT_CENSUS) {
    const value = (terms[name] = TERMS[name](counts));
    if (value > size) [size, decidedBy] = [value, name];
  }
  return { size, decidedBy, terms, counts };
}

/** Of equal terms the first is named, so `raise-settling` is named only where it alone decides. */
const WITHOUT_CENSUS: readonly Term[] = ['remembered', 'list-in-doubt', 'raise-settling'];
const WITH_CENSUS: readonly Term[] = [
  'seen-running',
  'ready-nodes',
  'remembered',
  'list-in-doubt',
  'unaccounted-for',
  'raise-settling',
];

export function floorWithout({ terms }: Floor, left: Term): number {
  return Math.max(0, ...Object.entries(terms).map(([name, value]) => (name === left ? 0 : value)));
}

/** The Machines without a Node that a drop is sure to take before any that runs. */
export function firstToGo({ instances }: Census, world: World): Instance[] {
  const queue = instances.filter(({ status }) => status === 'next-to-go');
  const running = queue.findIndex((instance) => mayRun(instance, world));
  return running < 0 ? queue : queue.slice(0, running);
}

/** A witness that has lost its view cannot rule a Node out. */
export function mayRun({ id, unjoined }: Instance, { config, nodes }: World): boolean {
  if (unjoined !== 'with-vm') return unjoined === undefined;
  return nodes ? nodes.states.get(id) === 'ready' : config.hasWitness;
}

function count({ records, trusted = 0, raise }: Memory, census: Census, world: World): Counts {
  const members = membersOf(records);
  const counting = ({ id }: Instance): boolean => (records.get(id)?.is ?? 'gone') !== 'gone';
  const rows = new Map(census.instances.filter(counting).map((row) => [row.id, row]));
  const marked = [...rows.values()].filter(({ status }) => status === 'marked');
  const isReady = (id: string): boolean => world.nodes?.states.get(id) === 'ready';
  const lingering = [...records].filter(([id, record]) => lingers(record, world.nodes?.states.get(id)));
  return {
    reading: census.reading,
    trusted,
    members: weightOf(members),
    listed: weightOf(rows.values()),
    found: weightOf(members.filter(({ is, probe }) => is === 'unlisted' && probe === 'present')),
    denied: weightOf(members.filter((member) => isDenied(member, world))),
    ready: weightOf(members.filter(({ id, neverListed }) => isReady(id) && (rows.has(id) || neverListed))),
    lingering: weightOf(lingering.map(([, record]) => record)),
    // Machines that go first stand above a lowered target until their controller acts.
    surge:
      census.surge.reduce((sum, { units }) => sum + units, 0) +
      weightOf([...marked, ...firstToGo(census, world).filter(counting)]),
    settling: raise && world.now - raise.at < world.config.settle ? raise.to : 0,
    suspect: trustInList(records, trusted, world) !== 'believed',
  };
}
