/** What it costs to meet 200 groups at once, as a guard does at each start. */
import { describe, expect, test } from 'vitest';
import { AWS_QUOTA, awsRig } from '../../src/simulator/aws/index.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { AZURE_QUOTAS } from '../../src/simulator/azure/quotas.ts';
import type { Rig } from '../../src/simulator/rig.ts';
import { form, post } from '../aws/support.ts';
import { GROUP } from '../support/stage.ts';
import { type CloudName, MINUTE, outcomeOf, scene, tally } from './support.ts';

async function crowded(name: CloudName, rig?: Rig) {
  const staged = await scene(name, { instances: 5, rig });
  for (let index = 1; index < 200; index += 1) staged.fleet.add(`group-${index}`, 5);
  return staged;
}

describe('on AWS, whose reply lists the instances', () => {
  /** Every group's size, in the autoscaler's two calls. */
  async function readAll(url: string, more = {}) {
    let text = '';
    for (const page of [{}, { NextToken: 100 }] as Record<string, number>[]) {
      text += (await post(url, form('DescribeAutoScalingGroups', { MaxRecords: 100, ...page, ...more }))).text;
    }
    return [...text.matchAll(/<DesiredCapacity>(\d+)/g)].map(([, size]) => Number(size));
  }
  const FIVES = Array.from({ length: 200 }, () => 5);

  test('the guard makes at most 5 calls of its own', async () => {
    const { url, cloud, clock } = await crowded('AWS');
    expect(await readAll(url)).toEqual(FIVES);
    await clock.pass(MINUTE);
    expect(cloud.calls.length - 2).toBeLessThanOrEqual(5);
  });

  test('no call is throttled', async () => {
    const { url, cloud, clock } = await crowded('AWS', awsRig({ quota: AWS_QUOTA }));
    await readAll(url);
    await clock.pass(MINUTE);
    expect(cloud.throttled!.length).toBe(0);
  });

  test.for([true, false])('one wrong size among them is corrected, with IncludeInstances %s', async (listed) => {
    const { url, pool } = await crowded('AWS');
    pool.lies.reading = 0;
    expect(await readAll(url, { IncludeInstances: listed })).toEqual(FIVES);
  });

  test('a write is still judged on a census of its own', async () => {
    const { url, scaler, pool } = await crowded('AWS');
    await readAll(url);
    pool.resize(10);
    const outcome = await outcomeOf(scaler.write(GROUP, 6, 5));
    expect({ outcome, ...tally(pool) }).toEqual({ outcome: 'refused', running: 10, lost: 0 });
  });
});

describe('on Azure, where each set needs two calls', () => {
  const rig = azureRig({ quotas: AZURE_QUOTAS, pageSize: 1000 });

  test('no call is throttled, and in the end every set is known', async () => {
    const { scaler, cloud, clock, metric } = await crowded('Azure Uniform', rig);
    for (let minute = 0; minute < 3; minute += 1) {
      await scaler.read(GROUP);
      await clock.wait(3000);
      await clock.pass(MINUTE, 2000);
    }
    expect([cloud.throttled!.length, await metric('group_floor{group="group-199"}')]).toEqual([0, 5]);
  });

  test('a wrong size and a write go ahead of the other sets', async () => {
    const { scaler, fleet } = await crowded('Azure Uniform', rig);
    const last = fleet.pools.get('group-199')!;
    last.lies.reading = 0;
    const served = await scaler.read(last.name);
    const outcome = await outcomeOf(scaler.write(last.name, served + 1, served));
    expect({ served, outcome, ...tally(last) }).toEqual({ served: 5, outcome: 'passes', running: 6, lost: 0 });
  });
});
