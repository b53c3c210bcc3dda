/** The kernel's floor, taken apart into named terms for `status`, logs and messages. No verdict depends on this. */
import { firstToGo, floorOf, lessSurge, settlingRaise } from '../kernel/floor.ts';
import { counted, type Entry, isMissing, isProven, type Ledger, nodeOf, trustInList } from '../kernel/ledger.ts';
import { type Census, weightOf, type World } from './facts.ts';

export type Term =
  'seen-running' | 'ready-nodes' | 'remembered' | 'list-in-doubt' | 'unaccounted-for' | 'raise-settling';

export interface Floor {
  readonly size: number;
  /** The size without the term `raise-settling`. */
  readonly held: number;
  readonly decidedBy: Term;
  readonly terms: Readonly<Partial<Record<Term, number>>>;
  readonly reading: number | undefined;
  readonly trusted: number;
  /** Weights: of the instances that count, of those that are listed, and of those that have a Ready Node. */
  readonly members: number;
  readonly listed: number;
  readonly vouched: number;
  /** Numbers: of the instances that count, and of those that the census lacks. */
  readonly instances: number;
  readonly missing: number;
  readonly surge: number;
  readonly settling: number;
  /** Probes have not confirmed the list, or have contradicted it. */
  readonly suspect: boolean;
}

/** Without a census, it is what the last one established, carried forward through the writes since. */
export function describeFloor(ledger: Ledger, census: Census | undefined, world: World): Floor {
  const { target: trusted = 0 } = ledger;
  const all = counted(ledger);
  const weigh = (which: (entry: Entry) => boolean): number => weightOf(all.filter(which));
  const isReady = (entry: Entry): boolean => nodeOf(entry, world) === 'ready';
  const [members, settling] = [weightOf(all), settlingRaise(ledger, world)];
  const suspect = trustInList(ledger, world) !== 'believed';
  const needed = (which: (entry: Entry) => boolean): number | undefined =>
    census && lessSurge(weigh(which), ledger, census, world);
  // Of equal terms the first is named, so `raise-settling` is named only where it alone decides.
  const named: [Term, number | undefined][] = [
    ['seen-running', needed((entry) => !isMissing(entry) || entry.probe === 'present')],
    ['ready-nodes', needed((entry) => isReady(entry) && isProven(entry, world))],
    ['remembered', Math.min(members, trusted)],
    ['list-in-doubt', suspect ? trusted : 0],
    ['unaccounted-for', census && floorOf(ledger, census, world)],
    ['raise-settling', settling],
  ];
  const held = Math.max(...named.slice(0, -1).map(([, size = 0]) => size));
  const size = Math.max(held, settling);
  const surge = census?.surge.reduce((sum, { units }) => sum + units, weightOf(firstToGo(census, world))) ?? 0;
  return {
    size,
    held,
    decidedBy: named.find(([, each = 0]) => each === size)?.[0] ?? 'seen-running',
    terms: Object.fromEntries(named.filter(([, each]) => each !== undefined)),
    reading: census?.reading,
    trusted,
    members,
    listed: census ? weigh((entry) => !isMissing(entry)) : 0,
    vouched: weigh(isReady),
    instances: all.length,
    missing: all.filter(isMissing).length,
    surge,
    settling,
    suspect,
  };
}
