/** A cluster, a cloud, the guard and the real autoscaler, running together for one test. */
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, closeSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual, promisify } from 'node:util';
import type { TestContext } from 'vitest';
import { REGION } from '../../src/simulator/aws/index.ts';
import { BIN } from '../support/command.ts';
import { metricAt } from '../support/stage.ts';
import { startCluster } from '../tools/support/cluster.ts';
import type { Cloud, Site } from './clouds.ts';
import { type Defer, startOutside } from './outside.ts';
import { valuesOf } from './values.ts';
import { workloadOf } from './workload.ts';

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

/** Neither program inherits anything, so neither can find real credentials or a real cluster. */
const ENV = {
  AWS_ACCESS_KEY_ID: 'test',
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_REGION: REGION,
  AWS_EC2_METADATA_DISABLED: 'true',
};

function launch(file: string, program: string, args: string[], env: Record<string, string>, defer: Defer) {
  const log = openSync(file, 'w');
  const child = spawn(program, args, { env: { ...ENV, ...env }, stdio: ['ignore', log, log] });
  closeSync(log);
  const exited = once(child, 'close');
  defer(() => (child.kill('SIGKILL'), exited));
  return { child, lines: () => readFileSync(file, 'utf8').split('\n').slice(0, -1) };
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
  guardArgs?: string[];
  /** The autoscaler's. */
  flags?: string[];
  env?: Record<string, string>;
}

interface Route {
  /** The name of its file in `config/helm`. */
  name: string;
  start(site: Site): Promise<Cloud>;
}

export async function startScene(context: TestContext, binary: string, route: Route, setup: Setup) {
  const defer: Defer = (close) =>
    context.onTestFinished(async () => {
      await close();
    });
  const folder = folderFor(context);
  const cluster = await startCluster();
  defer(cluster.stop);
  const outside = await startOutside(folder, defer);
  const cloud = await route.start({ cluster, outside, folder, defer, strict: setup.strict, blankIds: setup.blankIds });
  const workload = workloadOf(cluster);
  await workload.fillNodes();

  const programs: ReturnType<typeof launch>[] = [];
  const until = async (what: string, happened: () => unknown) => {
    for (const deadline = Date.now() + STEP_MS; !(await happened()); await sleep(500)) {
      const dead = programs.find(({ child }) => child.exitCode !== null || child.signalCode !== null);
      if (dead) throw new Error(`${dead.child.spawnfile} exited:\n${dead.lines().slice(-8).join('\n')}`);
      if (Date.now() > deadline) throw new Error(`No sign that ${what}: ${JSON.stringify(await cloud.state())}`);
    }
  };

  const values = valuesOf(route.name, folder);
  const kubeconfig = `--kubeconfig=${cluster.kubeconfig}`;
  const startGuard = async () => {
    const socket = `--admin-socket=${folder}/admin.sock`;
    const local = ['--listen=127.0.0.1:0', '--metrics-listen=127.0.0.1:0', socket];
    const args = [BIN, ...values.guardArgs, ...cloud.guardArgs, ...(setup.guardArgs ?? []), ...local, kubeconfig];
    const program = launch(join(folder, 'guard.log'), process.execPath, args, {}, defer);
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
      (await promisify(execFile)(process.execPath, [BIN, name, socket], { env: ENV })).stdout;
    return { address: started()!.listen as string, logs, writes, metric, command };
  };
  const guard = setup.guarded ? await startGuard() : undefined;

  const pointed = values.pointAt(guard?.address ?? cloud.address);
  const proxy = `http://${outside.address}`;
  // The file stands for the image's own roots.
  const fenced = { HTTP_PROXY: proxy, HTTPS_PROXY: proxy, SSL_CERT_FILE: outside.root };
  const flags = [...FLAGS, kubeconfig, ...(cloud.flags ?? []), ...(setup.flags ?? []), ...pointed.flags];
  const env = { ...fenced, ...cloud.env, ...setup.env, ...pointed.env };
  const autoscaler = launch(join(folder, 'autoscaler.log'), binary, flags, env, defer);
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
