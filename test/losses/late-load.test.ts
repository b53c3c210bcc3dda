/** Saved state that becomes readable only after the guard has been at work. */
import { mkdirSync, renameSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scene } from '../harm/support.ts';
import { GROUP, scratch, startGuard } from '../support/stage.ts';
import { addOne, CLOUDS, tally } from './support.ts';

async function restartedBlind() {
  const stateDir = scratch();
  const first = await scene('AWS', { settings: { stateDir } });
  const { cloud, pool, clock } = first;
  await first.scaler.read(GROUP);
  await first.stop();

  const file = join(stateDir, 'state.json');
  renameSync(file, `${file}.away`);
  mkdirSync(file);
  const guard = await startGuard({ provider: 'aws', ...cloud.settings, stateDir }, clock);
  const scaler = CLOUDS.AWS[1].scaler(guard.url);
  await scaler.read(GROUP);
  const heal = async () => {
    rmdirSync(file);
    renameSync(`${file}.away`, file);
    await clock.pass(20_000);
  };
  return { scaler, pool, heal };
}

test('the instances that the guard has seen since its start are not forgotten', async () => {
  const { scaler, pool, heal } = await restartedBlind();
  await scaler.write(GROUP, 120, 90);
  expect(await scaler.read(GROUP)).toBe(120);
  await heal();
  pool.lies = { reading: 0, listed: 0 };
  const { served } = await addOne(scaler);
  expect({ served, ...tally(pool) }).toEqual({ served: 120, running: 121, lost: 0 });
});

test('the instances that it has deleted since are not bought again', async () => {
  const { scaler, pool, heal } = await restartedBlind();
  await Promise.all([85, 86, 87, 88, 89].map((id) => scaler.remove(GROUP, [id])));
  expect(await scaler.read(GROUP)).toBe(85);
  await heal();
  const { served } = await addOne(scaler);
  expect({ served, ...tally(pool) }).toEqual({ served: 85, running: 86, lost: 0 });
});
