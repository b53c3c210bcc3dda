/** A list that shows a different part of the group each time, beside a wrong size. */
import { describe, expect, test } from 'vitest';
import { GROUP, stage } from '../support/stage.ts';
import { addOne, type CloudName, CLOUDS, tally } from './support.ts';

/** The guard's first sight of 90 instances is a size of 0 and the first 45. The list then shows the other 45. */
async function afterBothHalves(name: CloudName) {
  const [provider, rig] = CLOUDS[name];
  const staged = await stage(provider, rig);
  const { pool, scaler } = staged;
  pool.lies = { reading: 0, listed: 45 };
  await scaler.read(GROUP);
  pool.listed = () => pool.all().slice(45);
  return staged;
}

describe.for(['AWS', 'Azure Uniform', 'Azure Flexible'] as const)('on %s', (name) => {
  test('instances that the list drops and a probe finds still count', async () => {
    const { scaler, pool } = await afterBothHalves(name);
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 90, running: 91, lost: 0 });
  });

  async function replaced(reading: number | undefined) {
    const [provider, rig] = CLOUDS[name];
    const staged = await stage(provider, rig, {}, { instances: 45 });
    staged.pool.lies = { reading };
    await staged.scaler.read(GROUP);
    staged.pool.evict(45);
    staged.pool.resize(45);
    return staged;
  }

  test('instances that really were replaced do not count beside their replacements', async () => {
    const { scaler, pool } = await replaced(undefined);
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 45, running: 46, lost: 0 });
  });

  test('beside a wrong size they stop a write until they are confirmed gone, and are never served', async () => {
    const { scaler, pool, clock } = await replaced(0);
    expect(await addOne(scaler)).toEqual({ served: 45, outcome: 'refused' });
    clock.skip(2 * 60_000);
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 45, running: 46, lost: 0 });
  });
});

test('on gRPC, which has no probes, an increase that the provider would add to 0 is refused', async () => {
  const { scaler, pool } = await afterBothHalves('gRPC');
  const { outcome } = await addOne(scaler);
  expect({ outcome, ...tally(pool) }).toEqual({ outcome: 'refused', running: 90, lost: 0 });
});
