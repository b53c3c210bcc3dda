/** AKS agent pools of type VirtualMachines. As in the autoscaler, each VM size in a pool is a group of its own. */
import type { Census, GroupId } from '../../control/facts.ts';
import { at, textAt } from '../../transport/json.ts';
import { partsOf, sizeIn } from './paths.ts';
import { countsIn, instancesOf, isState, itemsOf, sizeListsOf, STATUS } from './replies.ts';
import { explainNotFound, type Session } from './session.ts';

const AKS_VERSION = 'api-version=2025-10-01';
const COMPUTE_VERSION = 'api-version=2024-11-01';

/** The pool's own body. */
export async function getPool(session: Session, pool: string): Promise<unknown> {
  const { json } = await session(`${encodeURI(pool)}?${AKS_VERSION}`);
  if (textAt(json, 'id')?.toLowerCase() !== pool) throw new Error('the reply is about another agent pool');
  return json;
}

/** The path under which a pool's VMs live, in the cluster's node resource group. */
export async function vmsPathOf(session: Session, pool: string): Promise<string> {
  const { json } = await session(`${encodeURI(pool.split('/', 9).join('/'))}?${AKS_VERSION}`);
  const nodes = textAt(json, 'properties', 'nodeResourceGroup');
  if (!nodes) throw new Error('the cluster names no node resource group');
  const scope = `/subscriptions/${partsOf(pool).subscription}/resourcegroups/${nodes.toLowerCase()}`;
  return `${scope}/providers/microsoft.compute/virtualmachines`;
}

/** A census of every size that the pool's body or its VMs show. */
export async function surveyPool(session: Session, pool: string, body: unknown): Promise<Map<GroupId, Census>> {
  // The status counts running VMs only, so a count that the autoscaler goes by replaces it.
  const counts = [STATUS, ...sizeListsOf(body)].flatMap((list) => countsIn(body, pool, list));
  const readings = new Map(counts.map(({ group, size }) => [group, size]));

  const vms = new Map<GroupId, unknown[]>();
  let link: string | undefined = `${encodeURI(await vmsPathOf(session, pool))}?${COMPUTE_VERSION}`;
  while (link) {
    const { json } = await session(link);
    for (const vm of itemsOf(json)) {
      if (poolNameIn(at(vm, 'tags')) !== partsOf(pool).name) continue;
      const group = sizeIn(pool, at(vm, 'properties', 'hardwareProfile', 'vmSize'));
      vms.set(group, [...(vms.get(group) ?? []), vm]);
    }
    link = textAt(json, 'nextLink');
  }

  const spot = isState(at(body, 'properties', 'scaleSetPriority'), 'spot');
  const evictionsOnlyStop = spot && isState(at(body, 'properties', 'scaleSetEvictionPolicy'), 'deallocate');
  const censusOf = (group: GroupId): [GroupId, Census] => {
    const { instances, unnamed } = instancesOf(vms.get(group) ?? []);
    const units = surgeOf(body, instances.length);
    return [
      group,
      { reading: readings.get(group), instances, spot, evictionsOnlyStop, surge: [{ units, why: 'rollout' }, unnamed] },
    ];
  };
  return new Map([...readings.keys(), ...vms.keys()].map(censusOf));
}

export async function poolCensus(session: Session, pool: string, group: GroupId): Promise<Census> {
  const body = await getPool(session, pool).catch(explainNotFound);
  if (!isVmsPool(body)) throw new Error('the agent pool is not of type VirtualMachines');
  return (await surveyPool(session, pool, body)).get(group) ?? { reading: 0, instances: [], surge: [] };
}

/** The pool that a VM with these tags belongs to. */
export function poolNameIn(tags: unknown): string | undefined {
  return (textAt(tags, 'aks-managed-poolName') ?? textAt(tags, 'poolName'))?.toLowerCase();
}

export function isVmsPool(body: unknown): boolean {
  return isState(at(body, 'properties', 'type'), 'virtualmachines');
}

/** An upgrade adds up to `maxSurge` VMs: a number, or a share of the pool without them. */
function surgeOf(body: unknown, listed: number): number {
  if (!isState(at(body, 'properties', 'provisioningState'), 'upgrading')) return 0;
  const [, amount = 0, percent] =
    /^(\d+)(%)?$/.exec(textAt(body, 'properties', 'upgradeSettings', 'maxSurge') ?? '') ?? [];
  return percent ? Math.ceil((listed * Number(amount)) / (100 + Number(amount))) : Number(amount);
}
