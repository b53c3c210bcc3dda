/** Ready Nodes that no instance list has shown, and deletes of instances whose group is unknown. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { awsError, paramsIn } from '../../src/simulator/aws/auto-scaling.ts';
import { type AwsOptions, awsRig } from '../../src/simulator/aws/index.ts';
import { COMPUTE } from '../../src/simulator/azure/models.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import { serveHttp } from '../../src/simulator/http.ts';
import { awsStage } from '../aws/support.ts';
import { send } from '../azure/support.ts';
import { nodeOf } from '../grpc/peers.ts';
import { grpcScene, OK } from '../harm/grpc.ts';
import { addOne, cluster, MINUTE, outcomeOf, tally, witnessed } from '../harm/support.ts';
import { AGENT_POOL, ContainerService, machineName } from '../support/container-service.ts';
import { fastClock } from '../support/fast-clock.ts';
import type { Hook } from '../support/intercept.ts';
import { GROUP, startGuard } from '../support/stage.ts';

const LOOKUP = 'DescribeAutoScalingInstances';
const foreign = (count: number) =>
  Array.from({ length: count }, (_, id) => ({ id: 5000 + id, weight: 1, launchedAt: 0 }));
const failing: Hook = (asked, truth) =>
  paramsIn(asked).get('Action') === LOOKUP ? awsError(500, 'InternalFailure', 'Try later.') : truth();

describe('at a first start, with an empty size and an empty list', () => {
  test.for(['AWS', 'Azure Flexible'] as const)(
    '%s names the group of each Ready Node, so none is lost',
    async (name) => {
      const { scaler, pool, direct } = await witnessed(name, { instances: 10 });
      pool.lies = { reading: 0, listed: 0 };
      expect(await outcomeOf(scaler.write(GROUP, 1, 0))).not.toBe('passes');
      expect(await addOne(scaler)).toEqual({ served: 10, outcome: 'passes' });
      expect(tally(pool)).toEqual({ running: 11, lost: 0 });
      await direct.write(GROUP, 1, 0);
      expect(pool.lost).toBe(10);
    },
  );

  test.for(['AWS', 'Azure Flexible'] as const)('%s: the very first reading is corrected', async (name) => {
    const { scaler, pool } = await witnessed(name, { instances: 10 });
    pool.lies = { reading: 0, listed: 0 };
    expect(await addOne(scaler)).toEqual({ served: 10, outcome: 'passes' });
    expect(tally(pool)).toEqual({ running: 11, lost: 0 });
  });

  test('an Azure agent pool is known by the tags of each VM, so none is lost', async () => {
    const clock = fastClock();
    const fleet = new Fleet({}, clock.now);
    const pool = fleet.add('Standard_NC6', 10);
    const service = new ContainerService(fleet);
    const cloud = await serveHttp((asked) => service.answer(asked));
    onTestFinished(() => cloud.close());
    const nodes = await cluster(
      clock,
      (id) => `azure://${COMPUTE}/virtualMachines/${machineName(pool.all()[id]!)}`,
      10,
    );
    const { url } = await startGuard({ provider: 'azure', upstream: cloud.url, kubeconfig: nodes.kubeconfig }, clock);
    await nodes.watched();
    pool.lies = { reading: 0, listed: 0 };
    const resize = (count: number) => send(url, 'PUT', AGENT_POOL, {}, { 'Target-Count': `${count}`, SKU: pool.name });
    expect([(await resize(1)).status, (await resize(11)).status]).toEqual([412, 200]);
    expect(tally(pool)).toEqual({ running: 11, lost: 0 });
  });

  test.for([false, true])(
    'gRPC: none is lost, and an answer that the autoscaler got (%s) is not asked for again',
    async (asked) => {
      const { pool, resize, call, count, handlers } = await grpcScene({ witness: true });
      handlers.NodeGroupForNode = () => ({ group: { id: GROUP } });
      pool.lies = { reading: 0, listed: 0 };
      if (asked) for (const machine of pool.live()) await call('NodeGroupForNode', { node: nodeOf(machine) });
      expect((await resize(1)).code).not.toBe(OK);
      expect([pool.lost, count('NodeGroupForNode')]).toEqual([0, 90]);
    },
  );
});

test('a write is refused if the list shows only some of the Ready Nodes', async () => {
  const { scaler, pool } = await witnessed('AWS', { instances: 10 });
  pool.lies = { reading: 3, listed: 3 };
  expect(await outcomeOf(scaler.write(GROUP, 4, 3))).not.toBe('passes');
  expect(pool.lost).toBe(0);
});

test('Nodes of no group are asked about once, 50 to a call, and hold nothing up', async () => {
  const { scaler, pool, nodes, cloud, clock } = await witnessed('AWS', { instances: 0 });
  await nodes.join(foreign(120));
  expect(await addOne(scaler)).toEqual({ served: 0, outcome: 'passes' });
  clock.skip(60 * MINUTE);
  expect(await addOne(scaler)).toEqual({ served: 1, outcome: 'passes' });
  expect([pool.live().length, cloud.calls.filter((call) => call === LOOKUP).length]).toEqual([2, 3]);
});

test('a provider that lists its instances under other ids than their Nodes have is not counted twice', async () => {
  const { pool, resize, handlers } = await grpcScene({ witness: true });
  handlers.NodeGroupForNode = () => ({ group: { id: GROUP } });
  handlers.NodeGroupNodes = () => ({ instances: pool.live().map(({ id }) => ({ id: `server-${id}` })) });
  expect([(await resize(1)).code, pool.live().length]).toEqual([OK, 91]);
});

describe.each<[string, AwsOptions, Hook | undefined]>([
  ['fails', {}, failing],
  ['is denied', { denied: [LOOKUP] }, undefined],
])('while the lookup %s', (_, options, hook) => {
  async function stageWith(instances: number) {
    const staged = await witnessed('AWS', { instances, rig: awsRig(options) });
    if (hook) staged.front.hook = hook;
    return staged;
  }

  test('a write on an empty list waits, and passes once the list is back', async () => {
    const { scaler, pool } = await stageWith(10);
    pool.lies = { reading: 0, listed: 0 };
    await expect(scaler.write(GROUP, 1, 0)).rejects.toThrow('which group owns 10 of the Ready Nodes');
    pool.lies = {};
    expect(await addOne(scaler)).toEqual({ served: 10, outcome: 'passes' });
    expect(tally(pool)).toEqual({ running: 11, lost: 0 });
  });

  test('a group that is really empty grows after confirm-after, though other Nodes keep joining', async () => {
    const { scaler, pool, nodes, clock } = await stageWith(0);
    await nodes.join(foreign(2));
    expect(await outcomeOf(scaler.write(GROUP, 1, 0))).toBe('unverifiable');
    clock.skip(2 * MINUTE);
    await nodes.join(foreign(4));
    expect([await outcomeOf(scaler.write(GROUP, 1, 0)), pool.live().length]).toEqual(['passes', 1]);
  });
});

test('a denied lookup does not hold up a group whose list shows its instances', async () => {
  const { scaler, nodes } = await witnessed('AWS', { instances: 10, rig: awsRig({ denied: [LOOKUP] }) });
  await nodes.join(foreign(2));
  expect(await addOne(scaler)).toEqual({ served: 10, outcome: 'passes' });
});

describe('a terminate of an instance whose group the guard cannot learn', () => {
  /** An AWS that lowers the target for each terminate, also of an instance that is already terminating. */
  async function unowned(settings = {}) {
    const staged = await awsStage(settings, { instances: 10, delays: { delete: MINUTE } }, { denied: [LOOKUP] });
    const terminating = new Set<string | null>();
    staged.garble.TerminateInstanceInAutoScalingGroup = (body, asked) => {
      if (body.includes('<ErrorResponse')) return body;
      const [id, decrement] = ['InstanceId', 'ShouldDecrementDesiredCapacity'].map((key) => paramsIn(asked).get(key));
      if (decrement === 'true' && terminating.has(id!)) staged.pool.resize(staged.pool.target - 1);
      terminating.add(id!);
      return body;
    };
    return staged;
  }

  test('lowers the target once, however often it is sent', async () => {
    const { scaler, pool, direct } = await unowned();
    await scaler.remove(GROUP, [5, 5, 5]);
    await Promise.all([6, 6, 6].map((id) => scaler.remove(GROUP, [id])));
    expect([pool.target, pool.lost]).toEqual([8, 0]);
    await direct.remove(GROUP, [5, 5]);
    expect(pool.lost).toBe(2);
  });

  test('lowers it at the second try if AWS turned the first down', async () => {
    const { scaler, pool, options } = await unowned();
    Object.assign(options, { denied: [LOOKUP, 'TerminateInstanceInAutoScalingGroup'] });
    await expect(scaler.remove(GROUP, [5])).rejects.toThrow('may not call');
    Object.assign(options, { denied: [LOOKUP] });
    await scaler.remove(GROUP, [5]);
    expect([pool.target, pool.lost]).toEqual([9, 0]);
  });

  test('goes out as it came in observe mode', async () => {
    const { scaler, pool } = await unowned({ mode: 'observe' });
    await scaler.remove(GROUP, [5, 5]);
    expect(pool.target).toBe(8);
  });
});
