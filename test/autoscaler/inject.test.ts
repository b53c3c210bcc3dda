/** The incident, with both programs started from what `inject` made of a working, unguarded autoscaler's manifests. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { test } from 'vitest';
import type { RouteName } from '../../src/install/routes/route.ts';
import { REGION } from '../../src/simulator/aws/index.ts';
import { autoscaler, fromSecret, type Parts, ROUTES } from '../install/autoscalers.ts';
import { IMAGE, partsOf, runInject } from '../install/support.ts';
import { BIN } from '../support/command.ts';
import { GROUP, metricAt, scratch } from '../support/stage.ts';
import { startCluster } from '../tools/support/cluster.ts';
import { startAzureEndpoint, startAzureEnvironment, startAzureHttpsProxy } from './azure.ts';
import { type Cloud, type Site, startAws, startClusterApi, startGrpc } from './clouds.ts';
import { type Defer, LOGIN, MANAGEMENT, startOutside } from './outside.ts';
import { podOf } from './pod.ts';
import { workloadOf } from './workload.ts';

const binary = process.env.AUTOSCALER_BIN ?? '';

/** The binary names the Kubernetes release that it was built with. Only later patches know the endpoint variable. */
function versionOf(file: string) {
  const bytes = readFileSync(file);
  const at = bytes.indexOf('dep\tk8s.io/kubernetes\tv1.');
  const minor = Number(/v1\.(\d+)/.exec(bytes.toString('latin1', at, at + 40))![1]);
  const knowsEndpoint = bytes.includes('HOSTED_RESOURCE_PROXY_URL');
  return { minor, knowsEndpoint, tag: `v1.${minor}.${knowsEndpoint ? 9 : 0}` };
}

interface Plan {
  provider: string;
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

const PLANS: Record<RouteName, Plan> = {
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
    start: startAzureEnvironment,
    own: () => withConfig('{ "vmType": "vmss" }'),
    upstream: ({ address }) => `http://${address}`,
  },
  // The guard must take over the proxy and the roots that every autoscaler here has.
  'azure-https-proxy': {
    provider: 'azure',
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
      const secrets = { workload: { value: readFileSync(cluster.kubeconfig, 'utf8') } };
      return { flags: [...flags!, '--kubeconfig=/workload/value'], configMaps, secrets };
    },
  },
};

async function freeAddress() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return `127.0.0.1:${port}`;
}

test.for(ROUTES)('%s: the incident loses none', { timeout: 900_000 }, async (route, context) => {
  const { expect, skip } = context;
  skip(!binary, 'AUTOSCALER_BIN is not set');
  const { minor, knowsEndpoint, tag } = versionOf(binary);
  skip(route === 'azure-endpoint' && !knowsEndpoint, 'This release has no endpoint variable.');
  skip(route === 'azure-environment' && minor > 34, 'This release is past the environment file.');

  const defer: Defer = (close) =>
    context.onTestFinished(async () => {
      await close();
    });
  const folder = scratch();
  const cluster = await startCluster();
  defer(cluster.stop);
  const outside = await startOutside(folder, defer);
  const [plan, site] = [PLANS[route], { cluster, outside, folder, defer }];
  const cloud = await plan.start(site);
  const workload = workloadOf(cluster);
  await workload.fillNodes();

  // Both proxy variables lead to a server that refuses every real host.
  const own = plan.own(cloud, site);
  const proxy = `http://${outside.address}`;
  const pace = ['--address=127.0.0.1:0', '--v=4', '--scan-interval=2s', '--initial-node-group-backoff-duration=15s'];
  const manifests = autoscaler(plan.provider, {
    ...own,
    tag,
    flags: [...pace, ...(cloud.flags ?? []), ...(own.flags ?? [])],
    env: { HTTP_PROXY: proxy, HTTPS_PROXY: proxy, SSL_CERT_FILE: '/roots/ca.crt', ...cloud.env, ...own.env },
    configMaps: { roots: { 'ca.crt': readFileSync(outside.root, 'utf8') }, ...own.configMaps },
  });
  const options = [`--image=${IMAGE}`, `--route=${route}`, '--mode=enforce', `--listen=${await freeAddress()}`];
  const result = runInject(manifests, ...options, ...(plan.upstream ? [`--upstream=${plan.upstream(cloud)}`] : []));
  expect(result.code, result.stderr).toBe(0);
  const made = partsOf(result.stdout);
  expect(made.settings.upstream ?? made.settings['upstream-kubeconfig']).toMatch(/127\.0\.0\.1|\.test$|^\/cloud\//);

  const start = podOf(made.spec, made.objects, folder, defer, (text) =>
    text.replace('login.microsoftonline.com', LOGIN),
  );
  const programs: ReturnType<typeof start>[] = [];
  const until = async (what: string, happened: () => unknown) => {
    for (const deadline = Date.now() + 240_000; !(await happened()); await sleep(500)) {
      if (Date.now() < deadline && programs.every(({ child }) => child.exitCode === null)) continue;
      throw new Error(`No sign that ${what}:\n${programs.map(({ log }) => log().slice(-3000)).join('\n\n')}`);
    }
  };
  // In place of the pod's service account.
  const account = made.settings.kubeconfig ? [] : [`--kubeconfig=${cluster.kubeconfig}`];
  const metrics = await freeAddress();
  const local = [`--metrics-listen=${metrics}`, `--admin-socket=${folder}/admin.sock`, ...account];
  const guard = start(made.guard, [process.execPath, BIN], [...made.guard.args, ...local]);
  programs.push(guard);
  await until('the guard has started', () => guard.log().includes('"started"'));
  await until('the witness has the Nodes', () => metricAt(metrics, 'witness_synced'));
  const scaler = start(made.autoscaler, [binary], [...made.autoscaler.command.slice(1), ...account]);
  programs.push(scaler);
  const loops = async (count: number) => {
    const done = () => scaler.log().split('Starting main loop').length;
    const wanted = done() + count;
    await until('the autoscaler is looping', () => done() > wanted);
  };
  await loops(2);

  cloud.report(0);
  await until('a reading is corrected', () =>
    metricAt(metrics, `readings_total{group="${GROUP}",outcome="corrected"}`),
  );
  await loops(2);
  await workload.submit(1);
  if (route === 'grpc') {
    // The provider would add 1 to its own 0, so growth has to wait for a true reading.
    await until('the autoscaler has logged the refusal', () => scaler.log().includes('capacity-guard refused'));
    cloud.report(undefined);
  }
  await until('the group has changed', async () => (await workload.nodes()).length !== 90);
  await loops(2);
  expect(await cloud.state()).toEqual({ target: 91, running: 91, lost: 0 });
  expect(outside.refused, 'calls to other hosts').toEqual([]);
  const [name, namespace = 'default'] = made.settings['state-configmap'].split('/').toReversed();
  expect(await cluster.api('GET', `/api/v1/namespaces/${namespace}/configmaps/${name}`)).toHaveProperty('binaryData');
});
