/** Carries out the repair for an unfilled target: marks the Machines that have no Node, then lowers `replicas`. */
import type { Attempt } from '../../engine/ports.ts';
import type { Call } from '../../engine/provider.ts';
import { detailOf, unlessMissing } from '../../kubernetes/access.ts';
import type { KubeClient } from '../../kubernetes/client.ts';
import { causeOf } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { planTrim } from '../../control/repair.ts';
import { at, isObject } from '../../transport/json.ts';
import type { Trim } from '../adapter.ts';
import { censusOf, rowOf } from './census.ts';
import { machineOf, markOf, snapshotOf } from './machines.ts';
import { pathOf, type Scalable } from './paths.ts';

const MARK = 'capacity-guard: unfilled-target';
const CONFLICT: Attempt = { outcome: 'conflict', detail: 'the group changed meanwhile' };

export async function trim(client: KubeClient, group: Scalable, order: Trim): Promise<Attempt> {
  const snapshot = await snapshotOf(client, group, (send) => send(AbortSignal.timeout(LIMITS.ownCallMs)));
  const plan = planTrim(censusOf(snapshot, group), order.slots, order.world());
  if (typeof plan === 'string') return { outcome: 'skipped', detail: plan };

  /** False if the Machine has changed. A PUT, because the autoscaler's role may update Machines but not patch them. */
  async function setMark(name: string, on: boolean): Promise<boolean> {
    const path = pathOf(group, 'machines', name);
    const body = await client.json('GET', path).catch(unlessMissing);
    if (!isObject(body) || !isObject(body.metadata)) return false;
    const { annotations } = body.metadata;
    const machine = machineOf(body, group);
    if (on ? machine.hasNode || machine.marked : at(annotations, markOf(group)) !== MARK) return false;
    body.metadata.annotations = { ...(isObject(annotations) && annotations), [markOf(group)]: on ? MARK : undefined };
    const reply = await order.write(put(path, body));
    if (reply.status < 300 || reply.status === 409 || reply.status === 404) return reply.status < 300;
    throw new Error(`editing ${name} got ${reply.status} ${detailOf(reply)}`);
  }

  const marked: string[] = [];
  let mayHaveLanded = false;
  try {
    for (const { id } of plan.marks) {
      const name = snapshot.machines.find((machine) => rowOf(machine).id === id)?.name ?? '';
      marked.push(name);
      if (!(await setMark(name, true))) return CONFLICT;
    }
    const path = pathOf(group, group.plural, group.name, 'scale');
    const scale = await client.json('GET', path);
    // Its `resourceVersion` makes the write fail on any later change. It is read only now, since a controller may have
    // answered the marks with a new status.
    if (at(scale, 'spec', 'replicas') !== plan.from) return CONFLICT;
    const body = { apiVersion: 'autoscaling/v1', kind: 'Scale', metadata: at(scale, 'metadata') };
    const call = put(path, { ...body, spec: { replicas: plan.to } });
    mayHaveLanded = true;
    const reply = await order.write(call);
    // The guard's own 503 means that nothing was sent.
    mayHaveLanded = reply.status < 300 || (reply.status >= 500 && reply.status !== 503);
    if (reply.status === 409) return CONFLICT;
    if (reply.status >= 300) throw new Error(`lowering replicas got ${reply.status} ${detailOf(reply)}`);
    return { outcome: 'repaired', detail: `lowered replicas from ${plan.from} to ${plan.to}` };
  } finally {
    if (!mayHaveLanded) await unmark(group, marked, (name) => setMark(name, false));
  }
}

/** A mark left on a Machine that later runs would make it the next to go, undrained. */
async function unmark(
  group: Scalable,
  names: readonly string[],
  clear: (name: string) => Promise<boolean>,
): Promise<void> {
  const failures: string[] = [];
  for (const name of names) {
    try {
      if (!(await clear(name))) await clear(name);
    } catch (error) {
      failures.push(`${name} (${causeOf(error)})`);
    }
  }
  if (failures.length > 0) throw new Error(`${markOf(group)} may be left on ${failures.join(', ')}`);
}

function put(path: string, body: object): Call {
  const headers = { accept: 'application/json', 'content-type': 'application/json', 'user-agent': 'capacity-guard' };
  return {
    method: 'PUT',
    path,
    origin: 'http://localhost',
    headers,
    body: Buffer.from(JSON.stringify(body)),
    gone: () => false,
  };
}
