/** The repair for an unfilled target: mark the Machines that have no Node, then lower `replicas` past them. */
import { asSize } from '../../policy/model.ts';
import { causeOf } from '../../lib/errors.ts';
import type { Attempt } from '../../engine/ports.ts';
import type { Call } from '../../engine/provider.ts';
import { detailOf, statusOf } from '../../kubernetes/access.ts';
import type { KubeClient } from '../../kubernetes/client.ts';
import { at, isObject, textAt } from '../../transport/json.ts';
import type { Trim } from '../adapter.ts';
import { idOf, isRolling } from './census.ts';
import { type Machine, machineOf, markOf, type Snapshot, snapshotOf } from './machines.ts';
import { pathOf, type Scalable } from './paths.ts';

const MARK = 'capacity-guard: unfilled-target';
const CONFLICT: Attempt = { outcome: 'conflict', detail: 'the group changed meanwhile' };

export async function trim(client: KubeClient, group: Scalable, order: Trim): Promise<Attempt> {
  const snapshot = await snapshotOf(client, group);
  const plan = planFor(snapshot, group, order);
  if (typeof plan === 'string') return { outcome: 'skipped', detail: plan };

  const marked: Machine[] = [];
  let mayHaveLanded = false;
  try {
    for (const machine of plan.victims) {
      marked.push(machine);
      if (!(await setMark(client, group, machine, true))) return CONFLICT;
    }
    const scale = await client.json('GET', pathOf(group, group.plural, group.name, 'scale'));
    // Its version is read only now, since a controller may have answered the marks with a new status.
    if (at(scale, 'spec', 'replicas') !== snapshot.replicas) return CONFLICT;
    const reply = await order.write(scaleCall(group, at(scale, 'metadata'), plan.target));
    // The guard's own 503 means that nothing was sent.
    mayHaveLanded = reply.status < 300 || (reply.status >= 500 && reply.status !== 503);
    if (reply.status === 409) return CONFLICT;
    if (reply.status >= 300) throw new Error(`lowering replicas got ${reply.status} ${detailOf(reply)}`);
    return { outcome: 'repaired', detail: `lowered replicas from ${snapshot.replicas} to ${plan.target}` };
  } finally {
    if (!mayHaveLanded) await unmark(client, group, marked);
  }
}

/** The new target and the Machines that must go for it, or why there is nothing safe to do. */
function planFor(snapshot: Snapshot, group: Scalable, order: Trim): { target: number; victims: Machine[] } | string {
  const { object, replicas = 0, machines } = snapshot;
  if (group.plural === 'machinepools') return "a MachinePool's provider picks which instances go";
  if (isRolling(machines)) return 'a rollout is under way';
  const live = machines.filter(({ deleting }) => !deleting);
  if (live.some(({ marked, hasNode }) => marked && hasNode)) return 'a running Machine is marked for deletion';

  const least = textAt(object, 'metadata', 'annotations', `${group.api}/cluster-api-autoscaler-node-group-min-size`);
  const minSize = asSize(Number(least ?? 0));
  if (minSize === undefined) return "the group's min size is not a number";
  const spare = live.filter((machine) => !machine.hasNode && !order.vouched(idOf(machine)));
  const target = Math.max(replicas - order.slots, live.length - spare.length, minSize);
  if (target >= replicas) return target === minSize ? `the group's min size is ${minSize}` : 'its Machines have Nodes';
  const oldestFirst = spare.toSorted((a, b) => Number(b.marked) - Number(a.marked) || a.createdAt - b.createdAt);
  return { target, victims: oldestFirst.slice(0, Math.max(0, live.length - target)).filter(({ marked }) => !marked) };
}

/** False if the Machine has changed. A PUT, because the autoscaler's role may update Machines but not patch them. */
async function setMark(client: KubeClient, group: Scalable, { name }: Machine, on: boolean): Promise<boolean> {
  const path = pathOf(group, 'machines', name);
  try {
    const body = await client.json('GET', path);
    if (!isObject(body) || !isObject(body.metadata)) throw new Error('the reply is not a Machine');
    const { annotations } = body.metadata;
    const { hasNode, marked } = machineOf(body, group);
    if (on ? hasNode || marked : at(annotations, markOf(group)) !== MARK) return false;
    body.metadata.annotations = { ...(isObject(annotations) && annotations), [markOf(group)]: on ? MARK : undefined };
    await client.json('PUT', path, { body });
    return true;
  } catch (error) {
    if (statusOf(error) === 409 || statusOf(error) === 404) return false;
    throw error;
  }
}

/** A mark left on a Machine that later runs would make it the next to go, undrained. */
async function unmark(client: KubeClient, group: Scalable, machines: readonly Machine[]): Promise<void> {
  const failures: string[] = [];
  for (const machine of machines) {
    try {
      if (!(await setMark(client, group, machine, false))) await setMark(client, group, machine, false);
    } catch (error) {
      failures.push(`${machine.name} (${causeOf(error)})`);
    }
  }
  if (failures.length > 0) throw new Error(`${markOf(group)} may be left on ${failures.join(', ')}`);
}

/** The `resourceVersion` in `metadata` makes it fail if the group has changed since. */
function scaleCall(group: Scalable, metadata: unknown, replicas: number): Call {
  return {
    method: 'PUT',
    path: pathOf(group, group.plural, group.name, 'scale'),
    origin: 'http://localhost',
    headers: { accept: 'application/json', 'content-type': 'application/json', 'user-agent': 'capacity-guard' },
    body: Buffer.from(JSON.stringify({ apiVersion: 'autoscaling/v1', kind: 'Scale', metadata, spec: { replicas } })),
    gone: () => false,
  };
}
