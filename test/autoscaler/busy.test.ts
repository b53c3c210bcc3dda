/** Deletes by name under the real autoscaler, with a pod on each of 90 Nodes. */
import { scenario } from './scenario.ts';

const PODS = '/api/v1/namespaces/default/pods';

scenario('grpc', 'a scale-down that drains a pod passes', { guarded: true }, async (scene, expect) => {
  const { cluster, guard, workload, said, restsAt } = scene;
  // With no grace period, an eviction needs no kubelet to finish it.
  const { nodeName } = (await cluster.api('GET', `${PODS}/job-0`)).spec;
  await cluster.api('POST', PODS, {
    metadata: { name: 'small', annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' } },
    spec: { nodeName, terminationGracePeriodSeconds: 0, containers: [{ name: 'small', image: 'small' }] },
  });
  await workload.finish(['job-0']);
  await restsAt(89);
  await expect(cluster.api('GET', `${PODS}/small`)).rejects.toThrow('404');
  expect(guard!.writes().map(({ outcome }) => outcome)).toEqual(['forwarded']);
  expect([guard!.logs().filter(({ level }) => level !== 'info'), said('capacity-guard')]).toEqual([[], []]);
  expect(await guard!.command('report')).not.toContain(' lost ');
});

const unregistered = { guarded: true, blankIds: true, flags: ['--max-node-provision-time=20s'] };

scenario(
  'grpc',
  'Nodes with no provider id lose their instances in observe mode, and it is told',
  { ...unregistered, guardArgs: ['--mode=observe'] },
  async (scene, expect) => {
    const { cloud, guard, until } = scene;
    const told = () => guard!.logs().flatMap(({ cause, instances }) => (cause === 'busy-delete' ? instances : []));
    await until('instances have gone', async () => (await cloud.state()).running < 10);
    await until('each loss is told', async () => told().length === 90 - (await cloud.state()).running);
    expect(await guard!.command('status')).toContain('lost nodes');
  },
);

scenario('grpc', 'Nodes with no provider id keep their instances', unregistered, async (scene, expect) => {
  const { guard, until, said, restsAt } = scene;
  await until(
    'the autoscaler has been refused three times',
    () => said('capacity-guard refused to delete').length >= 3,
  );
  await restsAt(90);
  expect(new Set(guard!.writes().map(({ outcome }) => outcome))).toEqual(new Set(['refused']));
  expect(await guard!.command('status')).toContain('unmatched');
});
