/** The built command, with no option but those that connect it to its cloud and its cluster. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { awsRig, providerId } from '../../src/simulator/aws/index.ts';
import type { Rig } from '../../src/simulator/rig.ts';
import { runAlone } from '../admin/support.ts';
import { fakeApi, PATIENT } from '../kubernetes/fake-api.ts';
import { podOn } from '../reporting/support.ts';
import { serve } from '../support/command.ts';
import { GROUP, scratch, startCloud } from '../support/stage.ts';
import { addOne, type CloudName, CLOUDS, outcomeOf, tally } from './support.ts';

const BLANK = { reading: 0, listed: 0, probes: 'gone' } as const;

/** A cloud with ten instances, on a host with a home folder of its own. */
async function site(name: CloudName, { rig = CLOUDS[name][1] as Rig, home = scratch() } = {}) {
  const { cloud, pool, direct } = await startCloud(rig, { instances: 10 });
  const guard = async (settings: Record<string, string> = {}) => {
    // A blank value counts as not set.
    const given = { provider: CLOUDS[name][0], ...cloud.settings, cacheTtl: '', ...settings };
    const running = await serve(given, { XDG_STATE_HOME: home });
    const stop = () => (running.child.kill('SIGTERM'), running.exited);
    return { ...running, stop, scaler: rig.scaler(running.url) };
  };
  return { pool, direct, home, guard };
}

/** A cluster with a Ready Node for each of the first instances of an AWS group. */
async function clusterOf(instances: number) {
  const api = await fakeApi();
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  const register = (id: number) =>
    api.put({ metadata: { name: `n${id}` }, spec: { providerID: providerId(id) }, status });
  for (let id = 0; id < instances; id += 1) register(id);
  return { api, register, kubeconfig: api.kubeconfig };
}

const savedUnder = (home: string) =>
  readdirSync(home, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('state.json'));

test('while reads fail, a write of 11 cannot undo an outside raise to 20', async () => {
  const { pool, guard, direct } = await site('AWS');
  const { kubeconfig, register } = await clusterOf(10);
  const { scaler } = await guard({ kubeconfig });
  await scaler.read(GROUP);
  pool.resize(20);
  for (const { id } of pool.live()) register(id);
  pool.lies = { throttled: true };
  expect(await outcomeOf(scaler.write(GROUP, 11, 10))).toBe('unverifiable');
  expect(tally(pool)).toEqual({ running: 20, lost: 0 });
  await direct.write(GROUP, 11, 10);
  expect(tally(pool)).toEqual({ running: 11, lost: 9 });
});

test('the delete of a busy node is refused, and passes once the node is drained', async () => {
  const { pool, guard } = await site('AWS');
  const { api, kubeconfig } = await clusterOf(10);
  api.pods.push(podOn('n4'));
  const { scaler } = await guard({ kubeconfig });
  await scaler.read(GROUP);
  expect([await outcomeOf(scaler.remove(GROUP, [4])), pool.running().length]).toEqual(['refused', 10]);

  api.pods = [];
  const node = api.nodes.get('n4');
  api.put({ ...node, spec: { ...node.spec, taints: [{ key: 'ToBeDeletedByClusterAutoscaler' }] } });
  expect([await outcomeOf(scaler.remove(GROUP, [4])), pool.running().length]).toEqual(['passes', 9]);
});

test('a launch that lands just after a lowering is kept before AWS scales in', async () => {
  const { pool, guard } = await site('AWS', { rig: awsRig({ lateLaunches: 1, scaleInDelay: 6000 }) });
  pool.quota = 10;
  pool.resize(11);
  const { scaler } = await guard();
  await scaler.write(GROUP, 10, await scaler.read(GROUP));
  await expect.poll(() => pool.target, PATIENT).toBe(11);
  expect(tally(pool)).toEqual({ running: 11, lost: 0 });
});

describe('saved state', () => {
  test.for(['AWS', 'Azure Uniform', 'gRPC', 'Cluster API'] as const)(
    'on %s a restart forgets nothing, though the size, the list and the probes are then empty',
    async (name) => {
      const { pool, guard } = await site(name);
      const first = await guard();
      await first.scaler.read(GROUP);
      await first.stop();
      pool.lies = BLANK;
      const { served } = await addOne((await guard()).scaler);
      expect({ served, lost: pool.lost }).toEqual({ served: 10, lost: 0 });
    },
  );

  test('report finds it when the guard has stopped', async () => {
    const { guard, home } = await site('AWS');
    const { scaler, stop } = await guard();
    await outcomeOf(scaler.write(GROUP, 1, 0));
    await stop();
    expect((await runAlone(['report'], { XDG_STATE_HOME: home })).stdout).toMatch(/Writes refused +1\n/);
  });

  test('it goes to the cluster where the guard may write there, and outlives the pod', async () => {
    const { pool, guard, home } = await site('AWS');
    const { api, kubeconfig } = await clusterOf(0);
    const first = await guard({ kubeconfig, pod: 'ops/scaler-7d9f8b6c5-x2x9z' });
    await first.scaler.read(GROUP);
    await first.stop();
    expect(api.configMap.metadata).toMatchObject({ namespace: 'ops', name: 'scaler-capacity-guard-state' });
    expect(savedUnder(home)).toEqual([]);
    pool.lies = BLANK;
    expect(await (await guard({ kubeconfig, pod: 'ops/scaler-54c6d7f8b9-qw4rt' })).scaler.read(GROUP)).toBe(10);
  });

  test('it goes to a folder where the guard may not, and stays there when the guard is given the right', async () => {
    const { pool, guard, home } = await site('AWS');
    const { api, kubeconfig } = await clusterOf(0);
    api.fault = (_, url) => (/configmaps|reviews/.test(url.pathname) ? 403 : undefined);
    const first = await guard({ kubeconfig });
    await first.scaler.read(GROUP);
    await first.stop();
    expect([api.configMap, savedUnder(home).length]).toEqual([undefined, 1]);
    api.fault = () => {};
    pool.lies = BLANK;
    expect(await (await guard({ kubeconfig })).scaler.read(GROUP)).toBe(10);
  });

  test('a guard for another cloud with a group of the same name does not take it', async () => {
    const one = await site('AWS');
    const first = await one.guard();
    await first.scaler.read(GROUP);
    await first.stop();
    const other = await site('AWS', { home: one.home });
    other.pool.resize(0);
    expect(await (await other.guard()).scaler.read(GROUP)).toBe(0);
  });

  test('two guards that run side by side for one cloud each keep their own', async () => {
    const { guard, home } = await site('AWS');
    const guards = [await guard(), await guard()];
    for (const { scaler } of guards) await scaler.read(GROUP);
    await Promise.all(guards.map(({ stop }) => stop()));
    expect(savedUnder(home)).toHaveLength(2);
  });

  test('a home folder that cannot be written leaves the temporary folder', async () => {
    const { cloud } = await startCloud(CLOUDS.AWS[1], { instances: 10 });
    const TMPDIR = scratch();
    const XDG_STATE_HOME = join(import.meta.filename, 'not-a-folder');
    const { url } = await serve({ provider: 'aws', ...cloud.settings }, { TMPDIR, XDG_STATE_HOME });
    await CLOUDS.AWS[1].scaler(url).read(GROUP);
    await expect.poll(() => savedUnder(TMPDIR), PATIENT).toHaveLength(1);
  });
});
