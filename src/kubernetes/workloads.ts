/** Which pods are work that a delete would lose. They are listed afresh each time: the guard keeps no copy of them. */
import { at, listAt, textAt } from '../transport/json.ts';
import type { KubeClient } from './client.ts';
import { podsOn } from './pods.ts';

/** The autoscaler puts this taint on a Node before it drains it. */
export const TO_BE_DELETED = 'ToBeDeletedByClusterAutoscaler';
/** The autoscaler's default for `--expendable-pods-priority-cutoff`. */
export const EXPENDABLE_BELOW = -10;
const MIRROR = 'kubernetes.io/config.mirror';
const DAEMONSET_POD = 'cluster-autoscaler.kubernetes.io/daemonset-pod';

/** The Node's pods that `counts` picks, as `NAMESPACE/NAME`. Throws if they cannot be listed. */
export function workOn(
  client: KubeClient,
  node: string,
  signal: AbortSignal,
  counts: (pod: unknown) => boolean = isWork,
): Promise<string[]> {
  const nameOf = (pod: unknown): string | undefined =>
    counts(pod) ? `${textAt(pod, 'metadata', 'namespace')}/${textAt(pod, 'metadata', 'name')}` : undefined;
  return podsOn(client, node, nameOf, signal);
}

/** A drain would have to move it. */
export function isWork(pod: unknown, leastPriority: number = EXPENDABLE_BELOW): boolean {
  return isWorkOrTerminating(pod, leastPriority) && !at(pod, 'metadata', 'deletionTimestamp');
}

/** For a Node that is not Ready. Its pods are marked as terminating after 5 minutes, though they may still be running. */
export function isWorkOrTerminating(pod: unknown, leastPriority: number = EXPENDABLE_BELOW): boolean {
  const [metadata, phase] = [at(pod, 'metadata'), textAt(pod, 'status', 'phase')];
  const belongsToNode =
    at(metadata, 'annotations', MIRROR) !== undefined ||
    at(metadata, 'annotations', DAEMONSET_POD) === 'true' ||
    listAt(metadata, 'ownerReferences').some((each) => at(each, 'controller') && at(each, 'kind') === 'DaemonSet');
  return phase !== 'Succeeded' && phase !== 'Failed' && !belongsToNode && priorityOf(pod) >= leastPriority;
}

function priorityOf(pod: unknown): number {
  return Number(at(pod, 'spec', 'priority') ?? 0);
}

/** Such a pod can land on the same Node again as soon as a drain has evicted it. */
export function toleratesRemoval(pod: unknown): boolean {
  return listAt(pod, 'spec', 'tolerations').some((each) => {
    const [key, effect] = [textAt(each, 'key') || TO_BE_DELETED, textAt(each, 'effect') || 'NoSchedule'];
    return at(each, 'operator') === 'Exists' && key === TO_BE_DELETED && effect === 'NoSchedule';
  });
}
