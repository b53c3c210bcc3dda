/**
 * The built guard's memory and saved state with 5,000 realistic Nodes in 1,000 scale sets, against a real etcd and
 * kube-apiserver. Run it from the repository's root. It reads memory from /proc, so it needs Linux.
 */
import { spawn } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import PQueue from 'p-queue';
import { rig } from '../../src/simulator/azure/index.ts';
import { COMPUTE } from '../../src/simulator/azure/models.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import { azureNode } from '../kubernetes/nodes.ts';
import { startCluster } from '../tools/support/cluster.ts';
import { GUARD } from './processes.ts';

const [GROUPS, PER_GROUP, HEARTBEATS] = [1000, 5, 2000];
const MEMORY_MIB = 200;
const NODES = '/api/v1/nodes';

const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, i) => make(i));
const digest = (text: string) => createHash('sha256').update(text).digest('hex');

function conditions() {
  const now = new Date().toISOString();
  return ['MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable', 'Ready'].map((type) => ({
    type,
    status: type === 'Ready' ? 'True' : 'False',
    reason: `Kubelet${type}`,
    message: `kubelet is posting its ${type} status`,
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  }));
}

/** With the labels, the 50 images and the status that a kubelet reports. */
function realisticNode(set: string, id: number) {
  const { metadata, spec } = azureNode(set, id);
  const labels = Object.fromEntries(times(30, (index) => [`kubernetes.azure.com/label-${index}`, `${set}-${index}`]));
  const resources = { cpu: '6', memory: '115387264Ki', pods: '110', 'ephemeral-storage': '129886128Ki' };
  const images = times(50, (index) => {
    const image = `registry.example/platform/service-${index}`;
    return { names: [`${image}@sha256:${digest(image)}`, `${image}:v1.${index}.0`], sizeBytes: 123_456_789 };
  });
  const nodeInfo = { machineID: randomUUID(), systemUUID: randomUUID(), bootID: randomUUID(), osImage: 'Ubuntu 22.04' };
  const addresses = [{ type: 'Hostname', address: metadata.name }];
  const status = { capacity: resources, allocatable: resources, conditions: conditions(), addresses, nodeInfo, images };
  return { metadata: { ...metadata, labels }, spec, status };
}

async function until(what: string, done: () => Promise<boolean>) {
  const began = performance.now();
  while (!(await done().catch(() => false))) {
    if (performance.now() - began > 300_000) throw new Error(`gave up waiting for ${what}`);
    await sleep(200);
  }
  return ((performance.now() - began) / 1000).toFixed(1);
}

const fleet = new Fleet();
const pools = times(GROUPS, (index) => fleet.add(`aks-${digest(`${index}`).slice(0, 20)}-vmss`, PER_GROUP));
const machines = pools.flatMap((pool) => pool.all().map(({ id }) => [pool.name, id] as const));

/** Eight at a time, keeping no reply. */
function forEach(some: typeof machines, send: (set: string, id: number) => Promise<unknown>) {
  return new PQueue({ concurrency: 8 }).addAll(some.map((machine) => () => send(...machine).then(() => {})));
}

const cluster = await startCluster();
const cloud = await rig.start(fleet);
const folder = mkdtempSync(join(tmpdir(), 'bench-'));
let guard: ReturnType<typeof spawn> | undefined;
try {
  await forEach(machines, (set, id) => cluster.api('POST', NODES, realisticNode(set, id)));
  const nodeBytes = JSON.stringify(await cluster.api('GET', `${NODES}/${machines[0]!.join('-')}`)).length;

  const flags = ['--provider=azure', `--upstream=${cloud.url}`, '--listen=127.0.0.1:0', '--metrics-listen=127.0.0.1:0'];
  flags.push(`--kubeconfig=${cluster.kubeconfig}`, '--state-configmap=state', `--admin-socket=${folder}/admin.sock`);
  const env = {
    ...process.env,
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  guard = spawn(process.execPath, [...GUARD, 'serve', ...flags], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  let started: any;
  createInterface(guard.stdout!).on(
    'line',
    (line) => (started ??= line.includes('"started"') ? JSON.parse(line) : undefined),
  );
  const scrape = async () => (await fetch(`http://${started.metrics}/metrics`)).text();
  const syncSeconds = await until('the first sync', async () =>
    /^capacity_guard_witness_synced 1/m.test(await scrape()),
  );

  /** Lists every set, as the autoscaler does. */
  const readAll = async () => {
    for (let link = `http://${started.listen}${COMPUTE}/virtualMachineScaleSets?api-version=2022-03-01`; link;) {
      link = ((await (await fetch(link, { headers: { authorization: 'Bearer demo-token' } })).json()) as any).nextLink;
    }
  };
  let [state, saved] = [Buffer.alloc(0), ''];
  await until('every ledger to be saved', async () => {
    await readAll();
    const { binaryData } = await cluster.api('GET', '/api/v1/namespaces/default/configmaps/state');
    state = Buffer.from(binaryData['state.json.gz'], 'base64');
    saved = String(gunzipSync(state));
    return JSON.parse(saved).groups.flatMap((group: any) => group.members).length === machines.length;
  });

  // Ledgers, cache and Nodes are all in memory now. Status updates and a second list come on top.
  await forEach(machines.slice(0, HEARTBEATS), (set, id) =>
    cluster.api('PATCH', `${NODES}/${set}-${id}/status`, { status: { conditions: conditions() } }),
  );
  await cluster.restart();
  const last = pools.at(-1)!;
  for (const { id } of last.all()) await cluster.api('DELETE', `${NODES}/${last.name}-${id}`);
  last.evict(PER_GROUP);
  await until('the second list', async () => {
    await readAll();
    if ((await scrape()).includes(`group_floor{group="${last.name}"} 0`)) return true;
    return sleep(2000, false);
  });

  const status = readFileSync(`/proc/${guard.pid}/status`, 'utf8');
  const mib = (field: string) => Math.round(Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1]) / 1024);
  const kib = (bytes: number) => `${Math.round(bytes / 1024)} KiB`;
  console.log(`${machines.length} Nodes of ${kib(nodeBytes)} in ${GROUPS} groups, on Node ${process.version}`);
  console.log(`start to first sync  ${syncSeconds} s`);
  console.log(
    `resident memory      ${mib('VmHWM')} MiB at its peak, ${mib('VmRSS')} MiB at the end (limit ${MEMORY_MIB})`,
  );
  console.log(`saved state          ${kib(state.length)} of a ConfigMap's 1024 KiB, ${kib(saved.length)} unpacked`);
  if (mib('VmHWM') >= MEMORY_MIB) process.exitCode = 1;
} finally {
  if (guard?.kill('SIGKILL')) await once(guard, 'exit');
  await Promise.all([cloud.close(), cluster.stop()]);
  rmSync(folder, { recursive: true, force: true });
}
