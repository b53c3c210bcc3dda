/** Lowering an AWS target past slots that are still being filled. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { awsResult, paramsIn } from '../../src/simulator/aws/auto-scaling.ts';
import { awsStage } from '../aws/support.ts';
import { PATIENT } from '../kubernetes/fake-api.ts';
import { GROUP } from '../support/stage.ts';
import { hurry, MINUTE, outcomeOf, tally } from './support.ts';

/** A target of 100 over 90 instances, with no room for more. */
async function unfilled(...setup: Parameters<typeof awsStage>) {
  const staged = await awsStage(...setup);
  staged.pool.quota = 90;
  staged.pool.resize(100);
  await staged.scaler.read(GROUP);
  return staged;
}

describe('a launch that lands after a lowering', () => {
  test('the guard writes nothing of its own once a larger size has been reported', async () => {
    const { scaler, pool, clock, writes } = await unfilled();
    hurry(clock);
    await scaler.write(GROUP, 90, 100);
    pool.quota = Infinity;
    pool.resize(120);
    expect(await scaler.read(GROUP)).toBe(120);

    // Just what a late launch looks like.
    pool.lies = { reading: 90, listed: 91 };
    for (let round = 0; round < 10; round += 1) {
      clock.skip(2000);
      await sleep(100);
    }
    expect({ writes: writes().length, ...tally(pool) }).toEqual({ writes: 1, running: 120, lost: 0 });
  });

  test('a launch that lands with the lowering is kept', async () => {
    const { scaler, pool, clock } = await unfilled({}, {}, { lateLaunches: 1, scaleInDelay: 75_000 });
    hurry(clock);
    await scaler.write(GROUP, 90, 100);
    await expect.poll(() => pool.target, PATIENT).toBe(91);
    clock.skip(2 * MINUTE);
    expect({ served: await scaler.read(GROUP), ...tally(pool) }).toEqual({ served: 91, running: 91, lost: 0 });
  });
});

describe('when the first page of activities is empty and has a NextToken', () => {
  async function paged() {
    const staged = await unfilled({}, { delays: { list: 30_000, boot: 30_000 } });
    const empty = awsResult('DescribeScalingActivities', { Activities: [], NextToken: '0' });
    staged.garble.DescribeScalingActivities = (body, asked) => (paramsIn(asked).has('NextToken') ? body : empty);
    return staged;
  }

  test('an unfinished launch on the second defers a lowering', async () => {
    const { scaler, pool, metric } = await paged();
    pool.quota = 91;
    const outcome = await outcomeOf(scaler.write(GROUP, 90, 100));
    expect({ outcome, ...tally(pool) }).toEqual({ outcome: 'refused', running: 90, lost: 0 });
    expect(await metric(`writes_total{group="${GROUP}",outcome="deferred"}`)).toBe(1);
  });

  test('launches that have all ended let it pass', async () => {
    const { scaler, pool } = await paged();
    await scaler.write(GROUP, 90, 100);
    expect({ target: pool.target, ...tally(pool) }).toEqual({ target: 90, running: 90, lost: 0 });
  });
});
