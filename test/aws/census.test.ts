import type { Activity } from '@aws-sdk/client-auto-scaling';
import { describe, expect, test } from 'vitest';
import { isLaunching, launchedAhead, wasDetached } from '../../src/providers/aws/activities.ts';
import { instancesOf, Zones } from '../../src/providers/aws/instances.ts';
import { awsResult } from '../../src/simulator/aws/auto-scaling.ts';
import { instanceId } from '../../src/simulator/aws/index.ts';
import { GROUP } from '../support/stage.ts';
import { awsStage, MINUTE } from './support.ts';

const SCALING = 'an instance was started in response to a difference between desired and actual capacity';
const REBALANCE = "an instance was launched to aid in balancing the group's zones";
const REFRESH = 'in response to an instance refresh';
const NOW = Date.now();

function activity(verb: string, id: string, Cause = SCALING, StatusCode = 'Successful', age = 0) {
  const time = new Date(NOW - age);
  return { Description: `${verb} EC2 instance: ${id}`, Cause, StatusCode, StartTime: time, EndTime: time } as Activity;
}

function history(...activities: Activity[]) {
  return () => awsResult('DescribeScalingActivities', { Activities: JSON.parse(JSON.stringify(activities)) });
}

describe('weights', () => {
  test('10 instances of weight 4 refuse a write of 20', async () => {
    const { scaler, direct, pool } = await awsStage({}, { instances: 10, weight: 4 });
    await expect(scaler.write(GROUP, 20, 40)).rejects.toThrow('it has 10 instances (40 units)');
    await scaler.remove(GROUP, [0]);
    expect([await scaler.read(GROUP), pool.lost]).toEqual([36, 0]);
    await direct.write(GROUP, 20, 36);
    expect(pool.lost).toBe(4);
  });

  test('a total that rests above the target is left alone', async () => {
    const { scaler, pool } = await awsStage({}, { instances: 1, weight: 12 });
    pool.target = 5;
    expect(await scaler.read(GROUP)).toBe(5);
    await expect(scaler.write(GROUP, 0, 5)).rejects.toMatchObject({ kind: 'refused' });
    await scaler.write(GROUP, 6, 5);
    expect([await scaler.read(GROUP), pool.running().length, pool.lost]).toEqual([6, 1, 0]);
  });

  test('a group whose units cannot be worked out is read as it is, and is unverifiable', async () => {
    const { scaler, garble, writes } = await awsStage();
    garble.DescribeAutoScalingGroups = (body) =>
      body.replace('<Tags>', '<DesiredCapacityType>vcpu</DesiredCapacityType><Tags>');
    expect(await scaler.read(GROUP)).toBe(90);
    const message = expect.stringContaining('sized in vcpu');
    await expect(scaler.write(GROUP, 91, 90)).rejects.toMatchObject({ kind: 'unverifiable', message });
    expect(writes()).toEqual([]);
  });

  test("an instance without a weight takes its type's, and is never guessed at", () => {
    const MixedInstancesPolicy = { LaunchTemplate: { Overrides: [{ InstanceType: 'big', WeightedCapacity: '8' }] } };
    const weigh = (row: object) =>
      instancesOf({ MixedInstancesPolicy, Instances: [{ InstanceId: 'i-1', ...row }] }, new Zones())[0]!.weight;
    expect(weigh({ InstanceType: 'big' })).toBe(8);
    expect(weigh({ InstanceType: 'big', WeightedCapacity: '2' })).toBe(2);
    for (const row of [{ InstanceType: 'other' }, { WeightedCapacity: '' }, { WeightedCapacity: '0' }]) {
      expect(() => weigh(row)).toThrow('no usable weight');
    }
  });
});

test('every state holds a slot, but for those that are known not to', () => {
  const leaving = ['Terminating', 'Terminating:Retained', 'Terminated', 'Detaching', 'Detached'];
  leaving.push('EnteringStandby', 'Standby', 'Warmed:Running');
  const states = [...leaving, 'InService', 'Pending:Wait', 'Quarantined', 'ReplacingRootVolume', 'StandbyNew', ''];
  const Instances = states.map((LifecycleState) => ({ InstanceId: `_${LifecycleState}`, LifecycleState }));
  const found = instancesOf({ Instances }, new Zones()).filter(({ status }) => status !== 'counts');
  expect(found.map(({ id }) => id.slice(1))).toEqual(leaving);
});

describe('surge', () => {
  test.each([
    [REBALANCE, 90],
    [SCALING, 92],
  ])('two instances above a target of 90, because %s, read as %i', async (cause, size) => {
    const { scaler, pool, garble } = await awsStage({}, {}, { scaleInDelay: 10 * MINUTE });
    const extra = [pool.launch(), pool.launch()];
    garble.DescribeScalingActivities = history(...extra.map(({ id }) => activity('Launching', instanceId(id), cause)));
    expect(await scaler.read(GROUP)).toBe(size);
    await expect(scaler.write(GROUP, size - 1, size)).rejects.toMatchObject({ kind: 'refused' });
    await scaler.write(GROUP, size + 1, size);
    expect([pool.target, pool.lost]).toEqual([size + 1, 0]);
  });

  const ahead = activity('Launching', 'i-1', REFRESH);
  test.each([
    ['a replacement that went first', [ahead], 3],
    ['its old instance going', [activity('Terminating', 'i-0', REFRESH, 'InProgress'), ahead], 0],
    ['an old instance that went first', [ahead, activity('Terminating', 'i-0', REFRESH)], 0],
    ['an earlier scale-in', [ahead, activity('Terminating', 'i-0')], 3],
    [
      'a named delete since',
      [activity('Terminating', 'i-0', 'taken out of service in response to a user request'), ahead],
      3,
    ],
    ['a replacement from long ago', [activity('Launching', 'i-1', REFRESH, 'Successful', 16 * MINUTE)], 0],
    ['a failed replacement', [activity('Launching', 'i-1', REFRESH, 'Failed')], 0],
    ['a replacement that is not listed', [activity('Launching', 'i-2', REFRESH)], 0],
    ['an alarm named after a load balancer', [activity('Launching', 'i-1', 'alarm rebalance-load-balancer')], 0],
  ])('%s', (_, activities, surge) => {
    expect(launchedAhead(activities, [{ id: 'i-1', weight: 3, status: 'counts' as const }], NOW)).toBe(surge);
  });
});

test.each([
  ['an unfinished launch', [activity('Launching a new', '', SCALING, 'WaitingForSpotInstanceId')], true],
  ['a launch that ended after the list was made', [activity('Launching', 'i-2')], true],
  ['a listed launch', [activity('Launching', 'i-1')], false],
  ['a launch that was terminated since', [activity('Terminating', 'i-2'), activity('Launching', 'i-2')], false],
  ['an old launch', [activity('Launching', 'i-2', SCALING, 'Successful', 3 * MINUTE)], false],
  ['a failed launch', [activity('Launching', '', SCALING, 'Failed')], false],
  ['a launch into the warm pool', [activity('Launching into warm pool', 'i-2', SCALING, 'InProgress')], false],
])('%s, as a launch under way', (_, activities, launching) => {
  expect(isLaunching(activities, [{ id: 'i-1', weight: 1, status: 'counts' as const }], NOW)).toBe(launching);
});

describe('probes', () => {
  test('a detached instance is released at once, and one that is merely gone is not', async () => {
    const { scaler, pool, garble } = await awsStage();
    await scaler.read(GROUP);
    pool.evict(2);
    garble.DescribeScalingActivities = history(activity('Detaching', instanceId(0)));
    expect(await scaler.read(GROUP)).toBe(89);
  });

  test('a detach counts only while it is the last word on the instance', () => {
    const detach = activity('Detaching', 'i-1');
    expect(wasDetached('i-1', [detach])).toBe(true);
    expect(wasDetached('i-1', [activity('Attaching an existing', 'i-1'), detach])).toBe(false);
    expect(wasDetached('i-1', [activity('Detaching', 'i-1', '', 'Failed'), activity('Detaching', 'i-12')])).toBe(false);
  });

  test.each([
    ['find the instances', undefined],
    ['come back blank', () => ''],
  ])('an empty list is never believed while probes %s', async (_, rewrite) => {
    const { scaler, pool, clock, garble } = await awsStage();
    await scaler.read(GROUP);
    pool.lies = { reading: 0, listed: 0 };
    garble.DescribeAutoScalingInstances = rewrite;
    for (let round = 0; round < 3; round++, clock.skip(3 * MINUTE)) expect(await scaler.read(GROUP)).toBe(90);
  });

  test('a role with neither optional permission works, and says each once', async () => {
    const denied = ['DescribeAutoScalingInstances', 'DescribeScalingActivities'];
    const { scaler, pool, clock, logs } = await awsStage({}, {}, { denied });
    await scaler.remove(GROUP, [89]);
    pool.lies.reading = 0;
    expect(await scaler.read(GROUP)).toBe(89);
    pool.lies = {};
    pool.evict(9);
    expect(await scaler.read(GROUP)).toBe(89);
    clock.skip(3 * MINUTE);
    expect(await scaler.read(GROUP)).toBe(80);
    expect(logs.filter(({ event }) => event === 'permission-denied').map(({ action }) => action)).toEqual(denied);
  });
});

test('a scale-up of a group at rest costs one call of the guard', async () => {
  const { scaler, cloud } = await awsStage();
  await scaler.write(GROUP, 91, 90);
  expect(cloud.calls).toEqual(['DescribeAutoScalingGroups', 'SetDesiredCapacity']);
});

test('a census follows pages, but not in a loop', async () => {
  const { scaler, garble, pool } = await awsStage();
  const empty = awsResult('DescribeAutoScalingGroups', { AutoScalingGroups: [], NextToken: '0' });
  garble.DescribeAutoScalingGroups = (body, asked) => (asked.body.includes('NextToken') ? body : empty);
  await scaler.write(GROUP, 91, 90);
  garble.DescribeAutoScalingGroups = () => empty;
  await expect(scaler.write(GROUP, 92, 91)).rejects.toThrow('form a loop');
  expect(pool.target).toBe(91);
});
