/** `npm run bench [-- PART...]`, where a part is a provider, `size`, `memory` or `nodes`. Needs nginx and h2load. */
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { rig as aws, signedHeaders } from '../../src/simulator/aws/index.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { COMPUTE, setId } from '../../src/simulator/azure/models.ts';
import { BASE } from '../../src/simulator/cluster-api/api-server.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import { rig as grpc } from '../../src/simulator/grpc/index.ts';
import { pack, SERVICE } from '../../src/simulator/grpc/wire.ts';
import { load, type Request, startGuard, startNginx } from './processes.ts';
import { replaying } from './upstream.ts';

const IN_FLIGHT = 16;
const ROUNDS = 9;
/** The container's limit in the Helm values. */
const MEMORY_LIMIT_MIB = 384;

const RIGS = { azure: azureRig({ pageSize: 100_000 }), aws, grpc, 'cluster-api': clusterApi };
type Provider = keyof typeof RIGS;

const TOKEN = { authorization: 'Bearer token' };
const READS: Record<Provider, Request> = {
  azure: { path: `${COMPUTE}/virtualMachineScaleSets?api-version=2022-03-01`, headers: TOKEN },
  aws: {
    path: '/',
    headers: signedHeaders(),
    body: 'Action=DescribeAutoScalingGroups&MaxRecords=100&Version=2011-01-01',
  },
  grpc: {
    path: `${SERVICE}NodeGroupTargetSize`,
    headers: { 'content-type': 'application/grpc', te: 'trailers', 'grpc-timeout': '5S' },
    body: pack({ 1: 'pool0' }),
    grpc: true,
  },
  'cluster-api': { path: `${BASE}/machinedeployments/pool0/scale` },
};

let missed = 0;

function figure(what: string, value: number, unit: string, goal?: { most: number }) {
  const met = !goal || value <= goal.most;
  const note = goal ? `${met ? 'meets' : 'MISSES'} at most ${goal.most}` : '';
  console.log(`  ${what.padEnd(44)}${value.toFixed(value >= 100 ? 0 : 2).padStart(8)} ${unit.padEnd(8)}${note}`);
  if (!met) missed++;
}

/** The last is the time stolen from a virtual machine. */
const cpuTicks = () => readFileSync('/proc/stat', 'utf8').split(/\s+/).slice(1, 9).map(Number);
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

/** A cloud of equal groups, and a way to put guards before it. */
async function cloudOf(provider: Provider, groups: number, instances: number) {
  const fleet = new Fleet();
  for (let index = 0; index < groups; index++) fleet.add(`pool${index}`, instances);
  const simulator = await RIGS[provider].start(fleet);
  const upstream = await replaying(simulator.url, provider === 'grpc');
  const settings = { provider, ...simulator.settings, upstream: `http://${upstream.address}` };
  return {
    address: upstream.address,
    guard: (cacheTtl: string) => startGuard({ ...settings, cacheTtl }, simulator.env),
    close: () => (upstream.close(), simulator.close()),
  };
}

async function besideNginx(provider: Provider) {
  const read = READS[provider];
  const cloud = await cloudOf(provider, 2, 3);
  const proxies = [await startNginx(cloud.address, provider === 'grpc'), await cloud.guard('0')];
  if (provider !== 'cluster-api') proxies.push(await cloud.guard('5s'));
  const { bytes } = await load(proxies[1]!.address, read, 1, { count: 10 });
  await sleep(2000);
  console.log(`\n${provider}: a read of ${Math.round(bytes)} bytes, ${IN_FLIGHT} in flight`);
  figure('idle memory, after its first census', proxies[1]!.rssMiB(), 'MiB', { most: 100 });

  // The proxies take turns, so that a slow spell of the machine falls on all of them.
  const runs = proxies.map(() => [] as Awaited<ReturnType<typeof load>>[]);
  for (let round = -1; round < ROUNDS; round++) {
    for (const [index, { address }] of proxies.entries()) {
      const run = await load(address, read, IN_FLIGHT, { seconds: round < 0 ? 3 : 1 });
      if (round >= 0) runs[index]!.push(run);
    }
  }
  for (const [index, each] of runs.entries()) {
    figure(`${['nginx', 'inspected', 'cached'][index]}, median latency`, median(each.map((run) => run.medianMs)), 'ms');
  }
  await Promise.all(proxies.map((proxy) => proxy.stop()));
  await cloud.close();
}

/** A guard that has taken its first censuses, and a way to time one call through it. */
async function warmed(provider: Provider, groups: number, instances: number, request: Request) {
  const cloud = await cloudOf(provider, groups, instances);
  const guard = await cloud.guard('0');
  while ((await load(guard.address, request, 1, { count: 1 })).medianMs > 2500);
  await load(guard.address, request, 1, { seconds: 2 });
  return {
    time: () => load(guard.address, request, 1, { seconds: 1 }),
    stop: () => guard.stop().then(cloud.close),
  };
}

async function size() {
  const vms = { path: `${setId('pool0')}/virtualMachines?api-version=2022-03-01`, headers: TOKEN };
  const instances = { ...READS.grpc, path: `${SERVICE}NodeGroupNodes` };
  const write = (capacity: number) => ({
    path: setId('pool0'),
    headers: { ...TOKEN, ':method': 'PUT' },
    body: JSON.stringify({ sku: { capacity } }),
  });
  const scale = (replicas: number) => ({
    path: READS['cluster-api'].path,
    headers: { ':method': 'PATCH', 'content-type': 'application/merge-patch+json' },
    body: JSON.stringify({ spec: { replicas } }),
  });
  const cases: [string, (times: number) => Parameters<typeof warmed>][] = [
    ['azure, a list of 200 and of 2,000 sets', (times) => ['azure', 200 * times, 1, READS.azure]],
    ['azure, a list of 500 and of 5,000 VMs', (times) => ['azure', 1, 500 * times, vms]],
    ['aws, 10 and 100 groups of 50 instances', (times) => ['aws', 10 * times, 50, READS.aws]],
    ['grpc, a list of 500 and of 5,000 instances', (times) => ['grpc', 1, 500 * times, instances]],
    ['azure, a checked write to 100 and to 1,000 VMs', (times) => ['azure', 1, 100 * times, write(100 * times)]],
    [
      'cluster-api, a checked write to 100 and to 1,000 Machines',
      (times) => ['cluster-api', 1, 100 * times, scale(100 * times)],
    ],
  ];
  for (const [name, given] of cases) {
    const [small, large] = [await warmed(...given(1)), await warmed(...given(10))];
    const rounds = [];
    for (let round = 0; round < ROUNDS; round++) rounds.push([await small.time(), await large.time()] as const);
    await Promise.all([small.stop(), large.stop()]);
    const [ms, mb] = [median(rounds.map(([, run]) => run.medianMs)), rounds[0]![1].bytes / 1e6];
    console.log(`\n${name}`);
    figure('the larger, round trip', ms, 'ms');
    if (mb > 0.5) figure(`the same, for each of its ${mb.toFixed(1)} MB`, ms / mb, 'ms');
    figure('the larger against the smaller', median(rounds.map(([a, b]) => b.medianMs / a.medianMs)), '×', {
      most: 12,
    });
  }
}

async function memory() {
  const cloud = await cloudOf('azure', 2, 3);
  const guard = await cloud.guard('0');
  const samples = [];
  for (let part = 0; part < 10; part++) {
    await load(guard.address, READS.azure, IN_FLIGHT, { count: 100_000 });
    samples.push(guard.rssMiB());
  }
  console.log(`\na million inspected reads; MiB after each tenth: ${samples.map(Math.round).join(' ')}`);
  figure('the most', Math.max(...samples), 'MiB', { most: MEMORY_LIMIT_MIB });
  figure(
    'the peak of the second half over the first',
    Math.max(...samples.slice(5)) - Math.max(...samples.slice(0, 5)),
    'MiB',
    { most: 10 },
  );
  await guard.stop();
  await cloud.close();
}

async function nodes() {
  console.log();
  if (spawnSync(process.execPath, ['scripts/run.js', 'test/bench/nodes.ts'], { stdio: 'inherit' }).status !== 0)
    missed++;
}

const providers = Object.keys(RIGS).map((name) => [name, () => besideNginx(name as Provider)] as const);
const parts: Record<string, () => Promise<void>> = {
  ...Object.fromEntries(providers),
  size,
  memory,
  nodes,
};
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
if (!chosen.every((name) => name in parts)) throw new Error(`the parts are ${Object.keys(parts).join(', ')}`);
console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
for (const name of chosen) {
  const before = cpuTicks();
  await parts[name]!();
  const spent = cpuTicks().map((ticks, index) => ticks - before[index]!);
  // On a virtual machine, a busy host lengthens every time that is measured.
  figure('processor time that the host withheld', (100 * spent[7]!) / spent.reduce((sum, each) => sum + each), '%');
}
console.log(missed > 0 ? `\n${missed} goals missed` : '\nEvery goal met');
process.exit(missed > 0 ? 1 : 0);
