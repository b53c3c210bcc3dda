/** A raise or a launch holds a lowering back only for as long as an instance may be unlisted. */
import { describe, expect, test } from 'vitest';
import { awsStage } from '../aws/support.ts';
import { GROUP, scratch, startCloud, startGuard } from '../support/stage.ts';
import { addOne, type CloudName, CLOUDS, MINUTE, outcomeOf } from './support.ts';

describe.for(['AWS', 'Azure Uniform', 'gRPC', 'Cluster API'] satisfies CloudName[])(
  'on %s, a raise to 120 that was saved by a clock an hour fast',
  (name) => {
    const [provider, rig] = CLOUDS[name];

    async function restarted(room: number) {
      const { pool, cloud, clock } = await startCloud(rig, { delays: { list: MINUTE } });
      const settings = { provider, ...cloud.settings, stateDir: scratch() };
      const first = await startGuard(settings, { ...clock, now: () => clock.now() + 60 * MINUTE });
      pool.quota = room;
      await rig.scaler(first.url).write(GROUP, 120, await rig.scaler(first.url).read(GROUP));
      await first.stop();
      return { pool, clock, scaler: rig.scaler((await startGuard(settings, clock)).url) };
    }

    test('is over after settle', async () => {
      const { scaler, pool, clock } = await restarted(90);
      await scaler.read(GROUP);
      clock.skip(2 * MINUTE + 1000);
      pool.resize(90);
      pool.quota = Infinity;
      expect([(await addOne(scaler)).served, pool.live().length]).toEqual([90, 91]);
    });

    test('still keeps its unlisted instances', async () => {
      const { scaler, pool } = await restarted(Infinity);
      pool.lies.reading = 90;
      await addOne(scaler);
      expect(pool.lost).toBe(0);
    });
  },
);

describe('on AWS, with a target of 100 and a 91st instance that waits for a lifecycle hook', () => {
  async function lowering(target: number, list: number) {
    const { scaler, pool, garble } = await awsStage({ settle: '0' }, { delays: { list, boot: 60 * MINUTE } });
    garble.DescribeAutoScalingGroups = (body) => body.replaceAll('>Pending<', '>Pending:Wait<');
    garble.DescribeScalingActivities = (body) => body.replaceAll('>InProgress<', '>MidLifecycleAction<');
    pool.quota = 91;
    pool.resize(100);
    const outcome = await outcomeOf(scaler.write(GROUP, target, await scaler.read(GROUP)));
    return { outcome, target: pool.target, instances: pool.live().length, lost: pool.lost };
  }

  test('a lowering to 91 passes once it is listed', async () => {
    expect(await lowering(91, 0)).toEqual({ outcome: 'passes', target: 91, instances: 91, lost: 0 });
  });

  test.for([
    ['listed', 0],
    ['not listed yet', MINUTE],
  ] as const)('a lowering to 90 does not, while it is %s', async ([, list]) => {
    expect(await lowering(90, list)).toEqual({ outcome: 'refused', target: 100, instances: 91, lost: 0 });
  });
});
