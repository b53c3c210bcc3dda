/** How lists, Nodes and probes change a ledger: who joins, and who is released. */
import { weigh } from './floor.ts';
import { confirmDelete, type Draft, draftOf, missingMembers, pendingDeletes, subtractNamed } from './ledger.ts';
import {
  type Census,
  EMPTY_LEDGER,
  type Instance,
  type InstanceId,
  type Ledger,
  type Probe,
  type World,
} from './model.ts';

/** How long a named delete or a departure is remembered. An instance that outlasts it counts again. */
const REMEMBER_MS = 5 * 60_000;

/** Undefined for an instance that has not been probed yet. */
export type Probes = (id: InstanceId) => Probe | undefined;

export interface Reconciled {
  readonly ledger: Ledger;
  /** The list is suspect only because probes have not finished. */
  readonly unprobed: boolean;
}

export function isRecreated(ledger: Ledger, identity: string | undefined): boolean {
  return identity !== undefined && ledger.identity !== undefined && identity !== ledger.identity;
}

/** Takes in a census. Running it again with more probe results only refines the outcome. */
export function reconcile(previous: Ledger, census: Census, probes: Probes, world: World): Reconciled {
  const draft = draftOf(isRecreated(previous, census.identity) ? EMPTY_LEDGER : previous);
  draft.identity = census.identity ?? draft.identity;
  const listed = new Set(census.instances.map(({ id }) => id));
  expire(draft, listed, world);
  admit(draft, census.instances, world);
  for (const id of world.nodes.vouched()) {
    const known = draft.members.has(id) || draft.departed.has(id) || draft.deletes.get(id)?.confirmed;
    if (!known) draft.members.set(id, { weight: 1 });
  }
  for (const [id, member] of draft.members) if (!listed.has(id)) draft.members.set(id, { ...member, missing: true });
  for (const id of pendingDeletes(draft)) {
    const probe = probes(id);
    if (probe === 'gone' || probe === 'leaving') confirmDelete(draft, id);
  }
  // A census that falls short of a long list cannot say whether that was an outside raise or a surge. Assume the raise.
  if (
    draft.shown !== undefined &&
    weightIn(draft, census.instances) < draft.shown &&
    missingMembers(draft).length > 0
  ) {
    draft.trusted = Math.max(draft.trusted ?? 0, draft.shown);
  }
  draft.shown = undefined;
  // A marked instance may be gone before a census sees its mark, and then never comes off a raise. So where deletes
  // are marks, a raise ends once all its instances are listed.
  const arrived = draft.raise && weightIn(draft, census.instances) - census.surge >= draft.raise.target;
  if (arrived && census.instances.some(({ named }) => named)) draft.raise = undefined;
  const unprobed = release(draft, probes, world);
  // The previous trusted target caps the members here. A higher reading needs no cap: it wins the maximum.
  draft.trusted = Math.max(census.reading ?? 0, weigh(draft, census, world).floor);
  return { ledger: draft, unprobed };
}

/** Takes in instances from a list that passed through. Returns the same ledger if they tell it nothing new. */
export function absorb(ledger: Ledger, instances: readonly Instance[], world: World): Ledger {
  const isNews = ({ id, weight, leaving }: Instance): boolean => {
    const member = ledger.members.get(id);
    return member ? leaving || member.missing === true || member.weight !== weight : !leaving;
  };
  if (!instances.some(isNews)) return ledger;
  const draft = draftOf(ledger);
  admit(draft, instances, world);
  const weight = weightIn(draft, instances);
  if (weight > Math.max(draft.trusted ?? 0, draft.shown ?? 0)) draft.shown = weight;
  draft.suspect &&= missingMembers(draft).length > 0;
  return draft;
}

export function lacksMember(ledger: Ledger, instances: readonly Instance[]): boolean {
  const shown = new Set<InstanceId>();
  for (const { id } of instances) if (ledger.members.has(id)) shown.add(id);
  return shown.size < ledger.members.size;
}

function weightIn({ members }: Ledger, instances: readonly Instance[]): number {
  return instances.reduce((sum, { id }) => sum + (members.get(id)?.weight ?? 0), 0);
}

function expire(draft: Draft, listed: ReadonlySet<InstanceId>, world: World): void {
  for (const [id, named] of draft.deletes) {
    const vouches = world.nodes.stateOf(id) === 'vouches';
    const awaitsProbe = !named.confirmed && draft.members.has(id) && !listed.has(id);
    if ((vouches && named.unvouched) || (world.now - named.at >= REMEMBER_MS && !awaitsProbe)) draft.deletes.delete(id);
    else if (!vouches) draft.deletes.set(id, { ...named, unvouched: true });
  }
  for (const [id, at] of draft.departed) if (world.now - at >= REMEMBER_MS) draft.departed.delete(id);
}

function admit(draft: Draft, instances: readonly Instance[], world: World): void {
  for (const { id, weight, leaving, named } of instances) {
    if (leaving) {
      confirmDelete(draft, id);
      // It may have been marked before any list showed it as a member. `departed` makes it count once.
      if (named && !draft.departed.has(id)) subtractNamed(draft, weight, { at: world.now, shrinks: false });
      depart(draft, id, world);
      if (named) draft.departed.set(id, world.now);
    } else if (!draft.deletes.get(id)?.confirmed) {
      draft.members.set(id, { weight });
      draft.departed.delete(id);
    }
  }
}

function depart(draft: Draft, id: InstanceId, world: World): void {
  draft.members.delete(id);
  if (world.nodes.stateOf(id) === 'vouches') draft.departed.set(id, world.now);
}

/** Decides about the members that the census lacks. Returns whether that still waits on probes. */
function release(draft: Draft, probes: Probes, world: World): boolean {
  const missing = [...draft.members].filter(([, member]) => member.missing);
  const results = missing.map(([id]) => probes(id));
  const contradicted = results.includes('present') || results.includes('failed');
  const unprobed = !contradicted && results.includes(undefined);
  draft.suspect = contradicted || unprobed;

  for (const [id, member] of missing) {
    const node = world.nodes.stateOf(id);
    const timed = !contradicted && node !== 'vouches';
    const absentSince = member.absentSince ?? world.now;
    draft.members.set(id, { weight: member.weight, missing: true, ...(timed && { absentSince }) });
    if (draft.suspect) continue;
    const left = probes(id) === 'detached' || probes(id) === 'leaving';
    if (left || node === 'down' || (timed && world.now - absentSince >= world.confirmAfter)) depart(draft, id, world);
  }
  return unprobed;
}
