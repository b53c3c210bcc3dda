/** Reading Kubernetes objects, in which any field may be missing. */
import { at, isObject, listAt, textAt } from '../transport/json.ts';

/** A cordon or `DeletionCandidateOfClusterAutoscaler` is no such sign: that Node may well stay. */
const REMOVAL_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted', 'karpenter.sh/disruption'];
export const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';
const LEAVING_TAINTS = new Set([...REMOVAL_TAINTS, SHUTDOWN_TAINT]);
const SPOT_LABELS = [
  'kubernetes.azure.com/scalesetpriority',
  'eks.amazonaws.com/capacityType',
  'karpenter.sh/capacity-type',
  'node.kubernetes.io/lifecycle',
  'cloud.google.com/gke-spot',
];

/** The autoscaler neither drains nor removes a Node on which this annotation is `true`. */
export const SCALE_DOWN_DISABLED = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';
/** Written beside it by a freeze, so that the guard can tell its own from anyone else's. */
export const FREEZE_MARK = 'capacity-guard/frozen';

export function taintKeys(node: unknown): string[] {
  return listAt(node, 'spec', 'taints').flatMap((taint) => textAt(taint, 'key') ?? []);
}

export function isLeaving(node: unknown): boolean {
  const tainted = taintKeys(node).some((key) => LEAVING_TAINTS.has(key));
  return tainted || Boolean(at(node, 'metadata', 'deletionTimestamp'));
}

/** No new pod lands on it, because someone means to empty it. A shutdown is no such intent. */
export function isClosed(node: unknown): boolean {
  return at(node, 'spec', 'unschedulable') === true || taintKeys(node).some((key) => REMOVAL_TAINTS.includes(key));
}

export function isSpot(node: unknown): boolean {
  return SPOT_LABELS.some((label) => /^(spot|true)$/i.test(textAt(node, 'metadata', 'labels', label) ?? ''));
}

/** Neither of the control plane nor virtual, so it may be the Node of a group's instance. */
export function isWorker(node: unknown): boolean {
  const label = (key: string): unknown => at(node, 'metadata', 'labels', key);
  const virtual = label('type') === 'virtual-kubelet' || label('eks.amazonaws.com/compute-type') === 'fargate';
  return !virtual && label('node-role.kubernetes.io/control-plane') === undefined;
}

export function isReady(node: unknown): boolean {
  return at(readyCondition(node), 'status') === 'True';
}

export function readyChangedAt(node: unknown): number {
  return Date.parse(textAt(readyCondition(node), 'lastTransitionTime') ?? '') || Infinity;
}

function readyCondition(node: unknown): unknown {
  return listAt(node, 'status', 'conditions').find((each) => at(each, 'type') === 'Ready');
}

/** A copy of an object with these annotations set. One that is undefined is left out of its JSON. */
export function annotate(object: unknown, changes: Readonly<Record<string, string | undefined>>): object {
  const fieldsAt = (...keys: string[]): object => {
    const value = at(object, ...keys);
    return isObject(value) ? value : {};
  };
  const annotations = { ...fieldsAt('metadata', 'annotations'), ...changes };
  return { ...fieldsAt(), metadata: { ...fieldsAt('metadata'), annotations } };
}
