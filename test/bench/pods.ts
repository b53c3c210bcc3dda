/** Ten gRPC deletes at once, each within its 5 s, against a real etcd and kube-apiserver that hold many Pods. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { Fleet } from '../../src/simulator/fleet.ts';
import { startCluster } from '../tools/support/cluster.ts';
import { settingsFor } from './guard-settings.ts';
import { Cloud, PROVIDER_IDS } from './model/cloud.ts';
import { startGuard } from './processes.ts';
import { isWork, PODS_PER_NODE, realisticNode, realisticPod, times } from './realistic.ts';
import { figure, heading, type Options, remarks } from './report.ts';
import { refusalOf, RIGS } from './rigs.ts';

const [NODES, PODS] = ['/api/v1/nodes', '/api/v1/namespaces/default/pods'];
const [AT_ONCE, PER_GROUP] = [10, 50];
const REMOVAL = { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' };
/** Some pod of a big cluster changes at least this often. */
const CHANGE_MS = 100;

export async function pods({ pods: count }: Options): Promise<void> {
  const fleet = new Fleet();
  const pools = times(Math.ceil(count / PODS_PER_NODE / PER_GROUP), (index) => fleet.add(`pool${index}`, PER_GROUP));
  const machines = pools.flatMap((pool) => pool.all().map(({ id }) => ({ group: pool.name, id })));
  const [busy, ...drained] = times(3, (round) => machines.slice(round * AT_ONCE, (round + 1) * AT_ONCE));
  const [cluster, cloud] = [await startCluster(), await Cloud.start('grpc', fleet)];
  const folder = mkdtempSync(join(tmpdir(), 'capacity-guard-bench-'));
  try {
    const create = async (machine: (typeof machines)[number]) => {
      const node = realisticNode(machine.group, machine.id, PROVIDER_IDS.grpc(machine.group, machine.id));
      const isDrained = drained.flat().includes(machine);
      await cluster.api('POST', NODES, { ...node, spec: { ...node.spec, taints: isDrained ? [REMOVAL] : [] } });
      for (let index = 0; index < PODS_PER_NODE && !(isDrained && isWork(index)); index++) {
        await cluster.api('POST', PODS, realisticPod(node.metadata.name, index));
      }
    };
    await new PQueue({ concurrency: 8 }).addAll(machines.map((machine) => () => create(machine)));
    const guard = await startGuard(settingsFor('grpc', cloud.url, { kubeconfig: cluster.kubeconfig, folder }));
    const scaler = RIGS.grpc.scaler(guard.url);
    await scaler.read(pools[0]!.name);

    const measure = async (what: string, named: typeof machines, shouldPass: boolean) => {
      // Kubelets' Leases keep etcd's revision ahead of the latest change to a pod.
      await cluster.api('POST', '/api/v1/namespaces/default/configmaps', { metadata: { generateName: 'other-' } });
      const began = performance.now();
      const refusals = await Promise.all(named.map(({ group, id }) => refusalOf(scaler.remove(group, [id]))));
      figure(`${what}: the slowest`, performance.now() - began, 'ms', { under: 5000 });
      const wrong = refusals.filter((refusal) => shouldPass === (refusal !== undefined));
      figure(`${what}: ${shouldPass ? 'refused' : 'passed'}`, wrong.length, '', { most: 0 });
      remarks(wrong.slice(0, 1).flatMap((refusal) => refusal ?? []));
      await sleep(3000);
    };
    heading('pods, a real API server', `${machines.length} Nodes of ${PODS_PER_NODE} Pods; ${AT_ONCE} deletes at once`);
    const changing = `${PODS}/${realisticPod(`${busy![0]!.group}-${busy![0]!.id}`, 0).metadata.name}`;
    const change = () => cluster.api('PATCH', changing, { metadata: { annotations: { at: `${Date.now()}` } } });
    const changes = setInterval(() => void change().catch(() => {}), CHANGE_MS);
    await measure('busy Nodes', busy!, false);
    await measure('drained Nodes', drained[0]!, true);
    clearInterval(changes);
    await sleep(1000);
    await measure('busy Nodes, no pod changing', busy!, false);
    await measure('drained Nodes, no pod changing', drained[1]!, true);
    await guard.stop();
  } finally {
    cloud.close();
    await cluster.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}
