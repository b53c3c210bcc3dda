/** The life of a release of the chart in AUTOSCALER_CHART, with real Helm and a real API server. */
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { NAMESPACE } from '../install/autoscalers.ts';
import { IMAGE, partsOf, runInject } from '../install/support.ts';
import { BIN, runProgram } from '../support/command.ts';
import { scratch } from '../support/stage.ts';
import { CHART, guardValues, output, releaseOf, valuesOf } from './fixtures/chart.ts';
import { kubectl, settingsOf, startRestricted } from './fixtures/manifests.ts';
import type { TestCluster } from './support/cluster.ts';

describe.skipIf(!CHART)('with the chart', () => {
  let cluster: TestCluster;
  beforeEach(async () => void (cluster ??= await startRestricted()));
  afterAll(() => cluster?.stop());

  /** A Helm with folders of its own. */
  function startHelm() {
    const home = scratch();
    const env = { HOME: home, HELM_DATA_HOME: home, HELM_CACHE_HOME: home, KUBECONFIG: cluster.kubeconfig };
    return {
      helm: (...args: string[]) => output('helm', args, env),
      attempt: (...args: string[]) => runProgram('helm', args, env),
    };
  }
  const get = async (...args: string[]) => (await kubectl(cluster, ['get', ...args])).stdout;
  const live = async () => partsOf(await get('deployments', '-o', 'json'));
  const guardsObjects = async () => {
    const names = await get('roles,rolebindings,configmaps,secrets,podmonitors', '--all-namespaces', '-o', 'name');
    return names.split('\n').filter((name) => name.includes('capacity-guard'));
  };
  /** The guard enforces, the user's own lists are whole, and injecting again would change nothing. */
  async function expectGuarded() {
    const { spec, guard, autoscaler } = await live();
    expect(settingsOf(guard).mode).toBe('enforce');
    expect(spec.initContainers.map(({ name }: any) => name)).toEqual(['own', 'capacity-guard']);
    expect(autoscaler.volumeMounts).toContainEqual({ name: 'own', mountPath: '/own' });
    const { code, stderr } = runInject(await get('deployments,configmaps,secrets,roles', '-o', 'yaml'), '--check');
    expect(code, stderr).toBe(0);
    return autoscaler.image;
  }

  test('values: install, reuse the values, upgrade the autoscaler to another route, roll back and remove', async () => {
    const { helm } = startHelm();
    const own = valuesOf('azure-environment');
    await helm('install', ...releaseOf(own));
    const original = (await live()).spec;
    const piped = runInject(await get('deployments', '-o', 'yaml'), `--image=${IMAGE}`);
    expect(piped).toMatchObject({ code: 1, stderr: expect.stringMatching(/Helm manages it.*--helm-values/s) });

    await helm('upgrade', ...releaseOf(own, await guardValues(own, '--pod-monitor')));
    await expectGuarded();
    await helm('upgrade', ...releaseOf(), '--reuse-values', '--set=image.tag=v1.32.1');
    expect(await expectGuarded()).toMatch(/v1\.32\.1$/);

    const newer = valuesOf('azure-environment', { image: { tag: 'v1.35.0' } });
    await helm('upgrade', ...releaseOf(newer, await guardValues(newer)));
    expect(await expectGuarded()).toMatch(/v1\.35\.0$/);
    expect((await live()).env).not.toHaveProperty('ARM_CLOUD');
    await helm('rollback', 'ca', `--namespace=${NAMESPACE}`);
    expect(await expectGuarded()).toMatch(/v1\.32\.1$/);

    expect(await guardsObjects()).toHaveLength(6);
    await helm('upgrade', ...releaseOf(own));
    expect([(await live()).spec, await guardsObjects()]).toEqual([original, []]);
    await helm('uninstall', 'ca', `--namespace=${NAMESPACE}`);
  });

  test('post-renderer: an upgrade without --mode still enforces, and a refusal says why and changes nothing', async () => {
    const { helm, attempt } = startHelm();
    const isHelm3 = (await helm('version', '--short')).startsWith('v3');
    if (!isHelm3) await helm('plugin', 'install', 'config/helm-plugin');
    const program = isHelm3
      ? [`--post-renderer=${BIN}`, '--post-renderer-args=inject']
      : ['--post-renderer=capacity-guard'];
    const release = [...releaseOf(valuesOf('aws')), ...program, `--post-renderer-args=--image=${IMAGE}`];
    await helm('install', ...release, '--post-renderer-args=--mode=enforce');
    await expectGuarded();
    await helm('upgrade', ...release);
    await expectGuarded();

    const guarded = (await live()).spec;
    const refused = await attempt('upgrade', ...release, '--set=awsRegion=');
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/AWS_REGION is not set.*awsRegion/s) });
    expect((await live()).spec).toEqual(guarded);
    await helm('uninstall', 'ca', `--namespace=${NAMESPACE}`);
    expect(await guardsObjects()).toEqual([]);
  });
});
