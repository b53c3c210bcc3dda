/** The guard shares the autoscaler's quota. Throttling of that quota slows all of its own calls, and never the caller's. */
import { describe, expect, test } from 'vitest';
import { armError } from '../../src/simulator/azure/arm.ts';
import type { Fleet } from '../../src/simulator/fleet.ts';
import { GROUP } from '../support/stage.ts';
import { addOne, type CloudName, isRead, MINUTE, outcomeOf, scene, tally } from './support.ts';

function addGroups(fleet: Fleet, count: number) {
  return Array.from({ length: count }, (_, index) => fleet.add(`group-${index}`, 3));
}

test('on AWS, ten lowered groups that meet Throttling cost at most 10 calls in 15 s', async () => {
  const { scaler, fleet, pool, cloud, clock } = await scene('AWS', { instances: 3 });
  const pools = addGroups(fleet, 10);
  for (const each of pools) {
    each.quota = 3;
    each.resize(5);
    await scaler.read(each.name);
  }
  for (const { name } of pools) await scaler.write(name, 3, 5);
  pool.lies.throttled = true;
  const before = cloud.calls.length;
  await clock.wait(15_000);
  expect(cloud.calls.length - before).toBeLessThanOrEqual(10);
});

describe.for(['AWS', 'Azure Uniform', 'gRPC', 'Cluster API'] satisfies CloudName[])('on %s', (name) => {
  /** 30 known groups, and a cloud that has just throttled one of the caller's reads. */
  async function throttled() {
    const staged = await scene(name, { instances: 3 });
    const { scaler, fleet, clock, front } = staged;
    // The simulator throttles as Compute does, which is about one set. This is about the whole subscription.
    const ofSubscription = armError(429, 'SubscriptionRequestsThrottled', 'Too many requests.', { 'retry-after': '1' });
    if (name === 'Azure Uniform') {
      front.hook = (_, truth) => truth().then((answer) => (answer.status === 429 ? ofSubscription : answer));
    }
    const pools = [staged.pool, ...addGroups(fleet, 29)];
    for (const each of pools) await scaler.read(each.name);
    await clock.pass(MINUTE, 15_000);
    const throttle = (on: boolean) => pools.forEach((each) => (each.lies.throttled = on));
    throttle(true);
    await scaler.read(GROUP).catch(() => {});
    return { ...staged, pools, throttle };
  }

  test("a caller's throttled read slows the censuses of every group", async () => {
    const { scaler, pools, cloud, clock, throttle } = await throttled();
    const before = cloud.calls.length;
    const writes = Promise.allSettled(pools.map((each) => scaler.write(each.name, 1, 3)));
    await clock.wait(4000);
    const calls = cloud.calls.length - before;
    throttle(false);
    await clock.pass(3 * MINUTE, 15_000);
    await writes;
    expect(pools.filter(({ lost }) => lost > 0).length).toBe(0);
    expect(calls).toBeLessThan(pools.length);
  });

  test("the caller's next read does not wait for that", async () => {
    const { scaler, clock, throttle } = await throttled();
    clock.frozen = true;
    throttle(false);
    expect(await scaler.read(GROUP).finally(() => (clock.frozen = false))).toBe(3);
  });

  test('a scale-up passes once the throttling is over', async () => {
    const { scaler, pool, clock, throttle } = await throttled();
    throttle(false);
    await clock.pass(MINUTE, 15_000);
    await addOne(scaler);
    expect(tally(pool)).toEqual({ running: 4, lost: 0 });
  });
});

describe('on Azure, when a subscription-wide 429 asks for 60 s', () => {
  const TOO_MANY = armError(429, 'SubscriptionRequestsThrottled', 'Too many requests.', { 'retry-after': '60' });

  test.for(['a census', "the caller's read"])('of %s, no group asks again before then', async (first) => {
    const { scaler, fleet, pool, clock, front } = await scene('Azure Uniform');
    const others = addGroups(fleet, 3);
    await scaler.read(GROUP);
    const until = clock.now() + MINUTE;
    let turnedAway = 0;
    front.hook = (asked, truth) => (isRead(asked) && clock.now() < until ? (turnedAway++, TOO_MANY) : truth());

    const calls: Promise<unknown>[] = [first === 'a census' ? scaler.write(GROUP, 1, 90) : scaler.read(GROUP)];
    calls.push(...others.map(({ name }) => clock.wait(1000).then(() => scaler.write(name, 1, 3))));
    await Promise.all([Promise.allSettled(calls), clock.wait(2000).then(() => clock.pass(70_000))]);
    expect(await outcomeOf(scaler.write(GROUP, 91, 90))).toBe('passes');
    expect({ turnedAway, lost: [pool, ...others].map(({ lost }) => lost) }).toEqual({
      turnedAway: 1,
      lost: [0, 0, 0, 0],
    });
  });
});
