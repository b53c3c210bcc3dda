/** The filter, the values file and the component give the same objects, through real Helm and kubectl. */
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import type { RouteName } from '../../src/install/routes/route.ts';
import { BEHIND_A_PROXY, BY_ROUTE, ROUTES } from '../install/autoscalers.ts';
import { parsed, partsOf, runInject, textOf } from '../install/support.ts';
import { runProgram } from '../support/command.ts';
import { scratch } from '../support/stage.ts';
import { CHART, guardValues, injectOutput, output, rendered, saved, valuesOf } from './fixtures/chart.ts';

const OPTIONS = ['--pod-monitor', '--alerts', '--settle=3m'];

/** An overlay with a component that `inject` wrote for `manifests`. Its base is `built`. */
function overlayOf(manifests: string, built = manifests) {
  const folder = scratch();
  injectOutput(manifests, `--kustomize=${folder}/guard`, ...OPTIONS);
  writeFileSync(join(folder, 'base.yaml'), built);
  writeFileSync(join(folder, 'kustomization.yaml'), stringify({ resources: ['base.yaml'], components: ['guard'] }));
  return folder;
}

const sortedBy = (items: any[], keyOf: (item: any) => string) =>
  items.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
/** Kustomize drops the chart's empty annotations. */
const objectsIn = (text: string) =>
  sortedBy(parsed(text), ({ kind, metadata }) => `${kind} ${metadata.name}`).map((object) => ({
    ...object,
    metadata: { annotations: {}, ...object.metadata },
  }));

/** The chart decides where a new flag, variable or volume goes among the others, which changes nothing. */
function inAnyOrder(text: string) {
  const objects = objectsIn(text);
  const { spec } = objects.find(({ kind }) => kind === 'Deployment').spec.template;
  const [container] = spec.containers;
  for (const [owner, key] of [
    [spec, 'volumes'],
    [container, 'env'],
    [container, 'command'],
  ]) {
    owner[key] = sortedBy(owner[key], (item) => item.name ?? item);
  }
  return objects;
}

test.for([...Object.entries(BY_ROUTE), ['a proxy', BEHIND_A_PROXY] as const])(
  '%s, written by hand: the component gives what the filter does',
  async ([, objects]) => {
    const built = await output('kubectl', ['kustomize', overlayOf(textOf(objects))]);
    expect(objectsIn(built)).toEqual(objectsIn(injectOutput(textOf(objects), ...OPTIONS)));
    expect(runInject(built, '--check')).toMatchObject({ code: 0 });
  },
);

test.for([
  ['a list that it would overwrite', '  command:', '  env: [{ name: A, value: b }]\n          command:'],
  ['another container in its place', 'name: main', 'name: other'],
])('a component fails the build once the manifests have %s', async ([, old, replacement]) => {
  const manifests = textOf(BY_ROUTE['azure-endpoint']);
  const { code, stderr } = await runProgram('kubectl', [
    'kustomize',
    overlayOf(manifests, manifests.replace(old!, replacement!)),
  ]);
  expect([code, stderr]).toEqual([1, expect.stringContaining('test')]);
});

describe.skipIf(!CHART)('with the chart', () => {
  const awsConfig = {
    extraVolumes: [{ name: 'aws', configMap: { name: 'aws', defaultMode: 0o440 } }],
    extraVolumeMounts: [{ name: 'aws', mountPath: '/aws' }],
    extraObjects: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'aws' }, data: { conf: '[Global]\n' } }],
  };
  const management = {
    clusterAPIMode: 'incluster-kubeconfig',
    extraVolumeSecrets: { management: { mountPath: '/etc/kubernetes' } },
  };
  const CASES: [string, RouteName, object][] = [
    ...ROUTES.map((route): [string, RouteName, object] => [route, route, {}]),
    ['cloudConfigPath', 'aws', { ...awsConfig, cloudConfigPath: '/aws/conf' }],
    ['customArgs', 'aws', { ...awsConfig, customArgs: ['--cloud-config', '/aws/conf', '--v=2'] }],
    ['a management kubeconfig', 'cluster-api', management],
    ['a proxy', 'azure-https-proxy', { extraEnv: { HTTPS_PROXY: 'http://a:b@proxy.test', NO_PROXY: '.svc' } }],
  ];

  test.for(CASES)('%s: the three forms agree, and pass --check', async ([, route, more]) => {
    const own = valuesOf(route, more);
    const plain = await rendered(own);
    const filtered = injectOutput(plain, ...OPTIONS);
    const withValues = await rendered(own, await guardValues(own, ...OPTIONS));
    expect(inAnyOrder(withValues)).toEqual(inAnyOrder(filtered));
    expect(objectsIn(await output('kubectl', ['kustomize', overlayOf(plain)]))).toEqual(objectsIn(filtered));
    const { code, stderr } = runInject(withValues, '--check', `--helm-values=${own}`);
    expect(code, stderr).toBe(0);
  });

  test('a label in both additionalLabels and podLabels is accepted', async () => {
    const own = valuesOf('aws', { additionalLabels: { team: 'a' }, podLabels: { team: 'a' } });
    expect(partsOf(injectOutput(await rendered(own))).metadata.labels.team).toBe('a');
  });

  test("--check finds a change to the user's lists that the guard's values hide", async () => {
    const guard = await guardValues(valuesOf('aws'));
    const changed = valuesOf('aws', { extraVolumes: [{ name: 'own', emptyDir: { sizeLimit: '1Gi' } }] });
    const { code, stderr } = runInject(await rendered(changed, guard), '--check', `--helm-values=${changed}`);
    expect([code, stderr]).toEqual([1, expect.stringContaining('extraVolumes[own]')]);
  });

  test('objects from a values file that inject was not given are not dropped in silence', async () => {
    const [own, more] = [valuesOf('aws'), saved(stringify({ extraObjects: awsConfig.extraObjects }))];
    const plain = await rendered(own, more);
    expect(runInject(plain, '--image=a', `--helm-values=${own}`).stderr).toContain('at extraObjects');
    expect(injectOutput(plain, `--helm-values=${own}`, `--helm-values=${more}`)).toContain('[Global]');
  });

  test("as another chart's dependency, it gets its values under its alias", async () => {
    const parent = scratch();
    mkdirSync(join(parent, 'charts'));
    cpSync(CHART, join(parent, 'charts', CHART.endsWith('.tgz') ? 'chart.tgz' : 'chart'), { recursive: true });
    const dependencies = [{ name: 'cluster-autoscaler', version: '*', alias: 'scaler' }];
    writeFileSync(
      join(parent, 'Chart.yaml'),
      stringify({ apiVersion: 'v2', name: 'p', version: '1.0.0', dependencies }),
    );
    const own = saved(stringify({ scaler: { awsRegion: 'eu-west-1', autoDiscovery: { clusterName: 'prod' } } }));
    const render = (...more: string[]) => output('helm', ['template', 'ca', parent, `--values=${own}`, ...more]);
    const plain = await render();
    const guard = saved(injectOutput(plain, `--helm-values=${own}`));
    expect(inAnyOrder(await render(`--values=${guard}`))).toEqual(inAnyOrder(injectOutput(plain)));
  });
});
