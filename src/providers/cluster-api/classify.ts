/** What a call means. Callers borrow the guard's credentials, so only the calls that scaling needs are known. */
import { asSize, type GroupId } from '../../control/facts.ts';
import { causeOf } from '../../lib/errors.ts';
import type { Ask, Call, Intent, Readings, Reply } from '../../engine/provider.ts';
import { unlessMissing } from '../../kubernetes/access.ts';
import type { KubeClient } from '../../kubernetes/client.ts';
import { at, parseJson, textAt } from '../../transport/json.ts';
import { isLoopback } from '../../transport/listener.ts';
import { split } from '../../transport/target.ts';
import { answered } from '../adapter.ts';
import { jsonReadings } from '../sizes.ts';
import { rowOf } from './census.ts';
import { machineOf, markOf } from './machines.ts';
import { groupOf, isDiscovery, type Resource, resourceOf } from './paths.ts';
import { annotationIn, effectOf } from './writes.ts';

export async function classify(client: KubeClient, call: Call, ask: Ask): Promise<Intent> {
  const stored = (): Promise<unknown> => ask((signal) => client.json('GET', split(call.path).path, { signal }));
  const objection = objectionTo(call);
  if (objection) return { kind: 'forbidden', cause: objection };
  const resource = resourceOf(call.path);
  const name = `${call.method} ${split(call.path).path}`;
  const reading = call.method === 'GET' || call.method === 'HEAD';
  if (reading && isDiscovery(call.path)) return { kind: 'pass' };
  if (!resource) return { kind: 'unknown', name };

  const group = groupOf(resource);
  const { plural, subresource } = resource;
  const scale = group !== undefined && subresource === 'scale';
  if (subresource !== undefined && !scale) return { kind: 'unknown', name };
  if (scale && call.method === 'GET') return { kind: 'read', parse: (reply) => readScale(reply, group) };
  if (reading) return isReadable(resource) ? { kind: 'pass' } : { kind: 'unknown', name };

  const editing = call.method === 'PUT' || call.method === 'PATCH';
  const deleting = call.method === 'DELETE' && !scale;
  if (plural === 'machines' && resource.name && deleting) return pick(resource, stored);
  if (plural === 'machines' && resource.name && editing) return editMachine(call, resource, stored);
  if (group === undefined || !(editing || deleting)) return { kind: 'unknown', name };
  if (deleting) return { kind: 'set', group, size: 0 };

  const { replicas, changes } = await effectOf(call, scale, stored);
  if (changes) return { kind: 'unknown', name: `${name} (changes ${changes})` };
  return replicas === undefined ? { kind: 'harmless' } : { kind: 'set', group, size: replicas };
}

/** Any edit of a marked Machine may take the mark back, unless its body sets the mark. */
async function editMachine(call: Call, resource: Resource, lookUp: () => Promise<unknown>): Promise<Intent> {
  if (annotationIn(call, markOf(resource))) return pick(resource, lookUp);
  const stored = await answered(lookUp().catch(unlessMissing));
  const machine = stored === undefined ? undefined : machineOf(stored, resource);
  return machine?.marked ? { kind: 'unmark', instance: rowOf(machine) } : { kind: 'harmless' };
}

/** It changes no target, so it passes even if the Machine cannot be read. The next census sees what became of it. */
async function pick(resource: Resource, lookUp: () => Promise<unknown>): Promise<Intent> {
  try {
    const machine = machineOf(await lookUp(), resource);
    const { id, health } = rowOf(machine);
    return machine.deleting ? { kind: 'harmless' } : { kind: 'pick', ids: [id], joined: health === 'joined' };
  } catch {
    return { kind: 'harmless' };
  }
}

export function isScaleRead({ method, path }: Call): boolean {
  return method === 'GET' && resourceOf(path)?.subresource === 'scale';
}

/** Why a call may not borrow the guard's credentials in any mode, if there is a reason. */
function objectionTo({ origin, headers, method, path }: Call): string | undefined {
  // A web page can reach loopback under a name of its own.
  const host = URL.parse(origin)?.hostname.replace(/^\[|\]$/g, '');
  if (!isLoopback(host)) return 'its Host header is not a loopback address';
  const disguise = Object.keys(headers).find((name) => name.startsWith('impersonate-'));
  if (disguise) return `the ${disguise} header would act as someone else with the guard's credentials`;
  if (path.includes('#')) return 'its path can be read in more than one way';
  if (isDiscovery(path) || resourceOf(path)) return undefined;
  return `${causeOf(`${method} ${split(path).path}`)} is no plain path in a named API group, so scaling has no need of it`;
}

/** Cluster API's own kinds, and other vendors' infrastructure templates, which scaling from zero reads. */
function isReadable({ api, plural }: Resource): boolean {
  return /(^|\.)cluster\.x-k8s\.io$/.test(api) || /machine|templates$/.test(plural);
}

function readScale(reply: Reply, group: GroupId): Readings {
  const scale = parseJson(reply.body, 'the reply');
  if (at(scale, 'kind') !== 'Scale') throw new Error('the reply is not a Scale');
  // A Scale leaves out a size of 0.
  const size = asSize(at(scale, 'spec', 'replicas') ?? 0);
  const reading = { group, size, identity: textAt(scale, 'metadata', 'uid'), path: ['spec', 'replicas'] };
  return { ...jsonReadings(reply, [reading]), unlisted: true };
}
