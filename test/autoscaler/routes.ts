/** For each route, a simulated cloud and the manifests of a working autoscaler that `inject` gives that route. */
import { readFileSync } from 'node:fs';
import type { RouteName } from '../../src/install/routes/route.ts';
import { REGION } from '../../src/simulator/aws/index.ts';
import { fromSecret, type Parts } from '../install/autoscalers.ts';
import { startAzureEndpoint, startAzureEnvironment, startAzureHttpsProxy } from './azure.ts';
import { type Cloud, type Site, startAws, startClusterApi, startGrpc } from './clouds.ts';
import { MANAGEMENT } from './outside.ts';

interface Plan {
  provider: string;
  /** The image's tag, for a route that `inject` chooses only for older releases. */
  tag?: string;
  start(site: Site): Promise<Cloud>;
  /** How the unguarded autoscaler reaches the simulated cloud. From this `inject` has to find the upstream. */
  own(cloud: Cloud, site: Site): Parts;
  /** For a cloud that `inject` cannot know. */
  upstream?(cloud: Cloud): string;
}

const withConfig = (text: string): Parts => ({
  flags: ['--cloud-config=/cloud/config'],
  configMaps: { cloud: { config: text } },
});
const management = ({ address }: Cloud) =>
  withConfig(
    JSON.stringify({
      'current-context': 'own',
      contexts: [{ name: 'own', context: { cluster: 'own', user: 'own' } }],
      clusters: [{ name: 'own', cluster: { server: `http://${address}` } }],
      users: [{ name: 'own', user: { token: 'own' } }],
    }),
  );

export const PLANS: Record<RouteName, Plan> = {
  aws: {
    provider: 'aws',
    start: startAws,
    own: ({ address }) => ({
      ...withConfig(
        `[ServiceOverride "1"]\nService=autoscaling\nRegion=${REGION}\nSigningRegion=${REGION}\nURL=http://${address}\n`,
      ),
      env: { AWS_REGION: REGION, AWS_ACCESS_KEY_ID: fromSecret('keys', 'id') },
      secrets: { keys: { id: 'own' } },
    }),
  },
  'azure-endpoint': {
    provider: 'azure',
    start: startAzureEndpoint,
    own: ({ address }) => ({ env: { HOSTED_RESOURCE_PROXY_URL: `http://${address}` } }),
  },
  'azure-environment': {
    provider: 'azure',
    tag: 'v1.32.0',
    start: startAzureEnvironment,
    own: () => withConfig('{ "vmType": "vmss" }'),
    upstream: ({ address }) => `http://${address}`,
  },
  // The guard must take over the proxy and the roots that every autoscaler here has.
  'azure-https-proxy': {
    provider: 'azure',
    tag: 'v1.32.0',
    start: startAzureHttpsProxy,
    own: () => ({}),
    upstream: () => `https://${MANAGEMENT}`,
  },
  grpc: { provider: 'externalgrpc', start: startGrpc, own: ({ address }) => withConfig(`address: ${address}`) },
  'cluster-api': { provider: 'clusterapi', start: startClusterApi, own: management },
  'cluster-api-workload': {
    provider: 'clusterapi',
    start: startClusterApi,
    own(cloud, { cluster }) {
      const { flags, configMaps } = management(cloud);
      const value = readFileSync(cluster.kubeconfig, 'utf8').replace(cluster.caFile, 'ca.crt');
      const secrets = { workload: { value, 'ca.crt': readFileSync(cluster.caFile, 'utf8') } };
      return { flags: [...flags!, '--kubeconfig=/workload/value'], configMaps, secrets };
    },
  },
};
