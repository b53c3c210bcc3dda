/** One cloud with every fault at once has too many states, so the search runs once for each family of faults. */
import type { Delete } from '../../src/control/facts.ts';

/** What is left out does not happen. Every family has reads, writes of any size, launches and the passing of time. */
export interface Traits {
  // What the cloud may say.
  readonly readings?: 'any' | 'low' | 'zero';
  /** A read and the census that it calls for may give different sizes. */
  readonly readingsFlicker?: true;
  /** Any sub-list, or only the empty one. */
  readonly lists?: 'any' | 'empty';
  /** A list may show a deleted instance as if nothing had happened. */
  readonly staleLists?: true;
  /** The caller's own lists pass through the guard. */
  readonly listsPass?: true;
  readonly noProbes?: true;
  /** A probe may deny an instance that exists. */
  readonly probesLie?: true;
  /** A probe may fail or be throttled. */
  readonly probesFail?: true;
  /** Every probe fails, for good, and no Node is forgotten. */
  readonly probesDown?: true;
  /** A census may fail, and a size may be missing. */
  readonly failures?: true;
  /** An instance is listed as terminating before it goes. */
  readonly showsLeaving?: true;
  readonly vmIds?: true;
  /** Each instance weighs 2, and someone may lower the target by one unit. */
  readonly weighted?: true;

  // What it may do by itself.
  readonly evictions?: true;
  readonly deaths?: true;
  readonly outsideRaises?: true;
  /** `overstated`: it may be reported where there is none. `lasting`: the guard must agree with the cloud meanwhile. */
  readonly surge?: 'overstated' | 'lasting';
  readonly marks?: true;
  readonly parks?: true;
  readonly recreated?: true;
  readonly nodesFlap?: true;
  /** An instance may move to another group, and another group may list one that has not. */
  readonly moves?: true;
  /** `logged`: a census tells when. `listed`: it leaves a row, within the target or beyond it. */
  readonly launchesFail?: 'logged' | 'listed';

  // How it takes writes.
  /** A write may end with no reply, having landed or not. */
  readonly writesFail?: true;
  /** A resize is a delta on the provider's own reading. */
  readonly relative?: true;
  readonly caps?: true;
  readonly deletes?: Delete['lowers'];
  readonly deletesLag?: true;
  readonly deletesFail?: true;
  readonly reusesIds?: true;
  readonly launchesLate?: true;
  readonly ignoresMarks?: true;
  /** A new Machine is the next to go until the cloud's records give it a Node, which may be after it has one. */
  readonly joinsLate?: true;

  // The guard's surroundings.
  /** `prompt`: a Node is Ready as soon as its instance runs. */
  readonly witness?: 'prompt' | 'slow';
  readonly nodesNameGroup?: true;
  /** The guard may read kubelets' Leases. `unreliable`: one may be missing, or stale either way. */
  readonly leases?: 'true' | 'unreliable';
  /** The Node of a dead instance may stay Ready for good. Otherwise it is down within five minutes. */
  readonly nodesStayReady?: true;
  /** How many denials stand for the other missing instances that have a Node. The shipped guard takes 3. */
  readonly sampleSize?: number;
  /** While the group is full, the guard must agree with the cloud at once, though dead Nodes are still Ready. */
  readonly impatient?: true;
  /** `late`: the saved state can be read only after a while, though within five minutes. */
  readonly restarts?: 'saved' | 'blank' | 'late';
  /** Anything may happen while a call is in progress: a read beside a write, or two `writes` too. */
  readonly overlap?: 'calls' | 'writes';
  /** While a delete is in progress, up to two more writes may come. The cloud acts while any is on its way. */
  readonly bursts?: true;
  /** Half a minute may pass. */
  readonly pauses?: true;
}

export interface Scope {
  /** How many instances there may be at a time: three at most. */
  readonly size: number;
  /** How many false answers, failures, restarts and unasked changes one run may have: up to six, or Infinity. */
  readonly faults: number;
  /** How many writes a run goes on after: up to three, or Infinity. One more is judged, beside them or after, and ends the run. */
  readonly writes: number;
}

const LIES = { readings: 'any', lists: 'any', probesLie: true } as const;
const BLANKS = { readings: 'zero', lists: 'empty' } as const;
const CHURN = { evictions: true, deaths: true, outsideRaises: true } as const;
const AZURE = { deletes: 'per-instance', deletesLag: true, reusesIds: true, vmIds: true } as const;
const AWS = { deletes: 'per-name', showsLeaving: true } as const;
const GRPC = { noProbes: true, relative: true, deletes: 'from-reading' } as const;
const SEEN_EVICTIONS = { evictions: true, showsLeaving: true } as const;

export const FAMILIES = {
  'lies alone': { ...LIES, restarts: 'blank' },
  lies: { ...LIES, ...CHURN, restarts: 'blank' },
  'lies to a witness': { ...LIES, ...CHURN, witness: 'prompt' },
  'passing lists': { ...LIES, listsPass: true, outsideRaises: true, deaths: true, readingsFlicker: true },
  outages: { ...BLANKS, ...CHURN, failures: true, probesFail: true, listsPass: true },
  'unsteady Nodes': { ...LIES, witness: 'slow', nodesFlap: true, nodesNameGroup: true, deaths: true, failures: true },
  surge: { ...LIES, surge: 'overstated', outsideRaises: true },
  'honest surge': { surge: 'lasting', outsideRaises: true },
  replacements: { deaths: true, outsideRaises: true, impatient: true },
  'lingering Nodes': { deaths: true, witness: 'prompt', impatient: true },
  'lies against Leases': { ...LIES, outsideRaises: true, deaths: true, witness: 'prompt', leases: 'true' },
  'unreliable Leases': { ...BLANKS, probesLie: true, evictions: true, witness: 'prompt', leases: 'unreliable' },
  'dead kubelets': { ...CHURN, witness: 'prompt', leases: 'true', nodesStayReady: true, impatient: true },
  'sampled probes': { ...BLANKS, probesLie: true, evictions: true, witness: 'slow', nodesFlap: true, sampleSize: 1 },
  weights: { ...LIES, weighted: true, evictions: true },
  'weighted raises': { ...SEEN_EVICTIONS, weighted: true },
  'honest cloud': { ...AZURE, evictions: true, showsLeaving: true },
  raises: { ...BLANKS, readings: 'any', evictions: true, writesFail: true, caps: true },
  'saved restarts': { ...BLANKS, ...AWS, evictions: true, restarts: 'saved' },
  'restarts with a witness': { ...LIES, restarts: 'saved', witness: 'prompt', evictions: true },
  'late restarts': { ...BLANKS, ...AWS, evictions: true, restarts: 'late' },
  'blank restarts': { ...BLANKS, probesLie: true, restarts: 'blank', witness: 'prompt', nodesNameGroup: true },
  'Azure deletes': { ...BLANKS, ...AZURE, probesLie: true, deletesFail: true, outsideRaises: true },
  'false deletes': { ...BLANKS, deletes: 'per-instance', deletesFail: true, witness: 'prompt', nodesFlap: true },
  'failed deletes': { ...BLANKS, ...AZURE, probesLie: true, deletesFail: true, witness: 'prompt', nodesFlap: true },
  'AWS terminates': { ...BLANKS, ...AWS, staleLists: true, writesFail: true, deaths: true },
  'late launches': { readings: 'low', lists: 'empty', launchesLate: true, outsideRaises: true, readingsFlicker: true },
  gRPC: { ...GRPC, readings: 'low', lists: 'any', deletesFail: true, reusesIds: true },
  'Cluster API': { noProbes: true, marks: true, ignoresMarks: true, writesFail: true, showsLeaving: true },
  'short Machine lists': { noProbes: true, marks: true, lists: 'any', readings: 'low' },
  'booting Machines': { noProbes: true, marks: true, joinsLate: true, witness: 'slow', outsideRaises: true },
  'whole groups': { ...BLANKS, parks: true, recreated: true },
  races: { ...BLANKS, deaths: true, outsideRaises: true, listsPass: true, overlap: 'calls' },
  queues: { readings: 'zero', deletes: 'per-name', overlap: 'writes' },
  'AWS bursts': { ...AWS, readings: 'zero', bursts: true, writesFail: true, restarts: 'saved' },
  'Azure bursts': { ...BLANKS, ...AZURE, bursts: true, deletesFail: true, writesFail: true },
  'gRPC bursts': { ...GRPC, readings: 'low', lists: 'any', bursts: true, writesFail: true, restarts: 'saved' },
  'slow gRPC bursts': { ...GRPC, bursts: true, pauses: true, deaths: true, showsLeaving: true },
  'failed instances': { ...GRPC, readings: 'low', lists: 'any', launchesFail: 'listed' },
  'bursts of failed instances': { ...GRPC, launchesFail: 'listed', bursts: true },
  'settling raises': { ...SEEN_EVICTIONS, pauses: true, listsPass: true },
  'failed launches': { ...BLANKS, ...SEEN_EVICTIONS, pauses: true, launchesFail: 'logged' },
  'moved instances': { readings: 'low', lists: 'any', noProbes: true, moves: true, witness: 'slow', nodesFlap: true },
  'failing probes': { ...BLANKS, probesFail: true, witness: 'slow', nodesFlap: true, outsideRaises: true },
  'dead probes': { ...BLANKS, probesDown: true, witness: 'prompt', nodesFlap: true, evictions: true },
} satisfies Record<string, Traits>;

export type Family = keyof typeof FAMILIES;
