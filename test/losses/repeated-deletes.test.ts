/** One instance named again and again, as an autoscaler with a stale cache or a retrying SDK names it. */
import { describe, expect, test } from 'vitest';
import { awsError, paramsIn } from '../../src/simulator/aws/auto-scaling.ts';
import { awsStage } from '../aws/support.ts';
import { GROUP, stage } from '../support/stage.ts';
import { CLOUDS, MINUTE, outcomeOf, tally } from './support.ts';

const TERMINATE = 'TerminateInstanceInAutoScalingGroup';
const SLOW_DELETES = { delays: { delete: 10 * MINUTE } };

describe('on an AWS that decrements for an instance which is already terminating', () => {
  async function decrementing() {
    const staged = await awsStage({}, SLOW_DELETES);
    const { pool, scaler, garble } = staged;
    const terminating = new Set<string | null>();
    const cloud = { decrements: [] as boolean[], losesNextReply: false };
    garble[TERMINATE] = (body, asked) => {
      const params = paramsIn(asked);
      const [id, decrement] = [params.get('InstanceId'), params.get('ShouldDecrementDesiredCapacity') === 'true'];
      if (body.includes('<ErrorResponse')) return body;
      cloud.decrements.push(decrement);
      if (decrement && terminating.has(id)) pool.resize(pool.target - 1);
      terminating.add(id);
      if (!cloud.losesNextReply) return body;
      cloud.losesNextReply = false;
      return awsError(500, 'InternalFailure', 'Try later.');
    };
    await scaler.read(GROUP);
    const result = () => ({ decrements: cloud.decrements, target: pool.target, ...tally(pool) });
    return { ...staged, cloud, result, terminate: (id: number) => scaler.remove(GROUP, [id]) };
  }
  const ONE_GONE = { target: 89, running: 89, lost: 0 };

  test('a repeated terminate is forwarded without its decrement', async () => {
    const { terminate, result } = await decrementing();
    for (let round = 0; round < 3; round += 1) await terminate(89);
    expect(result()).toEqual({ decrements: [true, false, false], ...ONE_GONE });
  });

  test('of three that come at once, one decrements', async () => {
    const { terminate, result } = await decrementing();
    await Promise.all([89, 89, 89].map(terminate));
    expect(result()).toEqual({ decrements: [true, false, false], ...ONE_GONE });
  });

  test('a retry does not decrement again when the first try took effect and got a 500', async () => {
    const { terminate, cloud, result } = await decrementing();
    cloud.losesNextReply = true;
    await expect(terminate(89)).rejects.toThrow('Try later');
    await terminate(89);
    expect(result()).toEqual({ decrements: [true, false], ...ONE_GONE });
  });

  test('a retry decrements when the first try was turned down', async () => {
    const { terminate, options, result } = await decrementing();
    options.denied = [TERMINATE];
    await expect(terminate(89)).rejects.toThrow('may not call');
    options.denied = [];
    await terminate(89);
    expect(result()).toEqual({ decrements: [true], ...ONE_GONE });
  });

  test('three different instances decrement once each', async () => {
    const { terminate, result } = await decrementing();
    for (const id of [87, 88, 89]) await terminate(id);
    expect(result()).toEqual({ decrements: [true, true, true], target: 87, running: 87, lost: 0 });
  });
});

test.for(['Azure Uniform', 'gRPC', 'Cluster API'] as const)('on %s, a repeated delete takes one', async (name) => {
  const [provider, rig] = CLOUDS[name];
  const { scaler, pool } = await stage(provider, rig, {}, SLOW_DELETES);
  await scaler.read(GROUP);
  for (let round = 0; round < 3; round += 1) await outcomeOf(scaler.remove(GROUP, [89]));
  expect({ target: pool.target, ...tally(pool) }).toEqual({ target: 89, running: 89, lost: 0 });
});
