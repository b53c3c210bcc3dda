/** The simulated world in the policy's terms, as each real adapter and the witness would put it. */
import type { Inspector, Outages } from '../../src/engine/ports.ts';
import type { Census, Instance, KnownNode, Nodes, NodeState, Probe } from '../../src/control/facts.ts';
import { weigh } from '../../src/simulator/fleet.ts';
import type { Row } from './api.ts';
import type { Deletes } from './deletes.ts';
import type { Kubelets } from './kubelets.ts';
import type { Traits } from './traits.ts';
import { isLive, type State, stateOf, type Vm, type World } from './world.ts';

export const PROBES: Record<State, Probe> = {
  pending: 'present',
  starting: 'present',
  running: 'present',
  leaving: 'leaving',
  gone: 'gone',
};

export function instanceOf(row: Readonly<Vm>, { flavour, showsVmId }: Traits): Instance {
  const { name: id, weight, hasVm, node, mark } = row;
  const state = stateOf(row);
  const health = state === 'pending' || state === 'starting' ? 'starting' : undefined;
  if (flavour !== 'cluster-api') {
    const identity = showsVmId ? `${row.id}` : undefined;
    const protection = flavour !== 'aws' ? undefined : health ? 'pending' : row.protected ? 'on' : 'off';
    return isLive(row)
      ? { id, weight, identity, health, protection, status: 'counts' }
      : { id, weight: 1, identity, status: 'terminating' };
  }
  const formerId = `machine/${row.id}`;
  const status = !isLive(row) ? 'terminating' : mark ? 'marked' : 'next-to-go';
  const unjoined = node !== 'none' ? undefined : hasVm ? 'with-vm' : 'without-vm';
  return { id: hasVm ? id : formerId, formerId, weight, status, unjoined, health };
}

export function censusOf(world: World, reading: number | undefined, rows: Row[], forWrite: boolean): Census {
  const { traits } = world;
  const rank = ({ mark, node, order }: Row) => order + (mark || node === 'none' || node === 'not-ready' ? 0 : 1e6);
  const ordered = traits.flavour === 'cluster-api' ? rows.toSorted((a, b) => rank(a) - rank(b)) : rows;
  const census = {
    reading,
    instances: ordered.map((row) => instanceOf(row, traits)),
    surge: [],
    spot: traits.flavour === 'azure',
  };
  const counted = rows.filter(isLive);
  // Azure shows only that the set may surge, and which VMs are being created.
  if (traits.flavour === 'azure' && traits.surges) {
    const units = counted.filter((row) => stateOf(row) === 'starting').length;
    return { ...census, surge: [{ units, why: 'replacement' }] };
  }
  if (traits.flavour !== 'aws') return census;

  const total = weigh(counted);
  const slack = Math.max(0, ...counted.map(({ weight }) => weight - 1));
  const readsActivities = reading === undefined || total - slack > reading || (forWrite && total < reading);
  const isUnlisted = (vm: Vm) => stateOf(vm) === 'starting' && !rows.some((row) => row.vm === vm);
  return {
    ...census,
    surge: [
      { units: slack, why: 'weight-remainder' },
      { units: readsActivities ? weigh(counted.filter(({ vm }) => vm.replaces)) : 0, why: 'replacement' },
    ],
    launchUnderWay: readsActivities && world.vms.some(isUnlisted),
  };
}

const isDrained = (vm: Vm | undefined) => (vm?.nodeAtEnd ?? vm?.node) === 'tainted';

export const nodeNameOf = ({ id }: Vm) => `node-${id}`;

export function nodesOf({ vms, traits }: World): Nodes {
  const states = new Map<string, NodeState>();
  const known = new Map<string, KnownNode>();
  for (const vm of vms) {
    const { name: id, node } = vm;
    if (node === 'none') continue;
    if (states.get(id) !== 'ready') states.set(id, node === 'ready' ? 'ready' : 'down');
    known.set(id, {
      name: nodeNameOf(vm),
      createdAt: vm.runsAt!,
      ready: node === 'ready' || node === 'tainted',
      spot: traits.flavour === 'grpc',
      closed: isDrained(vm),
      deleted: node === 'deleted',
    });
  }
  const claimed = traits.flavour === 'azure' ? [...states.keys()].filter((id) => states.get(id) === 'ready') : [];
  return { states, known, claimed };
}

/** Every Node has pods until the autoscaler taints it. */
export function inspectorOf({ vms }: World, kubelets: Kubelets, deletes: Deletes): Inspector {
  const holderOf = (id: string) => vms.findLast((vm) => vm.name === id && vm.node !== 'none');
  return {
    async inspect({ ids }) {
      if (deletes.is('Nodes cannot be looked up')) return undefined;
      const registered = ids.flatMap((id) => holderOf(id) ?? []).filter(({ node }) => node !== 'deleted');
      const inspected = (vm: Vm) => {
        const [ready, tainted] = [vm.node !== 'not-ready', vm.node === 'tainted'];
        const pods = deletes.is('pods cannot be listed') ? undefined : tainted ? [] : ['pod'];
        return { name: nodeNameOf(vm), ready, tainted, shutDown: false, pods };
      };
      return { nodes: new Map(registered.map((vm) => [vm.name, inspected(vm)])) };
    },
    async kubelets(ids) {
      const registered = ids.flatMap((id) => holderOf(id) ?? []).filter(({ node }) => node !== 'deleted');
      return new Map(registered.map((vm) => [vm.name, { drained: isDrained(vm), lease: kubelets.leaseOf(vm) }]));
    },
  };
}

/** It never tells of an outage, so the guard finds each only at its next call, which is the harder case. */
export function outagesOf({ vms }: World): Outages {
  return {
    onOutage() {},
    async workOn({ node }) {
      const vm = vms.find((each) => nodeNameOf(each) === node);
      const pods = isDrained(vm) ? [] : [{ name: 'pod' }];
      return { work: vm && { count: pods.length, pods } };
    },
  };
}

/** AWS's activities, as far as they tell of ends that no write caused. */
export function endsIn({ vms }: World) {
  return new Map(vms.flatMap(({ name: id, endedBy: cause }) => (cause ? [[id, { at: 0, cause, quote: cause }]] : [])));
}
