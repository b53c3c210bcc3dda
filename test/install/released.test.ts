/** The values files in config/helm say what `inject` says. The Kustomize test compares the components with them. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { ROUTES as DESCRIBED } from '../../src/install/routes/route.ts';
import { settingsOf } from '../tools/fixtures/manifests.ts';
import { BY_ROUTE, ROUTES } from './autoscalers.ts';
import { injected, textOf } from './support.ts';

test('every route has a values file and an autoscaler to try it on', () => {
  const routes = Object.keys(DESCRIBED).toSorted();
  expect(
    readdirSync('config/helm')
      .map((file) => file.replace('.yaml', ''))
      .toSorted(),
  ).toEqual(routes);
  expect(ROUTES.toSorted()).toEqual(routes);
});

test.each(ROUTES)('%s', (route) => {
  const text = readFileSync(`config/helm/${route}.yaml`, 'utf8').replaceAll(/{{[^}]*awsRegion[^}]*}}/g, 'us-east-1');
  const values = parse(text);
  const [released] = values.initContainers;
  const ofKind = (kind: string) => values.extraObjects.find((each: any) => each.kind === kind);

  // The files have their own paths and state name, and leave two verdicts at the guard's defaults.
  const own = textOf(BY_ROUTE[route]).replaceAll(/\/(client|workload)\b/g, '/guard-$1');
  const state = `${route === 'cluster-api-workload' ? 'kube-system/' : ''}capacity-guard-state`;
  const made = injected(own, { 'state-configmap': state });

  expect(settingsOf(released)).toEqual(settingsOf(made.guard));
  const { image: _image, args: _args, env: _env, volumeMounts, ...container } = made.guard;
  expect(released).toMatchObject(container);
  const paths = (mounts: any[]) => new Set(mounts.map(({ mountPath, readOnly }) => ({ mountPath, readOnly })));
  expect(paths(released.volumeMounts)).toEqual(paths(volumeMounts));
  expect(values.extraVolumes).toEqual(
    expect.arrayContaining(made.spec.volumes.filter(({ name, emptyDir }: any) => emptyDir && name !== 'own')),
  );

  const { ARM_USE_WORKLOAD_IDENTITY_EXTENSION: _identity, AWS_REGION: _region, ...variables } = made.env;
  const { 'capacity-guard/injected': _receipt, ...annotations } = made.metadata.annotations;
  expect([values.extraEnv ?? {}, values.podAnnotations ?? {}]).toEqual([variables, annotations]);
  expect(values.extraVolumeMounts ?? []).toEqual(
    made.autoscaler.volumeMounts.filter(({ name }: any) => name.startsWith('guard-')),
  );
  const flag = made.autoscaler.command.find((word: string) => word.startsWith('--cloud-config='));
  expect(values.extraArgs?.['cloud-config']).toBe(flag?.split('=')[1]);

  const filesOf = (map: any) =>
    Object.entries<string>(map?.data ?? {}).map(([name, content]) => [
      name,
      name.endsWith('.conf') ? content : parse(content),
    ]);
  expect(filesOf(ofKind('ConfigMap'))).toEqual(filesOf(made.made('ConfigMap')));
  expect(ofKind('Role')?.rules).toEqual(made.made('Role')?.rules);
  if (route === 'cluster-api-workload') return;
  for (const [name, content] of filesOf(made.made('ConfigMap'))) {
    const component = readFileSync(`config/kustomize/${route}/${name}`, 'utf8');
    expect(filesOf({ data: { [name]: component } })).toEqual([[name, content]]);
  }
});

test("the Helm plugin has the package's version", () => {
  expect(parse(readFileSync('config/helm-plugin/plugin.yaml', 'utf8')).version).toBe(manifest.version);
});
