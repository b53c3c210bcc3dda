/** The incident over real sockets, without the guard and then with it. Every count is the simulator's own. */
import { setTimeout } from 'node:timers/promises';
import { defaultSocket } from '../admin/socket.ts';
import { causeOf } from '../lib/errors.ts';
import type { Pool } from '../simulator/fleet.ts';
import { Rejected, type Rig, type Scaler } from '../simulator/rig.ts';
import { createLog } from '../telemetry/log.ts';
import { outsideWriter } from './demo-shield.ts';
import { conclude, GROUP, paint, quote, simulate, SIZE, step } from './demo-stage.ts';
import { type ProviderName, providerOf } from './providers.ts';
import type { Settings } from './schema.ts';
import { loadSettings } from './settings.ts';
import { stopSignal } from './signals.ts';
import { start } from './start.ts';

/** With `--serve`: the time between steps, so that the plot shows each, and between the reads that follow. */
const PACE_MS = 1000;

const RIGS: Record<ProviderName, () => Promise<{ rig: Rig }>> = {
  azure: () => import('../simulator/azure/index.ts'),
  aws: () => import('../simulator/aws/index.ts'),
  grpc: () => import('../simulator/grpc/index.ts'),
  'cluster-api': () => import('../simulator/cluster-api/index.ts'),
};

export async function demo(settings: Settings, serve: boolean): Promise<void> {
  const provider = providerOf(settings);
  const { rig } = await RIGS[provider]();
  console.log(`\n${GROUP} is ${rig.describes} with ${SIZE} running nodes. The autoscaler needs one more.`);

  console.log(`\n${paint('bold', 'Without the guard')}`);
  const bare = await simulate(rig);
  await replay(rig.scaler(bare.cloud.url), bare.pool, 0);
  await bare.cloud.close();

  console.log(`\n${paint('bold', 'With the guard')}`);
  const { cloud, pool } = await simulate(rig);
  // The demo keeps away from a real guard's socket, and from the cluster if it runs in a pod.
  Object.assign(process.env, { KUBERNETES_SERVICE_HOST: '' }, cloud.env);
  const adminSocket = defaultSocket(`demo-${process.pid}`);
  const own = loadSettings({ provider, listen: '127.0.0.1:0', cacheTtl: '0', adminSocket, ...cloud.settings }, {});
  const running = await start({ ...own, metricsListen: settings.metricsListen }, { log: createLog('silent') });
  const scaler = rig.scaler(`http://${running.address}`);
  await replay(scaler, pool, serve ? PACE_MS : 0);

  console.log(`\n${paint('bold', 'And if the wrong size is in the autoscaler itself')}`);
  pool.lies = {};
  await write(scaler, pool, 1, pool.target);
  conclude(pool);
  if (provider === 'aws') await outsideWriter(rig);
  console.log();
  if (serve) {
    const stopped = stopSignal();
    console.log(`Status page: http://${running.metricsAddress.replace(/^(\[::\]|0\.0\.0\.0)/, 'localhost')}/`);
    console.log(`Or try:      capacity-guard status ${GROUP} --admin-socket ${adminSocket}\nPress Ctrl-C to stop.`);
    await keepReading(scaler, stopped);
  }
  await running.stop();
  await cloud.close();
}

/** As an autoscaler would, so that the page stays live. */
async function keepReading(scaler: Scaler, stopped: Promise<void>): Promise<void> {
  do await scaler.read(GROUP).catch((error: unknown) => console.error(causeOf(error)));
  while (await Promise.race([setTimeout(PACE_MS, true, { ref: false }), stopped]));
}

async function replay(scaler: Scaler, pool: Pool, pace: number): Promise<void> {
  step(pool, 'autoscaler', `reads the size: ${await scaler.read(GROUP)}`);
  await setTimeout(2 * pace);
  pool.lies = { reading: 0 };
  step(pool, 'cloud', 'starts to report the size as 0');
  const size = await scaler.read(GROUP);
  if (size !== 0) step(pool, 'guard', `counts the instances and corrects 0 to ${size}`);
  step(pool, 'autoscaler', `reads the size: ${size}`);
  await setTimeout(pace);
  await write(scaler, pool, size + 1, size);
  // A gRPC provider adds the increase to its own reading, so no increase is safe until that is right again.
  if (pool.target === size) {
    pool.lies = {};
    step(pool, 'cloud', 'reports the right size again');
    await write(scaler, pool, size + 1, size);
  }
  conclude(pool);
  await setTimeout(pace);
}

async function write(scaler: Scaler, pool: Pool, target: number, believed: number): Promise<void> {
  const lost = pool.lost;
  step(pool, 'autoscaler', target > believed ? `adds one, and asks for ${target}` : `asks for ${target}`);
  try {
    await scaler.write(GROUP, target, believed);
    step(pool, 'cloud', pool.lost > lost ? `deletes ${pool.lost - lost} running nodes` : `grows to ${pool.target}`);
  } catch (error) {
    if (!(error instanceof Rejected)) throw error;
    step(pool, 'guard', 'refuses');
    quote(error.message);
  }
}
