/** The simulated clouds' API quotas, with no guard before them. */
import { describe, expect, test } from 'vitest';
import { AWS_QUOTA, awsRig } from '../../src/simulator/aws/index.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { setId } from '../../src/simulator/azure/models.ts';
import { AZURE_QUOTAS } from '../../src/simulator/azure/quotas.ts';
import type { Rig } from '../../src/simulator/rig.ts';
import { form, post } from '../aws/support.ts';
import { send, SET } from '../azure/support.ts';
import { fastClock } from '../support/fast-clock.ts';
import { GROUP, startCloud } from '../support/stage.ts';

function frozen(rig: Rig) {
  return startCloud(rig, { instances: 3, clock: Object.assign(fastClock(), { frozen: true }) });
}

async function repeat<Result>(times: number, call: (index: number) => Promise<Result>) {
  for (let index = 1; index < times; index += 1) await call(index);
  return call(0);
}

describe('on Azure', () => {
  const rig = azureRig({ quotas: AZURE_QUOTAS });

  test("a set's VM list runs out, for that set alone, and refills", async () => {
    const { cloud, fleet, clock } = await frozen(rig);
    fleet.add('other', 1);
    const list = (name = GROUP) => send(cloud.url, 'GET', `${setId(name)}/virtualMachines`);
    expect((await repeat(30, () => list())).headers).toMatchObject({
      'x-ms-ratelimit-remaining-resource': 'Microsoft.Compute/listSetVmsResource;0',
      'x-ms-ratelimit-remaining-subscription-reads': '220',
    });
    const turnedAway = { status: 429, headers: { 'retry-after': '6' }, error: { code: 'OperationNotAllowed' } };
    expect(await list()).toMatchObject(turnedAway);
    expect((await list('other')).status).toBe(200);
    clock.skip(6001);
    expect([(await list()).status, cloud.calls.length, cloud.throttled?.length]).toEqual([200, 33, 1]);
  });

  test("the subscription's reads run out for every resource, and writes go on", async () => {
    const { cloud, direct, pool } = await frozen(rig);
    await repeat(250, (index) => send(cloud.url, 'GET', `${SET}/virtualMachines/${index}`));
    expect(await send(cloud.url, 'GET', SET)).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
    await direct.write(GROUP, 4, 3);
    expect(pool.target).toBe(4);
  });

  test('a throttled write changes nothing', async () => {
    const { direct, pool } = await frozen(rig);
    await repeat(12, () => direct.write(GROUP, 4, 3));
    await expect(direct.write(GROUP, 5, 4)).rejects.toThrow('Too many requests');
    expect(pool.target).toBe(4);
  });
});

test('on AWS, reads and writes share one bucket, which refills', async () => {
  const { cloud, direct, pool, clock } = await frozen(awsRig({ quota: AWS_QUOTA }));
  await repeat(100, () => direct.read(GROUP));
  const write = () => post(cloud.url, form('SetDesiredCapacity', { AutoScalingGroupName: GROUP, DesiredCapacity: 4 }));
  expect([await write(), pool.target]).toMatchObject([{ status: 400, code: 'Throttling' }, 3]);
  clock.skip(50);
  expect([(await write()).status, pool.target, cloud.throttled]).toEqual([200, 4, ['SetDesiredCapacity']]);
});

test.for([azureRig(), awsRig()])('$describes has no quota unless it is given one', async (rig) => {
  const { direct, cloud } = await frozen(rig);
  expect([await repeat(260, () => direct.read(GROUP)), cloud.throttled]).toEqual([3, []]);
});
