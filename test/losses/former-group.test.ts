/** Instances that came from a group which nobody reads any more. What that group once listed proves nothing now. */
import { expect, test } from 'vitest';
import { witnessed } from '../harm/support.ts';
import { GROUP } from '../support/stage.ts';
import { addOne, MINUTE, tally } from './support.ts';

test.for([false, true])('on AWS, an empty list loses no Ready Node (moved from another group: %s)', async (moved) => {
  const { scaler, fleet, pool, clock } = await witnessed('AWS');
  if (moved) {
    // The same 90 instances, before they were attached to `gpu-pool` and their old group was deleted.
    fleet.pools.set('old-pool', Object.assign(Object.create(pool), { name: 'old-pool', uid: 'old' }));
    expect(await scaler.read('old-pool')).toBe(90);
    fleet.pools.delete('old-pool');
  }
  expect(await scaler.read(GROUP)).toBe(90);
  clock.skip(60 * MINUTE);
  await clock.wait(5000);
  expect(await scaler.read(GROUP)).toBe(90);

  pool.lies = { reading: 0, listed: 0 };
  const { served } = await addOne(scaler);
  expect({ served, ...tally(pool) }).toEqual({ served: 90, running: 91, lost: 0 });
});
