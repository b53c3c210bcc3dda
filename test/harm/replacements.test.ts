/** Nodes that stay Ready after their instances have gone. */
import { describe, expect, test } from 'vitest';
import { GROUP } from '../support/stage.ts';
import { addOne, EVERY_CLOUD, tally, WITH_PROBES, witnessed } from './support.ts';

describe.for(EVERY_CLOUD)('on %s, with 80 of 90 instances replaced and all 170 Nodes Ready', (name) => {
  async function replaced() {
    const staged = await witnessed(name);
    const { scaler, pool, nodes } = staged;
    await scaler.read(GROUP);
    pool.evict(80);
    pool.resize(90);
    staged.clock.skip(20_000);
    await nodes.join(pool.live().slice(10));
    return staged;
  }

  test('each scale-up launches one instance', async () => {
    const { scaler, pool } = await replaced();
    const served = [(await addOne(scaler)).served, (await addOne(scaler)).served];
    expect({ served, ...tally(pool) }).toEqual({ served: [90, 91], running: 92, lost: 0 });
  });

  test('a size of 0 and an empty list lose nothing, and buy nothing', async () => {
    const { scaler, pool } = await replaced();
    pool.lies = { reading: 0, listed: 0 };
    await addOne(scaler);
    expect(tally(pool)).toEqual({ running: expect.toBeOneOf([90, 91]), lost: 0 });
  });
});

test.for(WITH_PROBES)('on %s, instances that only look replaced are found, and kept', async (name) => {
  const { scaler, pool, nodes } = await witnessed(name);
  await scaler.read(GROUP);
  pool.resize(170);
  await nodes.join(pool.live().slice(90));
  pool.lies.reading = 90;
  pool.listed = () => pool.all().slice(80);
  await addOne(scaler);
  expect(pool.lost).toBe(0);
});
