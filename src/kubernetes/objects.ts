/** Reading Kubernetes objects, in which any field may be missing. */
import { at, listAt, textAt } from '../transport/json.ts';

/** A cordon or `DeletionCandidateOfClusterAutoscaler` is no such sign: that Node may well stay. */
const LEAVING_TAINTS = new Set([
  'ToBeDeletedByClusterAutoscaler',
  'karpenter.sh/disrupted',
  'karpenter.sh/disruption',
  'node.cloudprovider.kubernetes.io/shutdown',
]);

export function isLeaving(node: unknown): boolean {
  const tainted = listAt(node, 'spec', 'taints').some((taint) => LEAVING_TAINTS.has(textAt(taint, 'key') ?? ''));
  return tainted || Boolean(at(node, 'metadata', 'deletionTimestamp'));
}

export function isReady(node: unknown): boolean {
  return listAt(node, 'status', 'conditions').some(
    (each) => at(each, 'type') === 'Ready' && at(each, 'status') === 'True',
  );
}
