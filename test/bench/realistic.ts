/** Nodes and Pods of the size that they have in a real cluster. */
import { createHash, randomUUID } from 'node:crypto';

export const PODS_PER_NODE = 30;
/** A drained Node keeps these. */
const DAEMONSET_PODS = 6;

export const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, i) => make(i));
export const digest = (text: string) => createHash('sha256').update(text).digest('hex');

export function conditions() {
  const now = new Date().toISOString();
  return ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable', 'Ready'].map((type) => ({
    type,
    status: type === 'Ready' ? 'True' : 'False',
    reason: `Kubelet${type}`,
    message: `kubelet is posting its ${type} status`,
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  }));
}

const IMAGES = times(50, (index) => {
  const image = `registry.example/platform/service-${index}`;
  return { names: [`${image}@sha256:${digest(image)}`, `${image}:v1.${index}.0`], sizeBytes: 123_456_789 };
});

/** With the labels, the 50 images and the status that a kubelet reports. */
export function realisticNode(set: string, id: number, providerID: string) {
  const [metadata, spec] = [{ name: `${set}-${id}`, uid: randomUUID() }, { providerID }];
  const labels = Object.fromEntries(times(30, (index) => [`kubernetes.azure.com/label-${index}`, `${set}-${index}`]));
  const resources = { cpu: '6', memory: '115387264Ki', pods: '110', 'ephemeral-storage': '129886128Ki' };
  const nodeInfo = { machineID: randomUUID(), systemUUID: randomUUID(), bootID: randomUUID(), osImage: 'Ubuntu 22.04' };
  const addresses = [{ type: 'Hostname', address: metadata.name }];
  const status = {
    capacity: resources,
    allocatable: resources,
    conditions: conditions(),
    addresses,
    nodeInfo,
    images: IMAGES,
  };
  return { metadata: { ...metadata, labels }, spec, status };
}

/** The first few pods of a Node are a DaemonSet's, and the rest are work. */
export const isWork = (index: number) => index >= DAEMONSET_PODS;

/** An application and its sidecar, with their settings, probes and volumes. */
export function realisticPod(nodeName: string, index: number) {
  const app = `service-${index}`;
  const probe = { httpGet: { path: '/healthz', port: 8080 }, periodSeconds: 10, failureThreshold: 3 };
  const container = (name: string) => ({
    name,
    image: IMAGES[index % IMAGES.length]!.names[0],
    env: times(25, (key) => ({ name: `SETTING_NUMBER_${key}`, value: `${app}.production.svc.cluster.local:${key}` })),
    resources: { requests: { cpu: '100m', memory: '256Mi' }, limits: { memory: '512Mi' } },
    livenessProbe: probe,
    readinessProbe: probe,
    volumeMounts: times(4, (volume) => ({ name: `volume-${volume}`, mountPath: `/etc/${app}/${volume}` })),
  });
  const kind = isWork(index) ? 'ReplicaSet' : 'DaemonSet';
  const metadata = {
    name: `${app}-${nodeName}`,
    namespace: 'default',
    labels: Object.fromEntries(times(8, (key) => [`app.kubernetes.io/label-${key}`, app])),
    annotations: Object.fromEntries(times(6, (key) => [`platform.example/checksum-${key}`, digest(app)])),
    ownerReferences: [{ apiVersion: 'apps/v1', kind, name: app, uid: randomUUID(), controller: true }],
  };
  const volumes = times(4, (volume) => ({ name: `volume-${volume}`, configMap: { name: `${app}-${volume}` } }));
  const spec = { nodeName, containers: [container('main'), container('sidecar')], volumes };
  return { metadata, spec, status: { phase: 'Running' } };
}
