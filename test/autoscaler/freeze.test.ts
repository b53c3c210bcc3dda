/** A freeze under the real autoscaler. One Node holds only two small pods, so the autoscaler would drain it. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { SCALE_DOWN_DISABLED } from '../../src/kubernetes/objects.ts';
import { BIN } from '../support/command.ts';
import { scenario } from './scenario.ts';

const PODS = '/api/v1/namespaces/default/pods';

for (const route of ['grpc', 'aws'] as const) {
  scenario(route, 'a freeze evicts no pod while a scale-up lands', { guarded: true }, async (scene, expect) => {
    const { cluster, guard, workload, until, loops, said, restsAt } = scene;
    const laptop = (...args: string[]) =>
      promisify(execFile)(process.execPath, [BIN, ...args, `--kubeconfig=${cluster.kubeconfig}`], { env: {} });
    await until('the guard has saved its state', () => laptop('status').catch(() => false));
    const [{ name: group }] = JSON.parse((await laptop('status', '--json')).stdout).groups;
    await laptop('freeze', group, '--for=1h', '--reason=a test');

    // With no grace period, an eviction needs no kubelet to finish it. Its Node has no room for another job.
    const { nodeName } = (await cluster.api('GET', `${PODS}/job-0`)).spec;
    const small = { name: 'small', image: 'small', resources: { requests: { cpu: '600m' } } };
    for (const name of ['small-0', 'small-1']) {
      await cluster.api('POST', PODS, {
        metadata: { name, annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' } },
        spec: { nodeName, terminationGracePeriodSeconds: 0, containers: [small] },
      });
    }
    await workload.finish(['job-0']);
    const smallPods = async () =>
      (await cluster.api('GET', PODS)).items.filter((pod: any) => pod.metadata.name.startsWith('small'));
    const jobs = await workload.submit(2);
    await restsAt(92);
    await workload.bind(jobs);
    await loops(10);
    const disabled = async () =>
      (await cluster.api('GET', '/api/v1/nodes')).items.filter(
        (node: any) => node.metadata.annotations?.[SCALE_DOWN_DISABLED],
      );
    await until('the new Nodes are annotated', async () => (await disabled()).length === 92);
    expect(await smallPods()).toHaveLength(2);
    expect(said(`Skipping ${nodeName} from delete consideration`)).not.toEqual([]);
    expect(new Set(guard!.writes().map(({ outcome }) => outcome))).toEqual(new Set(['forwarded']));

    // Without the freeze, the same Node is drained and removed.
    await laptop('unfreeze');
    await restsAt(91);
    expect([await smallPods(), await disabled()]).toEqual([[], []]);
  });
}
