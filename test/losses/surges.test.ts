/** Signs of a surge where the group stands at its target, met by a guard with no history and a size of 0. */
import { describe, expect, test } from 'vitest';
import { awsResult } from '../../src/simulator/aws/auto-scaling.ts';
import { instanceId } from '../../src/simulator/aws/index.ts';
import { awsStage } from '../aws/support.ts';
import { azure } from '../azure/support.ts';
import { GROUP } from '../support/stage.ts';
import { guardedCluster } from './machines.ts';
import { addOne, MINUTE, tally } from './support.ts';

describe('on AWS', () => {
  const SPOT = 'an instance was taken out of service in response to an EC2 Spot Instance interruption notice';
  const REBALANCE = 'an instance was launched in response to an EC2 instance rebalance recommendation';

  /** Finished activities on five instances, from the id `first` on. */
  function five(what: string, cause: string, first: number, at: number) {
    const StartTime = new Date(at).toISOString();
    return Array.from({ length: 5 }, (_, index) => ({
      ActivityId: `activity-${first + index}`,
      AutoScalingGroupName: GROUP,
      Description: `${what} EC2 instance: ${instanceId(first + index)}`,
      Cause: `At ${StartTime} ${cause}.`,
      StartTime,
      EndTime: new Date(at + 30_000).toISOString(),
      StatusCode: 'Successful',
    }));
  }

  test('replacements for spot instances that have already gone are no surge', async () => {
    const { scaler, pool, garble, clock } = await awsStage();
    const at = clock.now() - MINUTE;
    const Activities = [...five('Launching a new', REBALANCE, 85, at + 1000), ...five('Terminating', SPOT, 500, at)];
    garble.DescribeScalingActivities = () => awsResult('DescribeScalingActivities', { Activities });
    pool.lies.reading = 0;
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 90, running: 91, lost: 0 });
  });

  test('replacements that stand above the target are one', async () => {
    const { scaler, pool, garble, clock } = await awsStage({}, { instances: 95 }, { scaleInDelay: 10 * MINUTE });
    pool.target = 90;
    const Activities = five('Launching a new', REBALANCE, 90, clock.now() - MINUTE);
    garble.DescribeScalingActivities = () => awsResult('DescribeScalingActivities', { Activities });
    expect(await addOne(scaler)).toEqual({ served: 90, outcome: 'passes' });
    expect([pool.target, pool.lost]).toEqual([91, 0]);
  });
});

describe('on Azure, in a set that overprovisions', () => {
  /** 80 VMs run, and ten more are being created with two spares. */
  async function growing() {
    const staged = await azure({ overprovision: true }, {}, { instances: 80, delays: { boot: 10 * MINUTE } });
    staged.pool.resize(90);
    return staged;
  }

  test('VMs that are being created are not all taken for spares', async () => {
    const { scaler, pool } = await growing();
    pool.lies.reading = 0;
    expect((await addOne(scaler)).outcome).toBe('passes');
    expect(tally(pool)).toEqual({ running: 80, lost: 0 });
  });

  test('the spares above a true size do not raise it', async () => {
    const { scaler, pool } = await growing();
    expect(await addOne(scaler)).toEqual({ served: 90, outcome: 'passes' });
    expect([pool.target, pool.lost]).toEqual([91, 0]);
  });
});

describe('on Cluster API, in a rollout with a maxSurge of 3', () => {
  async function rolling(replicas: number) {
    const guarded = await guardedCluster('abcdefghij', { maxSurge: 3 });
    for (const name of 'ghij') guarded.cluster.machine(name).set = 'next';
    guarded.cluster.replicas = replicas;
    return guarded;
  }

  test('a surge that is allowed but not in use is not taken off the Machines', async () => {
    const { cluster, read, scale } = await rolling(10);
    cluster.reading = 0;
    await scale((await read()) + 1);
    cluster.reconcile();
    expect({ replicas: cluster.replicas, running: cluster.running() }).toEqual({ replicas: 11, running: 'abcdefghij' });
  });

  test('a surge that is in use does not raise the size', async () => {
    const { read, scale } = await rolling(7);
    expect([await read(), await scale(8)]).toEqual([7, 200]);
  });
});
