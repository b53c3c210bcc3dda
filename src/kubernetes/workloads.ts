/** What runs on a Node, asked afresh: a watch may be behind a taint, and the guard keeps no copy of the pods. */
import { at, listAt, textAt } from '../transport/json.ts';
import type { KubeClient } from './client.ts';
import { isLeaving, isReady } from './objects.ts';
import { podsOn } from './pods.ts';

/** The autoscaler's default for `--expendable-pods-priority-cutoff`. */
const EXPENDABLE_BELOW = -10;
const MIRROR = 'kubernetes.io/config.mirror';
const DAEMONSET_POD = 'cluster-autoscaler.kubernetes.io/daemonset-pod';

/** Whether the Node is Ready and not being removed. Throws if it cannot be read. */
export async function isServing(client: KubeClient, node: string, signal: AbortSignal): Promise<boolean> {
  const object = await client.json('GET', `/api/v1/nodes/${encodeURIComponent(node)}`, { signal });
  return isReady(object) && !isLeaving(object);
}

/** The pods that a drain would have to move, as `NAMESPACE/NAME`. Throws if they cannot be listed. */
export function workOn(client: KubeClient, node: string, signal: AbortSignal): Promise<string[]> {
  const nameOf = (pod: unknown): string | undefined =>
    isWork(pod) ? `${textAt(pod, 'metadata', 'namespace')}/${textAt(pod, 'metadata', 'name')}` : undefined;
  return podsOn(client, node, nameOf, signal);
}

export function isWork(pod: unknown): boolean {
  const [metadata, phase] = [at(pod, 'metadata'), textAt(pod, 'status', 'phase')];
  const ended = phase === 'Succeeded' || phase === 'Failed' || Boolean(at(metadata, 'deletionTimestamp'));
  const belongsToNode =
    at(metadata, 'annotations', MIRROR) !== undefined ||
    at(metadata, 'annotations', DAEMONSET_POD) === 'true' ||
    listAt(metadata, 'ownerReferences').some((each) => at(each, 'controller') && at(each, 'kind') === 'DaemonSet');
  return !ended && !belongsToNode && Number(at(pod, 'spec', 'priority') ?? 0) >= EXPENDABLE_BELOW;
}
