import { describe, expect, test, vi } from 'vitest';
import { awsError } from '../../src/simulator/aws/auto-scaling.ts';
import { GROUP } from '../support/stage.ts';
import { awsStage, MINUTE } from './support.ts';

/** A target of 600 over 90 instances, whose raise has settled. */
async function unfilled(...setup: Parameters<typeof awsStage>) {
  const staged = await awsStage(...setup);
  staged.pool.quota = 90;
  await staged.scaler.write(GROUP, 600, 90);
  staged.clock.skip(3 * MINUTE);
  const originals = () => staged.pool.running().filter(({ id }) => id < 90).length;
  return { ...staged, originals, lateLaunches: () => staged.events.filter(({ type }) => type === 'late-launch') };
}

test('an unfilled target of 600 over 90 instances goes back to 90, and no lower', async () => {
  const { scaler, pool } = await unfilled();
  expect(await scaler.read(GROUP)).toBe(600);
  await expect(scaler.write(GROUP, 89, 600)).rejects.toMatchObject({ kind: 'refused' });
  await scaler.write(GROUP, 90, 600);
  expect([await scaler.read(GROUP), pool.running().length, pool.lost]).toEqual([90, 90, 0]);
});

describe('a launch that is under way but not listed', () => {
  const world = { delays: { list: 30_000, boot: 30_000 } };

  test('without the guard, lowering the target ends an old instance', async () => {
    const { direct, pool, originals } = await unfilled({}, world);
    pool.quota = 91;
    await direct.write(GROUP, 90, 600);
    expect([originals(), pool.lost]).toEqual([89, 1]);
  });

  test('the guard defers the lowering until the instance shows', async () => {
    const { scaler, pool, clock, metric, originals } = await unfilled({}, world);
    pool.quota = 91;
    await expect(scaler.write(GROUP, 90, 600)).rejects.toThrow('deferred');
    expect(await metric(`writes_total{group="${GROUP}",outcome="deferred"}`)).toBe(1);
    clock.skip(MINUTE);
    await expect(scaler.write(GROUP, 90, 600)).rejects.toThrow('1 would be deleted');
    await scaler.write(GROUP, 91, 600);
    expect([originals(), pool.target, pool.lost]).toEqual([90, 91, 0]);
  });

  test('unreadable activities hold back a lowering, but no raise', async () => {
    const { scaler, garble, pool } = await unfilled();
    for (const answer of [awsError(400, 'Throttling', 'Rate exceeded'), '']) {
      garble.DescribeScalingActivities = () => answer;
      await expect(scaler.write(GROUP, 90, 600)).rejects.toThrow('deferred');
    }
    await scaler.write(GROUP, 601, 600);
    expect(pool.target).toBe(601);
  });
});

describe('a launch that lands with the write', () => {
  const race = () => ({ lateLaunches: 2, scaleInDelay: 75_000 });

  test('without the guard, AWS ends old instances', async () => {
    const { direct, clock, pool, originals } = await unfilled({}, {}, race());
    await direct.write(GROUP, 90, 600);
    clock.skip(2 * MINUTE);
    await direct.read(GROUP);
    expect([originals(), pool.lost]).toEqual([88, 2]);
  });

  test('the guard raises the target, and none is lost', async () => {
    const staged = await unfilled({}, {}, race());
    const { scaler, clock, pool, originals, lateLaunches } = staged;
    await scaler.write(GROUP, 90, 600);
    await vi.waitFor(() => expect(lateLaunches()).toMatchObject([{ restored: true }]), 20_000);
    clock.skip(2 * MINUTE);
    expect([await scaler.read(GROUP), pool.target, originals(), pool.lost]).toEqual([92, 92, 90, 0]);
  });

  test('in observe mode it only reports', async () => {
    const { scaler, pool, writes, lateLaunches } = await unfilled({ mode: 'observe' }, {}, race());
    await scaler.write(GROUP, 90, 600);
    await vi.waitFor(() => expect(lateLaunches()).toMatchObject([{ restored: false }]), 20_000);
    expect([pool.target, writes().length]).toEqual([90, 2]);
  });
});

test('an endpoint that has no activities does not defer a lowering for ever', async () => {
  const { scaler, pool, garble } = await unfilled();
  garble.DescribeScalingActivities = () => awsError(400, 'InvalidAction', 'Unknown action.');
  await scaler.write(GROUP, 90, 600);
  expect([pool.target, pool.lost]).toEqual([90, 0]);
});
