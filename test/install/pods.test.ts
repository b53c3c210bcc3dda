/** Pods as people really set them up. The guard must be able to start in each, and change nothing else about it. */
import { describe, expect, test } from 'vitest';
import { autoscaler, BY_ROUTE, fromSecret, GRPC_CONFIG, NAMESPACE, type Parts, ROUTES } from './autoscalers.ts';
import { guarded, injected, parsed, textOf } from './support.ts';

const REGION = { AWS_REGION: 'eu-west-1' };
const named = (items: any[], name: string) => items.find((each) => each.name === name);

describe("the guard's user can read its files", () => {
  const withCertificate = (volume: object, pod: object = {}): Parts => ({
    flags: ['--cloud-config=/config/grpc'],
    configMaps: { config: { grpc: GRPC_CONFIG } },
    secrets: { client: {} },
    container: { volumeMounts: ['config', 'client'].map((name) => ({ name, mountPath: `/${name}` })) },
    pod: {
      volumes: [
        { name: 'config', configMap: { name: 'config' } },
        { name: 'client', ...volume },
      ],
      ...pod,
    },
  });
  const volumeAt = ({ guard, spec }: ReturnType<typeof injected>, path: string) =>
    named(spec.volumes, guard.volumeMounts.find(({ mountPath }: any) => mountPath === path).name);

  test.each(['0400', '256', '0o440'])('a Secret of mode %s is mounted again, for the guard alone', (mode) => {
    const input = autoscaler('externalgrpc', withCertificate({ secret: { secretName: 'client', defaultMode: 1 } }));
    const made = injected(textOf(input).replace('defaultMode: 1', `defaultMode: ${mode}`));
    expect(volumeAt(made, '/client')).toEqual({ name: 'guard-copy-client', secret: { secretName: 'client' } });
    expect(named(made.autoscaler.volumeMounts, 'guard-copy-client')).toBeUndefined();
  });

  test("so is a projected volume in which one file's mode is private", () => {
    const sources = (mode?: number) => [
      { secret: { name: 'client', items: ['tls.crt', 'tls.key', 'ca.crt'].map((key) => ({ key, path: key, mode })) } },
      { serviceAccountToken: { path: 'token', expirationSeconds: 600 } },
    ];
    const made = guarded('externalgrpc', withCertificate({ projected: { sources: sources(0o600) } }));
    expect(volumeAt(made, '/client').projected).toEqual({ sources: sources() });
  });

  test.each([
    ['a readable mode', 0o444, {}],
    ['an fsGroup', 0o400, { securityContext: { fsGroup: 1000 } }],
  ])('with %s the volume is shared', (_title, defaultMode, pod) => {
    const made = guarded('externalgrpc', withCertificate({ secret: { secretName: 'client', defaultMode } }, pod));
    expect([volumeAt(made, '/client').name, made.guard.securityContext.runAsUser]).toEqual(['client', 65532]);
  });

  test.each([
    [{}, { runAsUser: 65532, runAsNonRoot: true }],
    [
      { runAsUser: 1000, runAsGroup: 3000 },
      { runAsUser: 1000, runAsGroup: 3000, runAsNonRoot: true },
    ],
    [{ runAsUser: 0 }, { runAsUser: 0, runAsNonRoot: false }],
  ])("for a key on the host it runs as the autoscaler's user, with %j", (securityContext, user) => {
    const made = guarded('externalgrpc', withCertificate({ hostPath: { path: '/etc/pki' } }, { securityContext }));
    expect(made.guard.securityContext).toMatchObject(user);
  });

  test('it gets the volumes that a kubeconfig names, or all if that cannot be seen', () => {
    const value = JSON.stringify({ users: [{ user: { tokenFile: '../token/token' } }] });
    const input = autoscaler('clusterapi', {
      flags: ['--kubeconfig=workload/value'],
      secrets: { workload: { value }, token: {} },
    });
    const paths = (objects: object[]) => injected(objects).guard.volumeMounts.map(({ mountPath }: any) => mountPath);
    expect(paths(input)).toEqual(['/workload', '/token', '/tmp']);
    expect(paths(input.slice(0, 1))).toEqual(['/workload', '/own', '/token', '/tmp']);
  });
});

test.each(ROUTES)("%s: no volume of the guard's keeps the autoscaler's node from scaling down", (route) => {
  const folders = injected(BY_ROUTE[route]).spec.volumes.filter(
    ({ name, emptyDir }: any) => emptyDir && name !== 'own',
  );
  expect(new Set(folders.map(({ emptyDir }: any) => emptyDir.medium))).toEqual(new Set(['Memory']));
});

describe('resources', () => {
  const withResources = (resources: object) => ({ container: { resources }, pod: { initContainers: [] } });

  test.each([
    [{ limits: { cpu: '100m', memory: '1Gi' }, requests: { cpu: 0.1, memory: '1024Mi' } }],
    [{ limits: { cpu: 1, memory: '300Mi' } }],
  ])('a Guaranteed pod stays so, with %j', (resources) => {
    const { requests, limits } = guarded('clusterapi', withResources(resources)).guard.resources;
    expect([requests, Object.keys(limits)]).toEqual([limits, ['cpu', 'memory']]);
  });

  test('the guard has a CPU limit only if the others have', () => {
    const limited = guarded('clusterapi', withResources({ limits: { cpu: 1 }, requests: { cpu: '100m' } }));
    expect(limited.guard.resources.limits.cpu).toBeDefined();
    delete limited.autoscaler.resources;
    expect(injected(limited.objects).guard.resources.limits.cpu).toBeUndefined();
  });
});

test.each([{}, { upstream: 'https://provider.test:8086' }])(
  'gRPC keeps its certificate and timeout when the Deployment alone is injected again, after %j',
  (settings: any) => {
    const grpc = `${GRPC_CONFIG}grpc_timeout: 2m\n`;
    const parts = { flags: ['--cloud-config=/config/grpc'], configMaps: { config: { grpc } }, secrets: { client: {} } };
    const first = guarded('externalgrpc', parts, settings);
    const second = injected(first.objects.slice(0, 1));
    expect(second.settings['upstream-cert']).toBe('/client/tls.crt');
    expect([second.objects[0], second.made('ConfigMap')]).toEqual([first.objects[0], first.made('ConfigMap')]);
  },
);

test.each<[string, Parts]>([
  ['is not set', {}],
  ['may be in an envFrom', { container: { envFrom: [{ configMapRef: { name: 'unseen' } }] } }],
  ['is in a Secret that is not in the input', { env: { AWS_REGION: fromSecret('unseen', 'region') } }],
])('--aws-region gives both containers and the override a region that %s', (_title, parts) => {
  const { env, guardEnv, made } = guarded('aws', parts, {}, { awsRegion: 'eu-west-1' });
  expect([env, guardEnv]).toMatchObject([REGION, REGION]);
  expect(made('ConfigMap').data['aws.conf']).toContain('\nRegion=eu-west-1\n');
});

test('--aws-region may not contradict the autoscaler', () => {
  expect(() => injected(BY_ROUTE.aws, {}, { awsRegion: 'eu-west-1' })).toThrow('differs');
});

test('a placeholder for the proxy is handed on as it is', () => {
  const { guardEnv } = guarded('aws', { env: { ...REGION, HTTPS_PROXY: '${PROXY}' } });
  expect(guardEnv.CAPACITY_GUARD_UPSTREAM_PROXY).toBe('${PROXY}');
});

test('--lookup stands in for an encrypted cloud config', () => {
  const withConfig = (conf: string) =>
    autoscaler('aws', { env: REGION, flags: ['--cloud-config=/aws/conf'], configMaps: { aws: { conf } } });
  const { made } = injected(
    withConfig('ENC[AES256_GCM,data:a,iv:b,type:str]'),
    {},
    {},
    withConfig('[Global]').slice(1),
  );
  expect(made('ConfigMap').data['aws.conf']).toMatch(/^\[Global]\n\n\[ServiceOverride/);
});

test('with hostNetwork, Azure goes over TLS, and gRPC passes if it has no certificate to lend', () => {
  const pod = { hostNetwork: true };
  expect(guarded('azure', { pod, tag: 'latest' }).notes).toContain('route azure-https-proxy: with hostNetwork');
  const plain = { flags: ['--cloud-config=/config/grpc'], configMaps: { config: { grpc: 'address: p:1' } } };
  expect(guarded('externalgrpc', { ...plain, pod }).settings.upstream).toBe('http://p:1');
});

test("--namespace can come from the pod's own", () => {
  const OWN = { fieldRef: { fieldPath: 'metadata.namespace' } };
  const parts = { flags: ['--kubeconfig=/own/value', '--namespace=$(OWN)'], env: { OWN } };
  expect(guarded('clusterapi', parts).settings['state-configmap']).toBe(`${NAMESPACE}/scaler-capacity-guard-state`);

  const [deployment] = parsed(textOf(autoscaler('clusterapi', parts)));
  const { settings, guardEnv } = injected([{ ...deployment, metadata: { name: 'scaler' } }]);
  expect([settings['state-configmap'], guardEnv.OWN]).toEqual(['$(OWN)/scaler-capacity-guard-state', OWN]);
});

test('an optional key that is absent sets no variable', () => {
  const ARM_CLOUD = { secretKeyRef: { name: 'azure', key: 'cloud', optional: true } };
  const { settings } = guarded('azure', { env: { ARM_CLOUD }, secrets: { azure: { other: 'x' } } });
  expect(settings.upstream).toBeUndefined();
});
