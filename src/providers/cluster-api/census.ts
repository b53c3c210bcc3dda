/** A group's Machines in the core's terms. A Machine is `leaving` only if Cluster API is sure to delete it first. */
import { asSize, type Census, type Instance, type InstanceId, type Nodes } from '../../policy/model.ts';
import { at, listAt, textAt } from '../../transport/json.ts';
import type { Machine, Snapshot } from './machines.ts';
import { instanceOf, type Scalable } from './paths.ts';

export function censusOf(snapshot: Snapshot, { plural }: Scalable, nodes: Nodes): Census {
  const { object, replicas, machines } = snapshot;
  const rolling = isRolling(machines);
  // In a rollout a drop is split between the MachineSets, whichever of them holds the marked Machine.
  const named = (machine: Machine): boolean => machine.marked && (machine.deleting || !rolling);
  // A pool's infrastructure provider has an order of its own.
  const doomed = new Set(rolling || plural === 'machinepools' ? [] : firstToGo(machines, nodes));

  const instances = machines.flatMap((machine): Instance[] => {
    const leaving = machine.deleting || named(machine) || doomed.has(machine);
    const instance = { id: idOf(machine), weight: 1, leaving, named: named(machine) };
    // A Machine goes by its name until it has a provider id. That id is then given up, or it would look lost.
    return machine.instance ? [instance, { id: standIn(machine), weight: 0, leaving: true }] : [instance];
  });
  const known = new Set(machines.map(idOf));
  const bare = new Set(listAt(object, 'spec', 'providerIDList').map((id) => instanceOf(String(id))));
  const withoutMachine = [...bare].filter((id) => !known.has(id));
  const filled = machines.filter(({ hasNode }) => hasNode).length + withoutMachine.length;

  return {
    identity: textAt(object, 'metadata', 'uid'),
    reading: replicas,
    instances: [...instances, ...withoutMachine.map((id) => ({ id, weight: 1, leaving: false }))],
    surge: rolling ? surgeOf(snapshot) : 0,
    unfilled: rolling ? 0 : Math.max(0, (replicas ?? 0) - filled),
  };
}

export function isRolling(machines: readonly Machine[]): boolean {
  return setSizes(machines).length > 1;
}

export function idOf(machine: Machine): InstanceId {
  return machine.instance ?? standIn(machine);
}

function standIn({ name }: Machine): InstanceId {
  return `machine/${name}`;
}

/** How many Machines each MachineSet holds, apart from those being deleted. */
function setSizes(machines: readonly Machine[]): number[] {
  const sizes = new Map<string, number>();
  for (const { owner, deleting } of machines) if (owner && !deleting) sizes.set(owner, (sizes.get(owner) ?? 0) + 1);
  return [...sizes.values()];
}

/**
 * The Machines without a Node that come before every running one. After the marked ones, a MachineSet takes those in
 * an in-place update, then the unhealthy ones, which include all without a Node. Within a rank it goes by name.
 */
function firstToGo(machines: readonly Machine[], nodes: Nodes): Machine[] {
  const rank = ({ updating, unhealthy, hasNode }: Machine): number => (updating ? 0 : unhealthy || !hasNode ? 1 : 2);
  const order = machines
    .filter(({ deleting, marked }) => !deleting && !marked)
    .toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
  // The rank goes by `nodeRef`, which stays unset while the management cluster cannot see the Node.
  const running = order.findIndex((machine) => machine.hasNode || nodes.stateOf(idOf(machine)) === 'vouches');
  return running < 0 ? order : order.slice(0, running);
}

/** `maxSurge`, but no more than stands outside the largest MachineSet: no one set is above the target. */
function surgeOf({ object, replicas = 0, machines }: Snapshot): number {
  const strategy = at(object, 'spec', 'rollout', 'strategy') ?? at(object, 'spec', 'strategy');
  if (at(strategy, 'type') === 'OnDelete') return 0;
  const sizes = setSizes(machines);
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const given = at(strategy, 'rollingUpdate', 'maxSurge') ?? 1;
  const percent = typeof given === 'string' ? /^(\d+)%$/.exec(given)?.[1] : undefined;
  // A reading that is too high must not widen the surge.
  const maxSurge = percent ? Math.ceil((Math.min(replicas, total) * Number(percent)) / 100) : (asSize(given) ?? 0);
  return Math.min(maxSurge, total - Math.max(...sizes));
}
