/** A group of 90 under the real autoscaler. Each test asserts on the instances that survive. */
import { ROUTES } from '../install/autoscalers.ts';
import { GROUP } from '../support/stage.ts';
import { scenario } from './scenario.ts';

const CORRECTED = `readings_total{group="${GROUP}",outcome="corrected"}`;
const REFUSAL = 'capacity-guard refused';

for (const route of ROUTES) {
  scenario(route, 'the incident loses 89 instances', { guarded: false }, async (scene, expect) => {
    const { cloud, workload, until, loops, believed } = scene;
    cloud.report(0);
    // On Cluster API it plans from a watch, and reads the size only to write it.
    if (!route.startsWith('cluster-api'))
      await until('the autoscaler has read 0', async () => (await believed()) === 0);
    await workload.submit(1);
    await until('Nodes have gone', async () => (await workload.nodes()).length < 10);
    await loops(2);
    expect(await cloud.state()).toMatchObject({ lost: 89 });
  });

  incident(route, 'the incident loses none');

  for (const guarded of [false, true]) {
    scenario(route, 'an ordinary cycle', { guarded }, async (scene, expect) => {
      const { cloud, guard, workload, until, said, restsAt } = scene;
      const pods = await workload.submit(3);
      await restsAt(93);
      await workload.bind(pods);
      await workload.finish(pods);
      // The next scale-up comes while the three are still being deleted.
      await until('the group has shrunk', async () => (await cloud.state()).target === 90);
      await workload.submit(1);
      await restsAt(91);
      if (!guard) return;

      expect(new Set(guard.writes().map(({ outcome }) => outcome))).toEqual(new Set(['forwarded']));
      expect(await guard.metric(CORRECTED)).toBe(0);
      expect(guard.logs().filter(({ level }) => level !== 'info')).toEqual([]);
      expect(said('capacity-guard')).toEqual([]);
      expect(await guard.command('check')).toContain('1 group read');
      expect(await guard.command('status')).toContain(GROUP);
    });
  }
}

function incident(route: (typeof ROUTES)[number], title: string, listed?: number) {
  scenario(route, title, { guarded: true }, async (scene, expect) => {
    const { cloud, guard, workload, until, loops, said, believed, restsAt } = scene;
    cloud.report(0, listed);
    await until('a reading is corrected', () => guard!.metric(CORRECTED));
    await loops(2);
    expect(await believed()).toBe(90);

    const pods = await workload.submit(1);
    if (route === 'grpc') {
      // The provider would add 1 to its own 0, so growth has to wait for a true reading.
      await until('the autoscaler has logged the refusal', () => said(REFUSAL).length);
      await restsAt(90);
      cloud.report(undefined);
    }
    await restsAt(91);
    await workload.bind(pods);
    cloud.report(undefined);
    await loops(3);
    await restsAt(91);
    expect(await guard!.savedState()).toHaveProperty('binaryData');
  });
}

// These two autoscalers remember a size for a minute, so every reading can be right and the write still wrong.
for (const route of ['aws', 'azure-https-proxy'] as const) {
  incident(route, 'an empty instance list as well loses none', 0);

  for (const guarded of [false, true]) {
    const title = `a raise to 100 that the autoscaler has not read loses ${guarded ? 'none' : 9}`;
    scenario(route, title, { guarded, env: { AZURE_VMSS_CACHE_TTL: '60' } }, async (scene, expect) => {
      const { cloud, workload, until, said, restsAt } = scene;
      cloud.resize!(100);
      await until('the ten have joined', async () => (await workload.nodes()).length === 100);
      await workload.fillNodes();
      await workload.submit(1);
      await until('the autoscaler has written', async () => said(REFUSAL).length || (await cloud.state()).lost);
      expect(await cloud.state()).toMatchObject({ lost: guarded ? 0 : 9 });
      if (guarded) await restsAt(101);
    });
  }
}

// On Azure the autoscaler never lowers a target by number.
for (const route of ['aws', 'grpc', 'cluster-api'] as const) {
  const setup = { guarded: true, flags: ['--max-node-provision-time=20s'], guardArgs: ['--settle=70s'] };
  scenario(route, 'slots that the cloud cannot fill are given up', setup, async (scene, expect) => {
    const { cloud, guard, workload, until, restsAt } = scene;
    cloud.limit(91);
    const pods = await workload.submit(3);
    await until('one has joined', async () => (await workload.nodes()).length === 91);
    await workload.bind(pods.slice(0, 1));
    await workload.finish(pods.slice(1));
    expect(await cloud.state()).toEqual({ target: 93, running: 91, lost: 0 });
    await restsAt(91);
    // On AWS it counts from a list of up to a minute ago, which lacks the new instance. That write must be refused.
    const stale = 'to 90: it has 91 instances';
    const stopped = guard!.writes().filter(({ outcome }) => outcome !== 'forwarded' && outcome !== 'deferred');
    expect(stopped.filter(({ msg }) => route !== 'aws' || !msg.includes(stale))).toEqual([]);
  });
}

for (const guarded of [false, true]) {
  for (const route of ['aws', 'azure-https-proxy'] as const) {
    const setup = { guarded, strict: true, env: { AZURE_VMSS_CACHE_TTL: '60' } };
    scenario(
      route,
      'after a mass eviction under the quota, one pod buys one instance',
      setup,
      async (scene, expect) => {
        const { cloud, workload, until, said, believed, restsAt } = scene;
        cloud.evict!(80);
        await until('the autoscaler has read 10', async () => (await believed()) === 10);
        await workload.submit(1);
        await restsAt(11);
        expect([cloud.throttled, said('capacity-guard')]).toEqual([[], []]);
      },
    );
  }

  scenario('grpc', 'ten nodes are scaled down at once', { guarded, strict: true }, async (scene, expect) => {
    const { guard, workload, said, restsAt } = scene;
    await workload.finish(Array.from({ length: 10 }, (_, index) => `job-${index}`));
    await restsAt(80);
    expect([said("couldn't delete"), said('ScaleDownFailed'), said('capacity-guard')]).toEqual([[], [], []]);
    if (guard) expect(guard.writes().map(({ outcome }) => outcome)).toEqual(Array(10).fill('forwarded'));
  });
}
