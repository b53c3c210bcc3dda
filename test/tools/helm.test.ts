/** The values in config/helm: by themselves, and on the upstream chart in AUTOSCALER_CHART before a real API server. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { runProgram } from '../support/command.ts';
import {
  admit,
  expectStateAccess,
  expectWired,
  guardOf,
  NAMESPACE,
  objectsOf,
  ofKind,
  settingsOf,
  startRestricted,
} from './fixtures/manifests.ts';

const ROUTES = readdirSync('config/helm').map((file) => file.replace('.yaml', ''));
const valuesOf = (route: string) => parse(readFileSync(`config/helm/${route}.yaml`, 'utf8'));

/** What a user's own values would hold. */
const OWN: Record<string, string> = {
  aws: 'awsRegion=eu-west-1',
  'azure-https-proxy': 'azureUseWorkloadIdentityExtension=true',
  'cluster-api-workload': 'clusterAPIKubeconfigSecret=prod-kubeconfig',
};

test.each(ROUTES)('%s: the guard takes its args, and enforces', (route) => {
  const settings = settingsOf(guardOf(valuesOf(route)));
  expect(settings).toMatchObject({ provider: /^(azure|aws|grpc|cluster-api)/.exec(route)![0], mode: 'enforce' });
});

test.each(ROUTES)('%s: the sidecar is the same as in the Kustomize patch', (route) => {
  const patch = parse(readFileSync('config/kustomize/sidecar/patch.yaml', 'utf8'));
  const { args: _args, env: _env, volumeMounts: _mounts, ...shared } = guardOf(patch.spec.template.spec);
  expect(guardOf(valuesOf(route))).toMatchObject(shared);
  expect(shared).toMatchObject({ image: `capacity-guard:${manifest.version}`, restartPolicy: 'Always' });
  expect(shared.securityContext.readOnlyRootFilesystem).toBe(true);
  // 5,000 Nodes take under 200 MiB, and `kubectl exec` starts a second process.
  expect(Number(/^(\d+)Mi$/.exec(shared.resources.limits.memory)![1])).toBeGreaterThanOrEqual(300);
});

test('every file renders on the chart, and its Pod meets the restricted level', async ({ skip }) => {
  const chart = process.env.AUTOSCALER_CHART;
  if (!chart) return skip('set AUTOSCALER_CHART to the folder or archive of the cluster-autoscaler chart');
  const cluster = await startRestricted();
  onTestFinished(() => cluster.stop());
  const helm = (...args: string[]) =>
    runProgram('helm', ['template', 'ca', chart, '-n', NAMESPACE, '--set=autoDiscovery.clusterName=prod', ...args]);
  const render = async (route: string) => {
    const own = OWN[route] ? [`--set=${OWN[route]}`] : [];
    const { code, stdout, stderr } = await helm(`--values=config/helm/${route}.yaml`, ...own);
    expect(code, stderr).toBe(0);
    return objectsOf(stdout);
  };

  for (const route of ROUTES) {
    const objects = await render(route);
    const { files } = expectWired(route, objects);
    if (route === 'aws') expect(files[0]).toContain('\nRegion=eu-west-1\nSigningRegion=eu-west-1\n');
    expect(await admit(cluster, objects), route).toMatchObject({ code: 0, stderr: '' });
  }
  expect((await helm('--values=config/helm/aws.yaml')).stderr).toContain('capacity-guard needs awsRegion');

  const [stock, guarded] = [objectsOf((await helm()).stdout), await render('aws')];
  expect((await admit(cluster, stock)).stderr).toMatch(/pods "autoscaler" is forbidden: violates PodSecurity/);
  // A selector cannot change, so an upgrade in place needs the same one.
  expect(ofKind(guarded, 'Deployment').spec.selector).toEqual(ofKind(stock, 'Deployment').spec.selector);
  await expectStateAccess(cluster, guarded);
});
