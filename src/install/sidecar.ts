/** The guard's container, and the volumes that it adds to the pod. */
import { absolute, type Autoscaler } from './autoscaler.ts';
import { CannotInject } from './errors.ts';
import type { GuardNeeds, GuardSettings } from './routes/route.ts';
import { argsOf, METRICS_PORT_NAME, variablesOf } from './settings.ts';
import { type Container, type Mount, readOnly, type Volume } from './workload.ts';

export const SIDECAR = 'capacity-guard';

/** The settings that name a file for the guard to read. */
const FILE_SETTINGS = ['kubeconfig', 'upstream-kubeconfig', 'upstream-ca', 'upstream-cert', 'upstream-key'];
const TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';

export interface Sidecar {
  readonly container: Container;
  readonly volumes: readonly Volume[];
}

export interface SidecarOrder {
  readonly image: string;
  readonly settings: GuardSettings;
  readonly needs: GuardNeeds;
  readonly metricsPort: number;
  /** The guard that was there before. Its size and command may have been set by hand. */
  readonly earlier: Container | undefined;
}

export function sidecarFor(autoscaler: Autoscaler, order: SidecarOrder): Sidecar {
  const { image, settings, needs, metricsPort: port, earlier } = order;
  const mounts: Mount[] = [...(needs.mounts ?? []), ...sharedMounts(autoscaler, settings).map(readOnly)];
  const volumes: Volume[] = [];
  const addFolder = (name: string, mountPath: string, emptyDir: object): void => {
    if (mounts.some((mount) => absolute(mount.mountPath) === absolute(mountPath))) return;
    mounts.push({ name, mountPath });
    volumes.push({ name, emptyDir });
  };
  addFolder('guard-tmp', '/tmp', { sizeLimit: '1Mi' });
  const stateDir = settings.get('state-dir');
  // The folder holds the key of --cert-dir, which must reach no disk, or else the ledgers.
  const keeping = settings.has('cert-dir') ? { medium: 'Memory', sizeLimit: '1Mi' } : {};
  if (stateDir) addFolder('guard-key', stateDir, keeping);

  const pod = { name: 'CAPACITY_GUARD_POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };
  const container: Container = {
    name: SIDECAR,
    image,
    // An init container that keeps running: it starts before the autoscaler, and stops after it.
    restartPolicy: 'Always',
    ...(earlier?.command && { command: earlier.command }),
    args: argsOf(settings),
    env: uniqueBy([pod, ...(needs.env ?? []), ...variablesOf(settings)], ({ name }) => name),
    ...(needs.envFrom?.length ? { envFrom: [...needs.envFrom] } : {}),
    ports: [{ name: METRICS_PORT_NAME, containerPort: port }],
    // The autoscaler starts only after the first passes. Neither depends on the cloud.
    startupProbe: { httpGet: { path: '/readyz', port }, periodSeconds: 2, failureThreshold: 60 },
    livenessProbe: { httpGet: { path: '/healthz', port }, timeoutSeconds: 5, failureThreshold: 6 },
    // The limit holds 5,000 Nodes, and a `kubectl exec` beside them.
    resources: earlier?.resources ?? { requests: { cpu: '50m', memory: '200Mi' }, limits: { memory: '384Mi' } },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 65532,
      readOnlyRootFilesystem: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
    volumeMounts: uniqueBy(mounts, ({ mountPath }) => absolute(mountPath)),
  };
  return { container, volumes };
}

/** The guard reads its files from the autoscaler's volumes, at the same paths. */
function sharedMounts(autoscaler: Autoscaler, settings: GuardSettings): Mount[] {
  const files = FILE_SETTINGS.flatMap((name) => {
    const path = settings.get(name);
    if (path === undefined || path === 'in-cluster') return [];
    const mount = autoscaler.mountOf(path);
    if (mount) return mount;
    throw new CannotInject(
      `the guard needs ${path} for --${name}, and it is on none of the autoscaler's volumes`,
      "Mount it in the autoscaler's container",
    );
  });
  // A pod that does not mount its service account's token by itself.
  const token = autoscaler.mountOf(TOKEN);
  return token ? [...files, token] : files;
}

function uniqueBy<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  return [...new Map(items.map((item) => [keyOf(item), item])).values()];
}
