/** The part of the demo that only AWS has: a write that goes around the guard, without the shield and with it. */
import { setTimeout } from 'node:timers/promises';
import { defaultSocket } from '../admin/socket.ts';
import type { GuardEvent } from '../engine/ports.ts';
import { providerId } from '../simulator/aws/models.ts';
import { serveNodes } from '../simulator/nodes.ts';
import type { Rig } from '../simulator/rig.ts';
import { createLog } from '../telemetry/log.ts';
import { conclude, GROUP, paint, quote, simulate, step } from './demo-stage.ts';
import { loadSettings } from './settings.ts';
import { start } from './start.ts';

const LOWERED_TO = 3;
/** The shield gets this many looks, 10 ms apart, to protect the group. */
const LOOKS = 1000;

export async function outsideWriter(rig: Rig): Promise<void> {
  for (const shield of [false, true]) {
    console.log(`\n${paint('bold', `A write that goes around the guard, ${shield ? 'with' : 'without'} --shield`)}`);
    const { cloud, pool } = await simulate(rig);
    const nodes = await serveNodes(pool.live().map(({ id }) => providerId(id)));
    const ports = {
      listen: '127.0.0.1:0',
      metricsListen: '127.0.0.1:0',
      adminSocket: defaultSocket(`shield-${process.pid}`),
    };
    const given = { provider: 'aws', ...cloud.settings, ...ports, cacheTtl: '0', kubeconfig: nodes.kubeconfig, shield };
    const events: GuardEvent[] = [];
    const running = await start(loadSettings(given, {}), {
      log: createLog('silent'),
      report: (event) => events.push(event),
    });
    const scaler = rig.scaler(`http://${running.address}`);

    step(pool, 'autoscaler', `reads the size: ${await scaler.read(GROUP)}`);
    const exposed = (): number => pool.live().filter((machine) => !machine.protected).length;
    for (let look = 0; look < (shield ? LOOKS : 0) && exposed() > 0; look += 1) await setTimeout(10);
    if (shield) step(pool, 'guard', `protects ${pool.live().length - exposed()} instances with Ready Nodes`);
    step(pool, 'deployment', `sets the size to ${LOWERED_TO}`);
    await rig.scaler(cloud.url).write(GROUP, LOWERED_TO, pool.target);
    step(pool, 'cloud', pool.lost > 0 ? `deletes ${pool.lost} running nodes` : 'finds no instance that it may delete');
    await scaler.read(GROUP);
    const page = events.find((event) => event.type === 'shield' && event.stage === 'holds');
    if (page && 'message' in page) {
      step(pool, 'guard', 'pages');
      quote(page.message);
    }
    conclude(pool);
    await running.stop();
    await Promise.all([cloud.close(), nodes.close()]);
  }
}
