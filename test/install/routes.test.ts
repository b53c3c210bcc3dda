/** Which route an autoscaler gets, and what of its own set-up the route carries over. */
import { describe, expect, test } from 'vitest';
import { autoscaler, BY_ROUTE, fromSecret, GRPC_CONFIG, type Parts, ROUTES } from './autoscalers.ts';
import { guarded, injected, parsed, removed } from './support.ts';

const GUARD = 'http://127.0.0.1:8601';
const WORKLOAD_IDENTITY = { ARM_USE_WORKLOAD_IDENTITY_EXTENSION: 'true' };

test.each(ROUTES)('%s is chosen and named, and no default is written', (route) => {
  const { notes, settings, spec, text } = injected(BY_ROUTE[route]);
  expect(notes).toMatch(new RegExp(`^Deployment scaler: route ${route}: \\S`));
  const derived = /^(provider|state-configmap|kubeconfig|upstream(-\w+)?|cert-dir|state-dir)$/;
  expect(Object.keys(settings).filter((name) => !derived.test(name))).toEqual([]);
  expect(settings['state-configmap']).toMatch(/scaler-capacity-guard-state$/);
  expect(spec.initContainers.map(({ name }: any) => name)).toEqual(['own', 'capacity-guard']);
  expect(injected(text).text).toBe(text);
  expect(parsed(removed(text))).toEqual(BY_ROUTE[route]);
});

describe('Azure', () => {
  test.each([
    ['v1.29.5', 'https-proxy', 'https-proxy'],
    ['v1.30.2', 'https-proxy', 'https-proxy'],
    ['v1.30.3', 'environment', 'https-proxy'],
    ['v1.31.4', 'environment', 'https-proxy'],
    ['v1.31.5', 'endpoint', 'endpoint'],
    ['v1.32.3', 'environment', 'https-proxy'],
    ['1.32.4', 'endpoint', 'endpoint'],
    ['v1.33.1', 'environment', 'https-proxy'],
    ['v1.33.2-aks', 'endpoint', 'endpoint'],
    [`v1.34.0@sha256:${'0'.repeat(64)}`, 'environment', 'https-proxy'],
    ['v1.34.1', 'endpoint', 'endpoint'],
    ['v1.36.1', 'endpoint', 'endpoint'],
  ])('%s gets %s, and with workload identity %s', (tag, plain, federated) => {
    expect(guarded('azure', { tag }).notes).toContain(`route azure-${plain}:`);
    expect(guarded('azure', { tag, env: WORKLOAD_IDENTITY }).notes).toContain(`route azure-${federated}:`);
  });

  const withConfig = (config: object): Parts => ({
    tag: 'v1.32.0',
    flags: ['--cloud-config', '/azure/azure.json'],
    secrets: { azure: { 'azure.json': JSON.stringify(config) } },
  });

  test('a cloud config from a Secret is extended in a Secret', () => {
    const { made, autoscaler: container, text } = guarded('azure', withConfig({ aadClientSecret: 'hunter2' }));
    expect(JSON.parse(atob(made('Secret').data['azure.json']))).toEqual({
      aadClientSecret: 'hunter2',
      disableAzureStackCloud: true,
    });
    expect(container.command.slice(2)).toEqual(['--cloud-config', '/etc/capacity-guard/azure.json']);
    expect(text).not.toContain('hunter2');
  });

  test('the cloud config can name the identity and the cloud', () => {
    expect(guarded('azure', withConfig({ useWorkloadIdentityExtension: true })).env.HTTPS_PROXY).toBe(GUARD);
    const { settings, env } = guarded('azure', withConfig({ Cloud: 'AzureChinaCloud' }));
    expect([settings.upstream, env.HTTPS_PROXY]).toEqual(['https://management.chinacloudapi.cn', GUARD]);
  });

  test('the dynamic instance list keeps HTTPS from 1.35', () => {
    expect(guarded('azure', { env: { AZURE_ENABLE_DYNAMIC_INSTANCE_LIST: 'true' } }).env.HTTPS_PROXY).toBe(GUARD);
  });

  test('a corporate proxy moves behind the guard, and NO_PROXY no longer covers the cloud', () => {
    const own = { HTTPS_PROXY: fromSecret('proxy', 'url'), no_proxy: '169.254.169.254, .svc', SSL_CERT_DIR: '/own' };
    const { env, guardEnv } = guarded('azure', { tag: 'v1.29.0', env: own });
    const NO_PROXY = '169.254.169.254,.svc,$(KUBERNETES_SERVICE_HOST)';
    expect(env).toEqual({ ...own, HTTPS_PROXY: GUARD, NO_PROXY, SSL_CERT_DIR: '/guard-tls:/own' });
    expect(guardEnv).toMatchObject({ CAPACITY_GUARD_UPSTREAM_PROXY: own.HTTPS_PROXY, no_proxy: own.no_proxy });
    expect(guarded('azure', { tag: 'v1.29.0', env: { NO_PROXY: '.azure.com,.svc' } }).env.NO_PROXY).toBe(
      '.svc,$(KUBERNETES_SERVICE_HOST)',
    );
  });

  test.each([
    ["the autoscaler's variable", { HTTPS_PROXY: 'http://user:hunter2@proxy.test' }, {}, 'hunter2'],
    ['--upstream-proxy', {}, { 'upstream-proxy': 'http://user:hunter2$$@proxy.test' }, 'hunter2$$$$'],
  ])("a proxy's password from %s reaches no argument and no annotation", (_from, env, given, written) => {
    const { guard, guardEnv, metadata, objects } = guarded('azure', { tag: 'v1.29.0', env }, given);
    expect(guardEnv.CAPACITY_GUARD_UPSTREAM_PROXY).toBe(`http://user:${written}@proxy.test`);
    expect(JSON.stringify([guard.args, metadata, objects.slice(1)])).not.toContain('hunter2');
  });

  test('a VM type that cannot be seen is no obstacle without an ARM deployment', () => {
    expect(guarded('azure', { env: { ARM_VM_TYPE: fromSecret('unseen', 'type') } }).notes).not.toContain('ARM_VM_TYPE');
  });

  test('availability sets can be observed', () => {
    expect(guarded('azure', { env: { ARM_VM_TYPE: 'standard' } }, { mode: 'observe' }).notes).toContain('observe mode');
  });

  test("roots that are mounted in Go's own folder stay trusted", () => {
    const container = { volumeMounts: [{ name: 'own', mountPath: '/etc/ssl/certs/corporate.pem' }] };
    expect(guarded('azure', { tag: 'v1.29.0', container }).env.SSL_CERT_DIR).toBe('/guard-tls:/etc/ssl/certs');
  });

  test("an upgrade of the autoscaler changes the route, and leaves nothing of the old one's", () => {
    const upgraded = injected(BY_ROUTE['azure-environment']).text.replace('v1.32.0', 'v1.35.0');
    expect(injected(upgraded).objects).toEqual(injected(BY_ROUTE['azure-endpoint']).objects);
  });
});

describe('AWS', () => {
  const region = { AWS_REGION: 'eu-west-1' };

  test('a cloud config is kept, and its endpoint becomes the upstream', () => {
    const ec2 = '[Global]\nZone=a\n[ServiceOverride "1"]\nService=ec2\nRegion=eu-west-1\nURL=https://ec2.test\n';
    const own =
      ' [serviceoverride "x"]\r\n service = "autoscaling"\r\n region = eu-west-1 ; here\r\n url=https://vpce.test/\r\n';
    const parts = { env: region, flags: ['--cloud_config=/aws/conf'], configMaps: { aws: { conf: ec2 + own } } };
    const { made, settings } = guarded('aws', parts);
    const override = `[ServiceOverride "2"]\nService=autoscaling\nRegion=eu-west-1\nSigningRegion=eu-west-1\nURL=${GUARD}\n`;
    expect(made('ConfigMap').data['aws.conf']).toBe(`${ec2}\n${override}`);
    expect(settings.upstream).toBe('https://vpce.test');
  });

  test('the guard gets the keys by reference, and the files that hold credentials', () => {
    const credentials = { AWS_SECRET_ACCESS_KEY: fromSecret('keys', 'secret'), AWS_CONFIG_FILE: '$(FOLDER)/config' };
    const { guardEnv, guard } = guarded('aws', { env: { OTHER: 'x', FOLDER: '/own', ...region, ...credentials } });
    expect(Object.keys(guardEnv).slice(1)).toEqual(['FOLDER', 'AWS_REGION', ...Object.keys(credentials)]);
    expect(guardEnv).toMatchObject(credentials);
    expect(guard.volumeMounts).toContainEqual({ name: 'own', mountPath: '/own', readOnly: true });
  });

  test('a folder ~/.aws becomes that of the guard', () => {
    const container = { volumeMounts: [{ name: 'own', mountPath: '/root/.aws' }] };
    const { guardEnv, guard } = guarded('aws', { env: region, container });
    expect(guard.volumeMounts).toContainEqual({ name: 'own', mountPath: `${guardEnv.HOME}/.aws`, readOnly: true });
  });

  test('envFrom is read where it is in the input, and handed on where it is not', () => {
    const container = { envFrom: [{ secretRef: { name: 'keys' }, prefix: 'AWS_' }] };
    const seen = guarded('aws', { container, secrets: { keys: { REGION: 'eu-west-1' } } });
    expect(seen.guardEnv.AWS_REGION).toEqual(fromSecret('keys', 'REGION'));
    const unseen = guarded('aws', { container, env: region });
    expect(unseen.guard.envFrom).toEqual(container.envFrom);
    expect(unseen.notes).toContain('Secret keys is not in the input');
  });

  test.each([
    [{ HTTPS_PROXY: 'http://user:pass@proxy.test' }, 'http://user:pass@proxy.test'],
    [{ https_proxy: 'proxy.test:3128' }, 'proxy.test:3128'],
    [{ HTTPS_PROXY: 'http://proxy.test', NO_PROXY: '.amazonaws.com' }, undefined],
    [{ HTTP_PROXY: 'http://proxy.test' }, undefined],
  ])("with %j the guard's proxy is %s", (own, proxy) => {
    const { env, guardEnv } = guarded('aws', { env: { ...region, ...own } });
    expect([env, guardEnv.CAPACITY_GUARD_UPSTREAM_PROXY]).toEqual([{ ...region, ...own }, proxy]);
  });

  test('the guard gets NO_PROXY with the proxy, for its calls to STS', () => {
    const own = { HTTPS_PROXY: 'http://proxy.test', NO_PROXY: 'sts.eu-west-1.amazonaws.com' };
    expect(guarded('aws', { env: { ...region, ...own } }).guardEnv.NO_PROXY).toBe(own.NO_PROXY);
  });

  test('a change to the route restarts the pod', () => {
    const parts = (conf: string) => ({
      env: region,
      flags: ['--cloud-config=/aws/conf'],
      configMaps: { aws: { conf } },
    });
    expect(guarded('aws', parts('[Global]')).metadata).not.toEqual(guarded('aws', parts('')).metadata);
  });
});

describe('externalgrpc', () => {
  const withConfig = (grpc: string): Parts => ({
    flags: ['--cloud-config=/config/grpc'],
    configMaps: { config: { grpc } },
    secrets: { client: {} },
  });

  test('the guard takes over the address and the client certificate', () => {
    const { settings, guard, made } = guarded('externalgrpc', withConfig(GRPC_CONFIG));
    expect(settings).toMatchObject({
      upstream: 'https://cloud-provider.kube-system.svc:8086',
      'upstream-cert': '/client/tls.crt',
      'upstream-key': '/client/tls.key',
      'upstream-ca': '/client/ca.crt',
    });
    expect(guard.volumeMounts).toContainEqual({ name: 'client', mountPath: '/client', readOnly: true });
    expect(parsed(made('ConfigMap').data['grpc.yaml'])).toEqual([{ address: '127.0.0.1:8601', grpc_timeout: '30s' }]);
  });

  test("without a certificate it is plain text, and the user's timeout stays", () => {
    const { settings, made } = guarded('externalgrpc', withConfig('address: p:1\ncacert: /x\ngrpc_timeout: 2m'));
    expect([settings.upstream, settings['upstream-ca']]).toEqual(['http://p:1', undefined]);
    expect(made('ConfigMap').data['grpc.yaml']).toContain('grpc_timeout: 2m');
  });

  test("the guard mounts a provider's Unix socket", () => {
    const { settings, guard } = guarded('externalgrpc', withConfig('address: unix:///own/grpc.sock'));
    expect(settings.upstream).toBe('unix:///own/grpc.sock');
    expect(guard.volumeMounts).toContainEqual({ name: 'own', mountPath: '/own', readOnly: true });
  });

  test('a cloud config is found through subPath, items, a projected volume and --lookup', () => {
    const source = { configMap: { name: 'config', items: [{ key: 'grpc', path: 'in/here' }] } };
    const [deployment, ...others] = autoscaler('externalgrpc', {
      ...withConfig('address: p:1'),
      container: { volumeMounts: [{ name: 'all', mountPath: '/config/grpc', subPath: 'in/here' }] },
      pod: { volumes: [{ name: 'all', projected: { sources: [{ downwardAPI: {} }, source] } }] },
    });
    const { settings, objects } = injected([deployment], {}, {}, others);
    expect(settings.upstream).toBe('http://p:1');
    expect(objects.map(({ metadata }) => metadata.name)).not.toContain('config');
  });
});

test.each([
  [[], undefined, undefined],
  [['--cloud-config=/own/m'], undefined, '/own/m'],
  [['--kubeconfig=/own/w'], '/own/w', undefined],
  [['--kubeconfig=/own/w', '--clusterapi-cloud-config-authoritative'], '/own/w', 'in-cluster'],
  [['--kubeconfig=/own/w', '--clusterapi-cloud-config-authoritative=false'], '/own/w', undefined],
  [['--kubeconfig=/own/w', '--cloud-config=/own/m'], '/own/w', '/own/m'],
])('Cluster API with %j finds the Nodes by %s and the Machines by %s', (flags, nodes, machines) => {
  const { settings, made } = guarded('clusterapi', { flags: [...flags, '--namespace=status'] });
  expect([settings.kubeconfig, settings['upstream-kubeconfig']]).toEqual([nodes, machines]);
  expect(settings['state-configmap']).toBe(`${nodes ? 'status/' : ''}scaler-capacity-guard-state`);
  expect(made('Role') !== undefined).toBe(!nodes);
});
