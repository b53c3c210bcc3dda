/** Autoscalers as people write them by hand, one for each route. Each has things of its own that must survive. */
import type { RouteName } from '../../src/install/routes/route.ts';

export const NAME = 'scaler';
export const NAMESPACE = 'restricted';

export const RESTRICTED = {
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

export interface Parts {
  tag?: string;
  flags?: string[];
  /** A value that is no string is the entry's `valueFrom`. */
  env?: Record<string, string | object>;
  /** Each becomes an object and a volume of that name, mounted at /NAME. */
  configMaps?: Record<string, Record<string, string>>;
  secrets?: Record<string, Record<string, string>>;
  container?: object;
  pod?: object;
}

/** The Deployment comes first. */
export function autoscaler(provider: string, parts: Parts = {}): any[] {
  const { tag = 'v1.35.0', flags = [], env, configMaps = {}, secrets = {} } = parts;
  const metadata = (name: string) => ({ name, namespace: NAMESPACE });
  const volumes = [
    { name: 'own', emptyDir: {} },
    ...Object.keys(configMaps).map((name) => ({ name, configMap: { name } })),
    ...Object.keys(secrets).map((name) => ({ name, secret: { secretName: name } })),
  ];
  const entries = Object.entries(env ?? {}).map(([name, value]) =>
    typeof value === 'string' ? { name, value } : { name, valueFrom: value },
  );
  const container = {
    name: 'main',
    image: `registry.k8s.io/autoscaling/cluster-autoscaler:${tag}`,
    command: ['./cluster-autoscaler', `--cloud-provider=${provider}`, ...flags],
    ...(env && { env: entries }),
    securityContext: RESTRICTED,
    volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/${name}` })),
    ...parts.container,
  };
  const initContainers = [{ name: 'own', image: 'own', securityContext: RESTRICTED }];
  const spec = { serviceAccountName: NAME, initContainers, containers: [container], volumes, ...parts.pod };
  const encoded = (data: object) => Object.fromEntries(Object.entries(data).map(([key, text]) => [key, btoa(text)]));
  const objects = [
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: metadata(NAME),
      spec: { selector: { matchLabels: { app: NAME } }, template: { metadata: { labels: { app: NAME } }, spec } },
    },
    ...Object.entries(configMaps).map(([name, data]) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: metadata(name),
      data,
    })),
    ...Object.entries(secrets).map(([name, data]) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: metadata(name),
      data: encoded(data),
    })),
  ];
  return JSON.parse(JSON.stringify(objects));
}

export const fromSecret = (name: string, key: string) => ({ secretKeyRef: { name, key } });

export const GRPC_CONFIG = `address: cloud-provider.kube-system.svc:8086
cert: /client/tls.crt
key: /client/tls.key
cacert: /client/ca.crt
`;

export const BY_ROUTE: Record<RouteName, any[]> = {
  aws: autoscaler('aws', { env: { AWS_REGION: 'us-east-1' } }),
  'azure-endpoint': autoscaler('azure'),
  'azure-environment': autoscaler('azure', { tag: 'v1.32.0' }),
  'azure-https-proxy': autoscaler('azure', { tag: 'v1.32.0', env: { ARM_USE_WORKLOAD_IDENTITY_EXTENSION: 'true' } }),
  grpc: autoscaler('externalgrpc', {
    flags: ['--cloud-config=/config/grpc'],
    configMaps: { config: { grpc: GRPC_CONFIG } },
    secrets: { client: {} },
  }),
  'cluster-api': autoscaler('clusterapi'),
  'cluster-api-workload': autoscaler('clusterapi', {
    flags: ['--kubeconfig=/workload/value', '--clusterapi-cloud-config-authoritative'],
    secrets: { workload: {} },
  }),
};

export const ROUTES = Object.keys(BY_ROUTE) as RouteName[];

/** Its route replaces a value that holds a password, and one that comes from a Secret. */
export const BEHIND_A_PROXY = autoscaler('azure', {
  tag: 'v1.29.0',
  env: { HTTPS_PROXY: 'http://user:hunter2@proxy.test:3128', NO_PROXY: fromSecret('proxy', 'exempt') },
  secrets: { proxy: { exempt: '.svc' } },
});
