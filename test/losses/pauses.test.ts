/** A paused group is in observe mode, also for calls whose effect the guard cannot tell. */
import { describe, expect, test } from 'vitest';
import { setId } from '../../src/simulator/azure/models.ts';
import { runAlone } from '../admin/support.ts';
import { awsStage } from '../aws/support.ts';
import { azure, send } from '../azure/support.ts';
import { GROUP } from '../support/stage.ts';
import { guardedCluster } from './machines.ts';
import { MINUTE } from './support.ts';

const OTHER = 'other-pool';

async function pause({ adminSocket }: { adminSocket: string }, group: string) {
  const ended = await runAlone(['pause', group, '--for', '15m', '--yes'], { CAPACITY_GUARD_ADMIN_SOCKET: adminSocket });
  expect(ended).toMatchObject({ code: 0 });
}

/** Each gives a guard that has read the group, and a call that resolves to its status and whether the cloud got it. */
const CALLS = {
  async 'an AWS update with a size and HealthCheckGracePeriod'(settings = {}) {
    const staged = await awsStage(settings);
    await staged.scaler.read(GROUP);
    const params = { AutoScalingGroupName: GROUP, DesiredCapacity: 91, HealthCheckGracePeriod: 60 };
    const call = async () => [(await staged.call('UpdateAutoScalingGroup', params)).status, staged.pool.target === 91];
    return { ...staged, call, passed: 200, refused: 400 };
  },

  async 'an Azure action on the set that the guard does not know'(settings = {}) {
    const staged = await azure({}, settings);
    await staged.scaler.read(GROUP);
    const path = `${setId(GROUP)}/performMaintenance`;
    const call = async () => [
      (await send(staged.url, 'POST', `${path}?api-version=2022-03-01`, { instanceIds: ['0'] })).status,
      staged.cloud.calls.includes(`POST ${path}`),
    ];
    return { ...staged, call, passed: 202, refused: 412 };
  },

  async 'a Cluster API patch with a size and another field of the spec'(settings = {}) {
    const guarded = await guardedCluster('abc', {}, settings);
    const { cluster, read, patch } = guarded;
    await read();
    const call = async () => [
      await patch(cluster.path, { spec: { replicas: 4, paused: true } }),
      cluster.replicas === 4,
    ];
    return { ...guarded, call, passed: 200, refused: 403 };
  },
};

describe.for(Object.entries(CALLS))('%s', ([, prepare]) => {
  test('is forwarded while its group is paused', async () => {
    const guard = await prepare();
    await pause(guard, GROUP);
    expect(await guard.call()).toEqual([guard.passed, true]);
  });

  test('is forwarded in observe mode', async () => {
    const { call, passed } = await prepare({ mode: 'observe' });
    expect(await call()).toEqual([passed, true]);
  });

  test('is refused once the pause has ended', async () => {
    const guard = await prepare();
    await pause(guard, GROUP);
    guard.clock.skip(16 * MINUTE);
    expect(await guard.call()).toEqual([guard.refused, false]);
  });
});

test("one group's pause lets no such call through to another", async () => {
  const guard = await CALLS['an AWS update with a size and HealthCheckGracePeriod']();
  guard.fleet.add(OTHER, 7);
  await guard.scaler.read(OTHER);
  await pause(guard, OTHER);
  expect(await guard.call()).toEqual([400, false]);
});
