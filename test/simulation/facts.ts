/** The simulated world in the policy's terms, as each real adapter and the witness would put it. */
import type { Census, Instance, Nodes, NodeState, Probe } from '../../src/policy/facts.ts';
import type { Row } from './api.ts';
import type { Traits } from './traits.ts';
import { isLive, type Vm, weigh, type World } from './world.ts';

export const PROBES: Record<Vm['state'], Probe> = {
  pending: 'present',
  starting: 'present',
  running: 'present',
  leaving: 'leaving',
  gone: 'gone',
};

export function instanceOf(row: Readonly<Vm>, { flavour, showsVmId }: Traits): Instance {
  const { id, serial, weight, hasVm, node, mark } = row;
  if (flavour !== 'cluster-api') {
    const identity = showsVmId ? `${serial}` : undefined;
    return isLive(row)
      ? { id, weight, identity, status: 'counts' }
      : { id, weight: 1, identity, status: 'terminating' };
  }
  const formerId = `machine/${serial}`;
  const status = !isLive(row) ? 'terminating' : mark ? 'marked' : 'next-to-go';
  const unjoined = node !== 'none' ? undefined : hasVm ? 'with-vm' : 'without-vm';
  return { id: hasVm ? id : formerId, formerId, weight, status, unjoined };
}

export function censusOf(world: World, reading: number | undefined, rows: Row[], forWrite: boolean): Census {
  const { traits } = world;
  const rank = ({ mark, node, name }: Row) => name + (mark || node === 'none' || node === 'not-ready' ? 0 : 1e6);
  const ordered = traits.flavour === 'cluster-api' ? rows.toSorted((a, b) => rank(a) - rank(b)) : rows;
  const census = { reading, instances: ordered.map((row) => instanceOf(row, traits)), surge: [] };
  const counted = rows.filter(isLive);
  // Azure shows only that the set may surge, and which VMs are being created.
  if (traits.flavour === 'azure' && traits.surges) {
    const units = counted.filter(({ state }) => state === 'starting').length;
    return { ...census, surge: [{ units, why: 'replacement' }] };
  }
  if (traits.flavour !== 'aws') return census;

  const total = weigh(counted);
  const slack = Math.max(0, ...counted.map(({ weight }) => weight - 1));
  const readsActivities = reading === undefined || total - slack > reading || (forWrite && total < reading);
  const isUnlisted = (vm: Vm) => vm.state === 'starting' && !rows.some((row) => row.vm === vm);
  return {
    ...census,
    surge: [
      { units: slack, why: 'weight-remainder' },
      { units: readsActivities ? weigh(counted.filter(({ vm }) => vm.replaces)) : 0, why: 'replacement' },
    ],
    launchUnderWay: readsActivities && world.vms.some(isUnlisted),
  };
}

export function nodesOf({ vms, traits }: World): Nodes {
  const states = new Map<string, NodeState>();
  for (const { id, node } of vms) {
    if (node !== 'none' && states.get(id) !== 'ready') states.set(id, node === 'ready' ? 'ready' : 'down');
  }
  const claimed = traits.flavour === 'azure' ? [...states.keys()].filter((id) => states.get(id) === 'ready') : [];
  return { states, claimed };
}
