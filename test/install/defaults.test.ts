/** A guard that is started with the arguments that `inject --image` gives it, and no others. */
import { expect, test } from 'vitest';
import { rig } from '../../src/simulator/azure/index.ts';
import { serve } from '../support/command.ts';
import { GROUP, startCloud } from '../support/stage.ts';
import { BY_ROUTE } from './autoscalers.ts';
import { IMAGE, partsOf, runInject } from './support.ts';

test.each([
  ['without the guard leaves 1', false, 1],
  ['behind the guard leaves 11', true, 11],
])('adding one to ten instances whose size reads 0 %s', async (_title, guarded, running) => {
  const { cloud, pool, direct } = await startCloud(rig, { instances: 10 });
  // There is no cluster here to keep the ConfigMap in.
  const { 'state-configmap': _state, ...settings } = partsOf(
    runInject(BY_ROUTE['azure-endpoint'], '--image', IMAGE).stdout,
  ).settings;
  const scaler = guarded ? rig.scaler((await serve({ ...settings, upstream: cloud.url })).url) : direct;
  pool.lies.reading = 0;
  const size = await scaler.read(GROUP);
  await scaler.write(GROUP, size + 1, size);
  expect(pool.running()).toHaveLength(running);
});
