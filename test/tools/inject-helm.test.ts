/** Real Helm on the chart in AUTOSCALER_CHART, against a real API server without the Prometheus Operator. */
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { NAMESPACE, ROUTES } from '../install/autoscalers.ts';
import { IMAGE, parsed, partsOf } from '../install/support.ts';
import { runProgram } from '../support/command.ts';
import { scratch } from '../support/stage.ts';
import { CHART, releaseOf, rendered } from './fixtures/chart.ts';
import { expectWired, ofKind } from './fixtures/manifests.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

const POST_RENDERER = ['--post-renderer=capacity-guard', `--post-renderer-args=--image=${IMAGE}`];

describe.skipIf(!CHART)('with the chart', () => {
  let cluster: TestCluster;
  beforeAll(async () => {
    cluster = await startCluster();
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await cluster.api('POST', '/api/v1/namespaces', { metadata: { name: NAMESPACE, labels } });
  });
  afterAll(() => cluster?.stop());

  /** A Helm with folders of its own, and the plugin. */
  async function startHelm() {
    const home = scratch();
    const env = { HOME: home, HELM_DATA_HOME: home, HELM_CACHE_HOME: home, KUBECONFIG: cluster.kubeconfig };
    const attempt = (...args: string[]) => runProgram('helm', args, env);
    const helm = async (...args: string[]) => {
      const { code, stderr } = await attempt(...args);
      expect(code, stderr).toBe(0);
    };
    await helm('plugin', 'install', 'config/helm-plugin');
    return { helm, attempt, uninstall: () => helm('uninstall', 'ca', `--namespace=${NAMESPACE}`) };
  }
  const list = async (api: string, kind: string) =>
    (await cluster.api('GET', `${api}/namespaces/${NAMESPACE}/${kind}`)).items;
  const live = async () => partsOf(JSON.stringify((await list('/apis/apps/v1', 'deployments'))[0]));
  const namesIn = (items: any[]) => items.map((item) => item.name ?? item.metadata.name);
  const roles = async () => namesIn(await list('/apis/rbac.authorization.k8s.io/v1', 'roles'));

  test.for(ROUTES)("%s: install and upgrade with the post-renderer keep the user's own", async (route) => {
    const { helm, uninstall } = await startHelm();
    const expectGuarded = async (mode?: string) => {
      const { spec, autoscaler, settings } = await live();
      expect(namesIn(spec.initContainers)).toEqual(['own', 'capacity-guard']);
      expect(namesIn(spec.volumes)).toEqual(expect.arrayContaining(['own', 'guard-tmp']));
      expect(namesIn(autoscaler.volumeMounts)).toContain('own');
      expect(settings.mode).toBe(mode);
    };
    await helm('install', ...releaseOf(route), ...POST_RENDERER, '--post-renderer-args=--mode=enforce');
    await expectGuarded('enforce');
    await helm('upgrade', ...releaseOf(route), ...POST_RENDERER);
    await expectGuarded(undefined);
    await uninstall();
    expect(await roles()).toEqual([]);
  });

  test('an upgrade adds the guard, a refusal says why and changes nothing, and a plain upgrade removes it', async () => {
    const { helm, attempt, uninstall } = await startHelm();
    const release = releaseOf('aws');
    await helm('install', ...release);
    const original = (await live()).spec;
    await helm('upgrade', ...release, ...POST_RENDERER);
    const guarded = (await live()).spec;
    expect(await roles()).toContain('ca-aws-cluster-autoscaler-capacity-guard');

    const refused = await attempt('upgrade', ...release, ...POST_RENDERER, '--set=awsRegion=');
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/AWS_REGION is not set.*awsRegion/) });
    expect((await live()).spec).toEqual(guarded);

    await helm('upgrade', ...release);
    expect([(await live()).spec, await roles()]).toEqual([original, ['ca-aws-cluster-autoscaler']]);
    await uninstall();
  });

  test('the values files install without the Prometheus Operator, and add their PodMonitor once it is there', async () => {
    const { helm, uninstall } = await startHelm();
    for (const route of ROUTES) {
      const own = '--set=autoDiscovery.clusterName=prod,awsRegion=eu-west-1,clusterAPIKubeconfigSecret=prod';
      await helm('install', 'ca', CHART, `--namespace=${NAMESPACE}`, own, `--values=config/helm/${route}.yaml`);
      expect((await live()).guard).toBeDefined();
      await uninstall();
    }
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await cluster.api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'podmonitors.monitoring.coreos.com' },
      spec: {
        group: 'monitoring.coreos.com',
        scope: 'Namespaced',
        names: { kind: 'PodMonitor', plural: 'podmonitors' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    const monitors = () => list('/apis/monitoring.coreos.com/v1', 'podmonitors').then(namesIn, () => undefined);
    await expect.poll(monitors, { timeout: 60_000 }).toEqual([]);
    await helm('install', ...releaseOf('aws'), '--values=config/helm/aws.yaml');
    expect(await monitors()).toEqual(['ca-capacity-guard']);
    await uninstall();
  });

  async function kustomize(manifests: string, components: string[]) {
    const folder = scratch();
    cpSync('config/kustomize', join(folder, 'guard'), { recursive: true });
    writeFileSync(join(folder, 'chart.yaml'), manifests);
    const kustomization = { namespace: NAMESPACE, resources: ['chart.yaml'], components };
    writeFileSync(join(folder, 'kustomization.yaml'), stringify(kustomization));
    const { code, stdout, stderr } = await runProgram('kubectl', ['kustomize', folder]);
    expect(code, stderr).toBe(0);
    return parsed(stdout);
  }

  test.for(ROUTES.filter((route) => readdirSync('config/kustomize').includes(route)))(
    "%s: the Kustomize component fits the chart's names, beside another Deployment",
    async (route) => {
      const chart = await rendered(route);
      const other = readFileSync('test/tools/fixtures/autoscaler.yaml', 'utf8').replaceAll(
        'cluster-autoscaler',
        'cluster-autoscaler-z',
      );
      const objects = await kustomize(`${chart}---\n${other}`, [`guard/${route}`, 'guard/pod-monitor']);
      expectWired(route, objects);
      const [before, after] = [ofKind(parsed(chart), 'Deployment'), ofKind(objects, 'Deployment')];
      const { containers, serviceAccountName } = after.spec.template.spec;
      expect(Object.keys(after).toSorted()).toEqual(Object.keys(before).toSorted());
      expect(namesIn([after, ...containers])).toEqual(namesIn([before, ...before.spec.template.spec.containers]));
      const binding = objects.find(
        ({ kind, metadata }) => kind === 'RoleBinding' && metadata.name === 'capacity-guard',
      );
      expect(binding.subjects[0].name).toBe(serviceAccountName);
      expect(binding.subjects[0].namespace ?? NAMESPACE).toBe(NAMESPACE);
      expect(JSON.stringify(objects.findLast(({ kind }) => kind === 'Deployment'))).not.toContain('guard');
    },
  );

  test("Kustomize reads a values file's output, with its empty document", async () => {
    const { stdout } = await runProgram('helm', ['template', ...releaseOf('aws'), '--values=config/helm/aws.yaml']);
    expectWired('aws', await kustomize(stdout, []));
  });
});
