/** What the guard asks about single instances: the cloud by a probe, and the cluster by the kubelet's Lease. */
import { outlivesDelete } from '../kernel/floor.ts';
import { counted, type Entry, isDenied, isMissing, type Ledger, trustInList } from '../kernel/ledger.ts';
import { type InstanceId, type Kubelet, type Probe, weightOf, type World } from './facts.ts';
import type { Turn } from './group.ts';
import { awaitsKubelet } from './judgement.ts';
import { WAITS } from './protocol.ts';
import { record } from './served-size.ts';

/** Probes go in rounds, so that the first instance to be found can end them. */
export function askProbes(turn: Turn): void {
  const { state } = turn;
  if (!state.mayProbe || state.probing) return;
  state.mayProbe = false;
  if (state.latest?.census) probe(turn, wantedProbes(state.ledger, turn));
}

export function probe({ state, config, effects }: Turn, entries: readonly Entry[]): void {
  const ids = entries.slice(0, config.probesAtOnce).map(({ id }) => id);
  if (ids.length === 0) return;
  state.probing = ids;
  effects.push({ type: 'probe', ids });
}

/** Unconfirmed deletes come first, since a write may be waiting on them. */
function wantedProbes(ledger: Ledger, world: World): Entry[] {
  const all = counted(ledger);
  const missing = all.filter((entry) => isMissing(entry) && !entry.deleteSent);
  const deleted = all.filter((entry) => entry.deleteSent && !entry.probe);
  // More instances may be alive than the target allows for, so each answer can change the floor.
  const tooMany = weightOf(all.filter((entry) => !isDenied(entry, world))) > (ledger.target ?? 0);
  if (missing.some((entry) => entry.probe === 'present')) {
    return [...deleted, ...missing.filter((entry) => tooMany && !entry.probe)];
  }
  const isUnconfirmed = trustInList(ledger, world) === 'unconfirmed';
  // Those that went missing last come first, because a probe of one speaks for those that went before it.
  const unasked = missing
    .filter((entry) => !entry.probe)
    .toSorted((a, b) => (b.missingSince ?? 0) - (a.missingSince ?? 0));
  const sample = (node: string | undefined): Entry[] => {
    const alike = unasked.filter(({ id }) => world.nodes?.states.get(id) === node);
    if (node === undefined || (node === 'ready' && tooMany)) return alike;
    return isUnconfirmed ? alike.slice(0, world.config.sampleSize) : [];
  };
  return [...deleted, ...['ready', 'down', undefined].flatMap(sample)];
}

/** An instance without a result was not asked about, because the cloud is throttling. */
export function onProbes(turn: Turn, results: ReadonlyMap<InstanceId, Probe>): void {
  const { state } = turn;
  state.mayProbe = state.probing?.every((id) => (results.get(id) ?? 'failed') !== 'failed');
  state.probing = undefined;
  recordAnswers(turn, new Map([...results].map(([id, probe]) => [id, { probe }])));
}

/** Leases are read only for Ready Nodes whose instance the cloud has stopped listing: at once, and then now and again. */
export function checkKubelets(turn: Turn): void {
  const { state, nodes, now, effects } = turn;
  const { kubeletsCheckedAt: checkedAt = -Infinity } = state;
  if (!nodes || checkedAt === Infinity) return;
  const isDue = now - checkedAt >= WAITS.leaseRecheck;
  // A renewed Lease brings an instance back at the next list. A later look that fails must not erase it before then.
  const mayComeBack = (entry: Entry): boolean => entry.gone?.why === 'node-down' && entry.kubelet !== 'renewed';
  const isInDoubt = (entry: Entry): boolean =>
    mayComeBack(entry) || outlivesDelete(entry, turn) || (isMissing(entry) && entry.probe !== 'present');
  const wanted = [...state.ledger.entries.values()].filter((entry) =>
    isDue ? isInDoubt(entry) && nodes.states.get(entry.id) === 'ready' : awaitsKubelet(entry, turn),
  );
  if (wanted.length === 0) return;
  state.kubeletsCheckedAt = Infinity;
  effects.push({ type: 'check-kubelets', ids: wanted.map(({ id }) => id) });
}

export function onKubelets(turn: Turn, results: ReadonlyMap<InstanceId, Kubelet>): void {
  turn.state.kubeletsCheckedAt = turn.now;
  recordAnswers(turn, new Map([...results].map(([id, kubelet]) => [id, { kubelet }])));
}

/** Whether answers are on their way that may yet show the missing instances to be gone. */
export function awaitsAnswers({ state, ...world }: Turn): boolean {
  return state.probing !== undefined || counted(state.ledger).some((entry) => awaitsKubelet(entry, world));
}

/** An absence is timed up to the latest census, however long the answers took. One that is outgrown must be repeated. */
function recordAnswers(turn: Turn, answers: ReadonlyMap<InstanceId, Pick<Entry, 'probe' | 'kubelet'>>): void {
  const { latest } = turn.state;
  record(turn, { type: 'answers', answers, census: latest?.outgrown ? undefined : latest?.census }, latest?.at);
}
