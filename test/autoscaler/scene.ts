/** A cluster, a cloud, the guard and the real autoscaler, running together for one test. */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual, promisify } from 'node:util';
import type { TestContext } from 'vitest';
import type { RouteName } from '../../src/install/routes/route.ts';
import { autoscaler as manifestsOf } from '../install/autoscalers.ts';
import { IMAGE, partsOf, runInject } from '../install/support.ts';
import { BIN } from '../support/command.ts';
import { metricAt } from '../support/stage.ts';
import { startCluster } from '../tools/support/cluster.ts';
import type { Cloud, Site } from './clouds.ts';
import { type Defer, LOGIN, startOutside } from './outside.ts';
import { podOf } from './pod.ts';
import { PLANS } from './routes.ts';
import { workloadOf } from './workload.ts';

/** Where the guard listens in a pod, which has a network of its own. */
const POD_ADDRESS = '127.0.0.1:8601';

/** On AWS the autoscaler reads its groups once a minute, and no flag changes that. */
const STEP_MS = 180_000;

const FLAGS = [
  '--address=127.0.0.1:0',
  '--v=4',
  '--scan-interval=2s',
  '--scale-down-delay-after-add=2s',
  '--scale-down-unneeded-time=4s',
  '--unremovable-node-recheck-timeout=2s',
  '--node-delete-delay-after-taint=1s',
  '--initial-node-group-backoff-duration=15s',
  '--max-node-group-backoff-duration=15s',
];

async function freeAddress() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return `127.0.0.1:${port}`;
}

/** A test keeps its folder, with both programs' logs, if it fails or KEEP_LOGS is set. */
function folderFor({ onTestFinished }: TestContext) {
  const folder = mkdtempSync(join(tmpdir(), 'autoscaler-'));
  onTestFinished(({ task }) => {
    if (task.result?.state === 'fail' || process.env.KEEP_LOGS)
      console.error(`${task.name}: the logs are in ${folder}`);
    else rmSync(folder, { recursive: true });
  });
  return folder;
}

export interface Setup {
  guarded: boolean;
  strict?: Site['strict'];
  blankIds?: Site['blankIds'];
  neverJoin?: Site['neverJoin'];
  /** Further options for `inject`. */
  guardArgs?: string[];
  /** The autoscaler's. */
  flags?: string[];
  env?: Record<string, string>;
}

/** Runs `inject --image` on the manifests of an autoscaler that works with this cloud. */
function inject(route: RouteName, cloud: Cloud, site: Site, setup: Setup) {
  const plan = PLANS[route];
  const own = plan.own(cloud, site);
  // Both proxy variables lead to a server that refuses every real host.
  const proxy = `http://${site.outside.address}`;
  const fence = { HTTP_PROXY: proxy, HTTPS_PROXY: proxy, SSL_CERT_FILE: '/roots/ca.crt' };
  const manifests = manifestsOf(plan.provider, {
    ...own,
    tag: plan.tag,
    flags: [...FLAGS, ...(cloud.flags ?? []), ...(setup.flags ?? []), ...(own.flags ?? [])],
    env: { ...fence, ...cloud.env, ...setup.env, ...own.env },
    configMaps: { roots: { 'ca.crt': readFileSync(site.outside.root, 'utf8') }, ...own.configMaps },
  });
  const upstream = plan.upstream ? [`--upstream=${plan.upstream(cloud)}`] : [];
  const { stdout, stderr } = runInject(manifests, `--image=${IMAGE}`, ...upstream, ...(setup.guardArgs ?? []));
  if (!stderr.includes(`route ${route}:`)) throw new Error(stderr);
  const made = partsOf(stdout);
  const target = made.settings.upstream ?? made.settings['upstream-kubeconfig'];
  if (!/127\.0\.0\.1|\.test$|^\/cloud\//.test(target)) throw new Error(`The guard would call ${target}`);
  return made;
}

export async function startScene(context: TestContext, binary: string, route: RouteName, setup: Setup) {
  const defer: Defer = (close) =>
    context.onTestFinished(async () => {
      await close();
    });
  const folder = folderFor(context);
  const cluster = await startCluster();
  defer(cluster.stop);
  const outside = await startOutside(folder, defer);
  const site = {
    cluster,
    outside,
    folder,
    defer,
    strict: setup.strict,
    blankIds: setup.blankIds,
    neverJoin: setup.neverJoin,
  };
  const cloud = await PLANS[route].start(site);
  const workload = workloadOf(cluster);
  await workload.fillNodes();

  const made = inject(route, cloud, site, setup);
  const address = setup.guarded ? await freeAddress() : cloud.address;
  const start = podOf(made.spec, made.objects, folder, defer, (text) =>
    text.replaceAll(POD_ADDRESS, address).replace('login.microsoftonline.com', LOGIN),
  );
  const programs: ReturnType<typeof start>[] = [];
  const until = async (what: string, happened: () => unknown) => {
    for (const deadline = Date.now() + STEP_MS; !(await happened()); await sleep(500)) {
      const dead = programs.find(({ child }) => child.exitCode !== null || child.signalCode !== null);
      if (dead) throw new Error(`${dead.child.spawnfile} exited:\n${dead.lines().slice(-8).join('\n')}`);
      if (Date.now() > deadline) throw new Error(`No sign that ${what}: ${JSON.stringify(await cloud.state())}`);
    }
  };

  // In place of the pod's service account.
  const account = made.settings.kubeconfig ? [] : [`--kubeconfig=${cluster.kubeconfig}`];
  const startGuard = async () => {
    const socket = `--admin-socket=${folder}/admin.sock`;
    const local = [`--listen=${address}`, '--metrics-listen=127.0.0.1:0', socket, ...account];
    const program = start(made.guard, [process.execPath, BIN], [...made.guard.args, ...local]);
    programs.push(program);
    const logs = () =>
      program.lines().flatMap((line): Record<string, any>[] => (line[0] === '{' ? [JSON.parse(line)] : []));
    const started = () => logs().find(({ event }) => event === 'started');
    await until('the guard has started', started);
    const metric = (series: string) => metricAt(started()!.metrics, series);
    await until('the witness has the Nodes', () => metric('witness_synced'));
    const writes = () => logs().filter(({ event }) => event === 'write');
    /** Rejects unless the command exits with 0. */
    const command = async (name: string) =>
      (await promisify(execFile)(process.execPath, [BIN, name, socket], { env: {} })).stdout;
    const [state, namespace = 'default'] = made.settings['state-configmap'].split('/').toReversed();
    const savedState = () => cluster.api('GET', `/api/v1/namespaces/${namespace}/configmaps/${state}`);
    return { logs, writes, metric, command, savedState };
  };
  const guard = setup.guarded ? await startGuard() : undefined;

  const autoscaler = start(made.autoscaler, [binary], [...made.autoscaler.command.slice(1), ...account]);
  programs.push(autoscaler);

  const said = (text: string) => autoscaler.lines().filter((line) => line.includes(text));
  /** Waits for this many loops of the autoscaler, from start to end. */
  const loops = async (count: number) => {
    const wanted = said('Starting main loop').length + count;
    await until('the autoscaler is looping', () => said('Starting main loop').length > wanted);
  };
  /** The group's size as the autoscaler has published it. */
  const believed = async () => {
    const path = '/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status';
    const status = await cluster.api('GET', path).catch(() => undefined);
    return Number(/cloudProviderTarget: (\d+)/.exec(status?.data?.status)?.[1]);
  };
  /** Waits for the group and its Nodes to reach a size, and checks that they stay there with nothing lost. */
  const restsAt = async (size: number) => {
    const wanted = { target: size, running: size, lost: 0 };
    await until(`the group has come to ${size}`, async () => {
      const [state, nodes] = [await cloud.state(), await workload.nodes()];
      return state.lost > 0 || (isDeepStrictEqual(state, wanted) && nodes.length === size);
    });
    await loops(1);
    context.expect(await cloud.state()).toEqual(wanted);
  };
  await until('the autoscaler has read the group', async () => (await believed()) === 90);
  return { cluster, cloud, guard, workload, refused: outside.refused, until, said, loops, believed, restsAt };
}
