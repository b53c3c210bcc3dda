/** What networks and callers do, on every provider. Whatever happens, no instance is lost and the guard recovers. */
import { describe, expect, test, vi } from 'vitest';
import { rig as aws } from '../../src/simulator/aws/index.ts';
import { rig as azure } from '../../src/simulator/azure/index.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import { rig as grpc } from '../../src/simulator/grpc/index.ts';
import { fastClock } from '../support/fast-clock.ts';
import { GROUP, skippingClock, startCloud, startGuard } from '../support/stage.ts';
import { tamper } from '../support/tamper.ts';

const WRITE = /^(PUT|PATCH|SetDesiredCapacity|NodeGroupIncreaseSize)/;
const PATIENTLY = { timeout: 30_000, interval: 100 };

describe.each(Object.entries({ azure, aws, grpc, 'cluster-api': clusterApi }))('%s', (provider, rig) => {
  /** The autoscaler, a relay, the guard, a relay and the cloud, with one good reading behind them. */
  async function chain(settings = {}, clock = skippingClock()) {
    const { cloud, pool } = await startCloud(rig, { delays: { list: 30_000 }, clock });
    const behind = await tamper(cloud.url);
    const guard = await startGuard({ provider, ...cloud.settings, upstream: behind.url, ...settings }, clock);
    const before = await tamper(guard.url);
    const scaler = rig.scaler(before.url);
    const outcomes = () => guard.events.flatMap((event) => (event.type === 'write' ? [event.outcome] : []));
    await vi.waitFor(
      async () => expect([await scaler.read(GROUP), guard.guard.find(GROUP)!.trusted]).toEqual([90, 90]),
      PATIENTLY,
    );

    async function recovers() {
      behind.heal();
      pool.lies = {};
      clock.skip(3 * 60_000);
      const size = pool.target;
      await vi.waitFor(async () => expect(await scaler.read(GROUP)).toBe(size), PATIENTLY);
      await vi.waitFor(() => scaler.write(GROUP, size + 1, pool.target), PATIENTLY);
      expect([pool.target, pool.lost]).toEqual([size + 1, 0]);
    }
    return { cloud, pool, behind, before, scaler, outcomes, recovers };
  }

  test.for(['reset', 'stall', 'half'] as const)('a %s during the census stops the write', async (fault) => {
    const { pool, behind, scaler, recovers } = await chain({ upstreamTimeout: '2s' }, fastClock());
    pool.lies.reading = 0;
    behind.fault = () => fault;
    const [read, write] = await Promise.allSettled([scaler.read(GROUP), scaler.write(GROUP, 1, 0)]);
    expect(read).toMatchObject(provider === 'grpc' ? { value: 90 } : { reason: { kind: 'error' } });
    expect(write).toMatchObject({ reason: { kind: 'unverifiable' } });
    expect(pool.target).toBe(90);
    await recovers();
  });

  test.for(['half', 'mute'] as const)('a raise whose reply is %s goes out once, and still settles', async (fault) => {
    const { cloud, pool, behind, scaler, outcomes, recovers } = await chain({ upstreamTimeout: '2s' });
    behind.fault = () => (outcomes().includes('forwarded') ? fault : undefined);
    await expect(scaler.write(GROUP, 95, 90)).rejects.toThrow();
    expect(cloud.calls.filter((call) => WRITE.test(call))).toHaveLength(1);
    expect(pool.target).toBe(95);
    behind.heal();
    await vi.waitFor(() => expect(scaler.write(GROUP, 90, 95)).rejects.toMatchObject({ kind: 'refused' }), PATIENTLY);
    await recovers();
  });

  test('a storm of throttled calls', async () => {
    const { pool, scaler, outcomes, recovers } = await chain({}, fastClock());
    pool.lies = { throttled: true, reading: 0 };
    const reads = Array.from({ length: 50 }, () => scaler.read(GROUP).catch(() => 90));
    await Promise.allSettled(Array.from({ length: 20 }, () => scaler.write(GROUP, 1, 0)));
    expect(new Set(await Promise.all(reads))).toEqual(new Set([90]));
    expect(outcomes()).toEqual(Array(20).fill('unverifiable'));
    await recovers();
  });

  test.for([
    ['the census', 'unverifiable', 90],
    ['the write', 'forwarded', 95],
  ] as const)('a caller that hangs up during %s', async ([during, outcome, target]) => {
    const { pool, behind, before, scaler, outcomes, recovers } = await chain();
    let failed: Promise<unknown> | undefined;
    behind.gate = async () => {
      if (during === 'the write' && outcomes().length === 0) return;
      behind.gate = async () => {};
      before.heal();
      await failed;
      // One more turn of the event loop, in which the guard sees its side close.
      await new Promise((resolve) => setTimeout(resolve, 50));
    };
    failed = expect(scaler.write(GROUP, 95, 90)).rejects.toThrow();
    await failed;
    await vi.waitFor(() => expect([outcomes(), pool.target]).toEqual([[outcome], target]), PATIENTLY);
    await recovers();
  });

  test('racing writes and deletes', async () => {
    const { pool, scaler, outcomes, recovers } = await chain();
    const targets = [99, 85, 93, 1, 104, 91, 96, 89, 100, 92];
    const doomed = pool.running().slice(-2);
    await Promise.allSettled([
      ...targets.map((target) => scaler.write(GROUP, target, 90)),
      ...doomed.map(({ id }) => scaler.remove(GROUP, [id])),
    ]);
    expect(outcomes()).toContain('forwarded');
    expect(outcomes()).toContainEqual(expect.stringMatching(/refused|deferred|clamped/));
    expect(pool.lost).toBe(0);
    await recovers();
  });
});
