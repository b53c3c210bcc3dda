/** `pinned-by-mountpoint`: Mountpoint for S3 pods, which have no controller and so keep their Nodes from scale-down. */
import type { Attempt, Log } from '../engine/ports.ts';
import type { KubeClient } from '../kubernetes/client.ts';
import { Mirror } from '../kubernetes/mirror.ts';
import { at, listAt, textAt } from '../transport/json.ts';
import type { Detector, Problem } from './detector.ts';

const LABEL = 's3.csi.aws.com/mountpoint-version';
const DAEMONSET_POD = 'cluster-autoscaler.kubernetes.io/daemonset-pod';
/** Without this the autoscaler would evict the mount at the same time as the workload that writes to it. */
const DS_EVICTION = 'cluster-autoscaler.kubernetes.io/enable-ds-eviction';

export function pinnedByMountpoint(client: KubeClient, log: Log): Detector {
  const path = `/api/v1/pods?labelSelector=${encodeURIComponent(LABEL)}`;
  const pods = new Mirror(client, { path, log, reduce: (pod): Problem | undefined => problemOf(client, pod) });
  return {
    name: 'pinned-by-mountpoint',
    scan: async () => pods.items && [...pods.items.values()],
    stop: () => pods.stop(),
  };
}

function problemOf(client: KubeClient, pod: unknown): Problem | undefined {
  const metadata = at(pod, 'metadata');
  const node = textAt(pod, 'spec', 'nodeName');
  const phase = textAt(pod, 'status', 'phase');
  const ended = at(metadata, 'deletionTimestamp') || phase === 'Succeeded' || phase === 'Failed';
  const controlled = listAt(metadata, 'ownerReferences').some((each) => at(each, 'controller') === true);
  if (at(metadata, 'labels', LABEL) === undefined) return undefined;
  if (!node || ended || controlled || at(metadata, 'annotations', DAEMONSET_POD) !== undefined) return undefined;

  const [name = '', namespace = '', uid, resourceVersion] = ['name', 'namespace', 'uid', 'resourceVersion'].map((key) =>
    textAt(metadata, key),
  );
  return {
    subject: `${namespace}/${name}`,
    cause: `The Mountpoint pod ${namespace}/${name} has no controller, so the autoscaler will not scale down ${node}.`,
    fix: 'Upgrade the Mountpoint for S3 CSI driver to v2.5.0 or later, or turn on --repair pinned-by-mountpoint. Do not delete the pod: it serves a mount.',
    about: { kind: 'Pod', name, namespace, uid },
    repair: annotator(client, `/api/v1/namespaces/${namespace}/pods/${name}`, resourceVersion),
  };
}

/** The patch fails unless the pod is still the very version that was judged. */
function annotator(client: KubeClient, path: string, resourceVersion: string | undefined): () => Promise<Attempt> {
  return async () => {
    const metadata = { resourceVersion, annotations: { [DAEMONSET_POD]: 'true', [DS_EVICTION]: 'false' } };
    await client.json('PATCH', path, { body: { metadata }, contentType: 'application/merge-patch+json' });
    return { outcome: 'repaired', detail: `annotated it with ${DAEMONSET_POD}` };
  };
}
