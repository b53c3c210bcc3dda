/** A group's Machines as named facts, in the order in which a MachineSet would delete them. */
import { asSize, type Census, type Instance } from '../../control/facts.ts';
import { at, listAt, textAt } from '../../transport/json.ts';
import { type Machine, type Snapshot, strategyOf } from './machines.ts';
import { instanceOf, type Scalable } from './paths.ts';

export function censusOf(snapshot: Snapshot, { api, plural, version }: Scalable): Census {
  const { object, replicas, machines, oldSets = [] } = snapshot;
  const rolling = setSizes(machines).length > 1;
  const victimsPickedBy = plural === 'machinepools' ? 'pool' : rolling ? 'rollout' : undefined;
  // Before Cluster API 1.9 a mark ties with an unhealthy Machine, and the tie goes by name.
  const mayTie = version === 'v1beta1' && !machines.some(({ since19 }) => since19) && victimsPickedBy !== 'pool';
  const rivals = machines.filter((each) => mayTie && each.unhealthy && each.hasNode && !each.marked && !each.deleting);
  const poolIgnoresMarks = at(object, 'spec', 'template', 'spec', 'infrastructureRef', 'kind') === 'AWSMachinePool';
  // A rollout splits a drop between its MachineSets without regard to marks, unless only one of them can take it.
  // By its source, autoscaler 1.36.1 attempts no scale-down during one.
  const shrinking = oldSets.filter((set) => machines.some(({ owner, deleting }) => owner === set && !deleting));
  const takesDrop = (owner: string | undefined): boolean =>
    !rolling || (shrinking.length === 1 && shrinking[0] === owner);

  const statusOf = ({ deleting, marked, name, owner }: Machine): Instance['status'] => {
    if (deleting) return 'terminating';
    if (marked && !poolIgnoresMarks && takesDrop(owner) && rivals.every((rival) => name < rival.name)) return 'marked';
    return victimsPickedBy ? 'counts' : 'next-to-go';
  };
  // A pool's instances are its provider ids. A Machine without one stands for an empty slot, or for one of those.
  const instances = machines
    .filter(({ instance, hasNode }) => victimsPickedBy !== 'pool' || instance !== undefined || hasNode)
    .toSorted((a, b) => rankOf(a) - rankOf(b) || (a.name < b.name ? -1 : 1))
    .map((machine) => ({ ...rowOf(machine), status: statusOf(machine) }));
  const known = new Set(instances.map(({ id }) => id));
  const bare = new Set(listAt(object, 'spec', 'providerIDList').map((id) => instanceOf(String(id))));
  const withoutMachine = [...bare].filter((id) => !known.has(id));
  const filled = machines.filter(({ hasNode }) => hasNode).length + withoutMachine.length;
  const minSize = textAt(object, 'metadata', 'annotations', `${api}/cluster-api-autoscaler-node-group-min-size`);

  return {
    identity: textAt(object, 'metadata', 'uid'),
    reading: replicas,
    beingDeleted: textAt(object, 'metadata', 'deletionTimestamp') !== undefined,
    instances: [...instances, ...withoutMachine.map((id): Instance => ({ id, weight: 1, status: 'counts' }))],
    surge: rolling ? [{ units: surgeOf(snapshot), why: 'rollout' }] : [],
    victimsPickedBy,
    dropIsRepair: !machines.some(({ marked, deleting }) => marked && !deleting),
    minSize: asSize(Number(minSize ?? 0)),
    unfilled: Math.max(0, (replicas ?? 0) - filled),
  };
}

/** A Machine goes by its name until it has a provider id. */
export function rowOf({ name, instance, hasNode, unhealthy, createdAt }: Machine): Instance {
  const formerId = `machine/${name}`;
  const unjoined = hasNode ? undefined : instance ? 'with-vm' : 'without-vm';
  const health = !hasNode ? 'starting' : unhealthy ? 'unhealthy' : 'joined';
  return { id: instance ?? formerId, formerId, weight: 1, status: 'counts', unjoined, health, createdAt };
}

/** How many Machines each MachineSet holds, apart from those being deleted. */
function setSizes(machines: readonly Machine[]): number[] {
  const sizes = new Map<string, number>();
  for (const { owner, deleting } of machines) if (owner && !deleting) sizes.set(owner, (sizes.get(owner) ?? 0) + 1);
  return [...sizes.values()];
}

/** After the marked Machines, a MachineSet takes those in an in-place update, then those that are unhealthy or have no Node. */
function rankOf({ updating, unhealthy, hasNode, marked }: Machine): number {
  return updating ? 0 : unhealthy || marked || !hasNode ? 1 : 2;
}

/** `maxSurge`, but no more than stands outside the largest MachineSet: no one set is above the target. */
function surgeOf({ object, replicas = 0, machines }: Snapshot): number {
  const strategy = strategyOf(object);
  if (at(strategy, 'type') === 'OnDelete') return 0;
  const sizes = setSizes(machines);
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const given = at(strategy, 'rollingUpdate', 'maxSurge') ?? 1;
  const percent = typeof given === 'string' ? /^(\d+)%$/.exec(given)?.[1] : undefined;
  // A reading that is too high must not widen the surge.
  const maxSurge = percent ? Math.ceil((Math.min(replicas, total) * Number(percent)) / 100) : (asSize(given) ?? 0);
  return Math.min(maxSurge, total - Math.max(...sizes));
}
