/** The objects that go with a guard. All take their name from the autoscaler's, so that several can share a namespace. */
import { textAt } from '../transport/json.ts';
import type { Manifest } from './documents.ts';
import { CannotInject } from './errors.ts';
import type { Choices } from './receipt.ts';
import type { GuardSettings, RouteFiles } from './routes/route.ts';
import { METRICS_PORT_NAME } from './settings.ts';
import { isNamed } from './stores.ts';
import type { Workload } from './workload.ts';

const LABEL = 'app.kubernetes.io/name';
const RBAC = 'rbac.authorization.k8s.io';
const MONITORING = 'monitoring.coreos.com/v1';
/** The namespace of the kubelets' Leases. */
export const LEASES = 'kube-node-lease';

export function objectNameOf({ metadata }: Workload): string {
  return `${metadata.name}-capacity-guard`;
}

/** Autoscalers of every namespace have their Role for Leases in the same one. */
export function leaseRoleNameOf(workload: Workload): string {
  return `${workload.metadata.namespace}.${objectNameOf(workload)}`;
}

/** Whether an earlier run of `inject` made this object for this autoscaler. */
export function isMadeFor(workload: Workload, object: Manifest): boolean {
  const named =
    isNamed(object, objectNameOf(workload), workload.metadata.namespace ?? undefined) ||
    isNamed(object, leaseRoleNameOf(workload), LEASES);
  return named && textAt(object, 'metadata', 'labels', LABEL) === 'capacity-guard';
}

function metadataOf(workload: Workload, labels: Choices['monitorLabels'] = {}): Manifest {
  const { namespace } = workload.metadata;
  return {
    name: objectNameOf(workload),
    ...(namespace && { namespace }),
    labels: { ...labels, [LABEL]: 'capacity-guard' },
  };
}

export function filesFor(workload: Workload, { content, secret }: RouteFiles): Manifest {
  const metadata = metadataOf(workload);
  if (!secret) return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: content };
  const encoded = Object.entries(content).map(([name, text]) => [name, Buffer.from(text).toString('base64')]);
  return { apiVersion: 'v1', kind: 'Secret', metadata, data: Object.fromEntries(encoded) };
}

/**
 * The rights to save state and to read the kubelets' Leases. What else the guard does in the cluster, the autoscaler
 * cannot run without, and they share a service account: reading and updating Nodes, reading pods, and posting events.
 */
export function rolesFor(workload: Workload, settings: GuardSettings): Manifest[] {
  // With a kubeconfig the state and the Nodes are in another cluster, under that kubeconfig's rights.
  if (settings.has('kubeconfig')) return [];
  const { namespace } = workload.metadata;
  const [name, stateNamespace] = (settings.get('state-configmap') ?? '').split('/').toReversed();
  if (stateNamespace !== undefined && stateNamespace !== namespace) {
    throw new CannotInject("--state-configmap is not in the autoscaler's namespace", 'Give it a name alone');
  }
  const configMaps = { apiGroups: [''], resources: ['configmaps'] };
  // RBAC cannot limit a create to one name.
  const state = grant(workload, metadataOf(workload), [
    { ...configMaps, verbs: ['create'] },
    { ...configMaps, resourceNames: [name], verbs: ['get', 'update'] },
  ]);
  // A binding in another namespace has to name the service account's own.
  if (!namespace) return state;
  const leases = grant(workload, { ...metadataOf(workload), name: leaseRoleNameOf(workload), namespace: LEASES }, [
    { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'list'] },
  ]);
  return [...state, ...leases];
}

/** A Role, and its binding to the autoscaler's service account. */
function grant(workload: Workload, metadata: Manifest, rules: readonly object[]): Manifest[] {
  const { namespace } = workload.metadata;
  const { serviceAccountName, serviceAccount } = workload.spec.template.spec;
  const subject = { kind: 'ServiceAccount', name: serviceAccountName || serviceAccount || 'default' };
  return [
    { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: RBAC, kind: 'Role', name: metadata.name },
      subjects: [{ ...subject, ...(namespace && { namespace }) }],
    },
  ];
}

/** For the Prometheus Operator. `alertRules` gives a PrometheusRule's `spec`. */
export function monitorsFor(workload: Workload, choices: Choices, alertRules: () => unknown): Manifest[] {
  const metadata = metadataOf(workload, choices.monitorLabels);
  const rules = (): unknown => (choices.runbookUrl ? withRunbook(alertRules(), choices.runbookUrl) : alertRules());
  const spec = {
    selector: workload.spec.selector,
    podMetricsEndpoints: [{ port: METRICS_PORT_NAME, interval: '30s' }],
  };
  return [
    ...(choices.podMonitor ? [{ apiVersion: MONITORING, kind: 'PodMonitor', metadata, spec }] : []),
    ...(choices.alerts ? [{ apiVersion: MONITORING, kind: 'PrometheusRule', metadata, spec: rules() }] : []),
  ];
}

/** Each alert keeps its section of the runbook, at another address. */
function withRunbook(rules: unknown, url: string): unknown {
  return JSON.parse(JSON.stringify(rules), (key, value: unknown) =>
    key === 'runbook_url' && typeof value === 'string' ? url + (/#[^#]*$/.exec(value)?.[0] ?? '') : value,
  );
}
