/** The API server's paths, and the ids of groups and instances. */
import type { GroupId, InstanceId } from '../../control/facts.ts';
import { split } from '../../transport/target.ts';

export const SCALABLE = new Set(['machinedeployments', 'machinesets', 'machinepools']);

/** Never `.` or `..`, and never escaped, so the API server reads a path just as the guard does. */
const SEGMENT = '[a-z0-9][a-z0-9.-]*';
const RESOURCE = new RegExp(
  `^/apis/(${SEGMENT})/(${SEGMENT})/(?:namespaces/(${SEGMENT})/)?(${SEGMENT})(?:/(${SEGMENT})(?:/(${SEGMENT}))?)?/?$`,
);
const DISCOVERY = new RegExp(`^/(version|api(/v1)?|apis(/${SEGMENT}){0,2}|openapi(/${SEGMENT})+)/?$`);

export interface Resource {
  /** `cluster.x-k8s.io`, unless the autoscaler has `CAPI_GROUP` set. It prefixes labels and annotations too. */
  readonly api: string;
  readonly version: string;
  readonly namespace: string | undefined;
  readonly plural: string;
  readonly name: string | undefined;
  readonly subresource: string | undefined;
}

/** One MachineDeployment, MachineSet or MachinePool. */
export interface Scalable {
  readonly api: string;
  readonly version: string;
  readonly namespace: string;
  readonly plural: string;
  readonly name: string;
}

export function isDiscovery(target: string): boolean {
  return DISCOVERY.test(split(target).path);
}

export function resourceOf(target: string): Resource | undefined {
  const [, api, version, namespace, plural, name, subresource] = RESOURCE.exec(split(target).path) ?? [];
  return api && version && plural ? { api, version, namespace, plural, name, subresource } : undefined;
}

/** The same in every API version. */
export function groupOf({ api, plural, namespace, name }: Resource): GroupId | undefined {
  return SCALABLE.has(plural) && namespace && name ? [api, plural, namespace, name].join('/') : undefined;
}

export function scalableOf(group: GroupId, version: string): Scalable {
  const [api = '', plural = '', namespace = '', name = ''] = group.split('/');
  return { api, version, namespace, plural, name };
}

export function nameOf(group: GroupId): string {
  return group.slice(group.lastIndexOf('/') + 1);
}

export function pathOf({ api, version, namespace }: Scalable, ...rest: string[]): string {
  return [`/apis/${api}/${version}/namespaces/${namespace}`, ...rest].join('/');
}

/** What a Machine's and its Node's provider ids share. In an Azure scale set the last segment is just an index. */
export function instanceOf(providerId: string): InstanceId {
  if (/^azure:.*\/virtualMachineScaleSets\//i.test(providerId)) return providerId.toLowerCase();
  return providerId.slice(providerId.lastIndexOf('/') + 1) || providerId;
}
