/** Whether the guard's credentials reach Cluster API, and may do all that the autoscaler and a census ask of it. */
import { causeOf } from '../../lib/errors.ts';
import type { Check } from '../../engine/ports.ts';
import { statusOf } from '../../kubernetes/access.ts';
import type { KubeClient } from '../../kubernetes/client.ts';
import { textAt } from '../../transport/json.ts';
import { SCALABLE } from './paths.ts';

const API = 'cluster.x-k8s.io';
const NEEDS = [
  ...['get', 'list', 'watch', 'update'].map((verb) => `${verb} machines`),
  ...[...SCALABLE].flatMap((plural) => [
    ...['get', 'list', 'watch'].map((verb) => `${verb} ${plural}`),
    ...['get', 'update', 'patch'].map((verb) => `${verb} ${plural}/scale`),
  ]),
];

export async function check(client: KubeClient): Promise<Check[]> {
  try {
    const version = textAt(await client.json('GET', `/apis/${API}`), 'preferredVersion', 'groupVersion');
    return [
      { item: 'upstream', result: 'ok', detail: `${client.url.host} serves ${version}` },
      { item: 'credentials', result: 'ok', detail: 'the API server accepts them' },
      await permissions(client),
    ];
  } catch (error) {
    const fix = 'Point --upstream-kubeconfig at the management cluster, with credentials that it accepts.';
    const status = statusOf(error);
    const item = status === 401 || status === 403 ? 'credentials' : 'upstream';
    if (status !== 404) return [{ item, result: 'fail', detail: causeOf(error), fix }];
    // Only a warning: the autoscaler's CAPI_GROUP may name another group.
    return [{ item, result: 'warn', detail: `${client.url.host} does not serve ${API}`, fix }];
  }
}

/** Asked in the guard's own namespace, where both a ClusterRole and a Role count. */
async function permissions(client: KubeClient): Promise<Check> {
  const item = 'permissions';
  const may = (need: string): Promise<boolean> => {
    const [verb, resource, subresource] = need.split(/[ /]/);
    return client.may({ group: API, namespace: client.namespace, verb, resource, subresource });
  };
  try {
    const allowed = await Promise.all(NEEDS.map(may));
    const lacking = NEEDS.filter((_, index) => !allowed[index]).join(', ');
    if (!lacking) return { item, result: 'ok', detail: 'the guard may read Machines and scale every kind of group' };
    const fix = `Grant these on ${API}, unless a Role does so in the groups' namespace or the kind is not in use.`;
    return { item, result: 'warn', detail: `the guard may not ${lacking}`, fix };
  } catch (error) {
    return { item, result: 'warn', detail: `permissions on ${API} are unknown: ${causeOf(error)}` };
  }
}
