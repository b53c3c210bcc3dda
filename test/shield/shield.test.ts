/** What `--shield` protects, and what it never does. */
import { describe, expect, test } from 'vitest';
import { addOne, CLOUDS, MINUTE, scene, tally } from '../harm/support.ts';
import { logged, lossesIn } from '../reporting/support.ts';
import { GROUP, scratch, startGuard } from '../support/stage.ts';
import { shielded, update } from './support.ts';

const held = (by: string) => `group_held_instances{group="${GROUP}",by="${by}"}`;

describe.for([true, false])('with the shield %s', (shield) => {
  test('an outside drop from 90 to 3', async () => {
    const { direct, pool } = await shielded({ instances: 90, settings: { shield } });
    await direct.write(GROUP, 3, 90);
    expect(tally(pool)).toEqual(shield ? { running: 90, lost: 0 } : { running: 3, lost: 87 });
  });

  test('a launch that lands between census and write', async () => {
    const { scaler, pool, clock } = await shielded({ settings: { shield } }, { lateLaunches: 1 });
    pool.quota = 10;
    await scaler.write(GROUP, 12, 10);
    await clock.pass(3 * MINUTE, MINUTE);
    await scaler.write(GROUP, 10, 12);
    const withNodes = pool.running().filter(({ id }) => id < 10);
    expect([withNodes.length, pool.running().length]).toEqual([shield ? 10 : 9, 10]);
  });
});

test('it protects 50 ids a call, and makes no call while nothing changes', async () => {
  const staged = await shielded({ instances: 90 });
  await staged.loops(5);
  expect([staged.protectedIds().length, staged.protectCalls()]).toEqual([90, 2]);
  expect(await staged.metric(`group_shielded_instances{group="${GROUP}"}`)).toBe(90);
  expect(
    staged.cloud.calls.filter((call) => !/^(SetInstanceProtection|DescribeAutoScalingGroups)$/.test(call)),
  ).toEqual([]);
});

test('a new instance is protected once it is in service and its Node is Ready, with no further read', async () => {
  const staged = await shielded({ delays: { boot: 40_000 } });
  await staged.scaler.write(GROUP, 12, 10);
  await staged.scaler.read(GROUP);
  await staged.nodes.join(staged.pool.live().slice(10, 11));
  await staged.clock.pass(20_000);
  expect(staged.protectedIds()).toHaveLength(10);
  await staged.clock.pass(45_000);
  expect([staged.protectedIds().length, logged(staged, 'shield').filter(({ level }) => level !== 'info')]).toEqual([
    11,
    [],
  ]);
});

test('an ordinary scale-down removes a protected instance', async () => {
  const staged = await shielded();
  await staged.drain(9);
  await staged.scaler.remove(GROUP, [9]);
  await staged.loops();
  expect([staged.pool.target, tally(staged.pool), await lossesIn(staged)]).toEqual([9, { running: 9, lost: 0 }, {}]);
});

test('it lifts nothing when a Node goes down or is cordoned', async () => {
  const staged = await shielded();
  await staged.direct.write(GROUP, 3, 10);
  await staged.edit(0, { unschedulable: true });
  await staged.nodes.leave(staged.pool.live().slice(1, 5));
  await staged.loops(10);
  expect([staged.protectedIds().length, staged.pool.lost]).toEqual([10, 0]);
});

test('neither a guard in observe mode nor a standby protects anything', async () => {
  const staged = await shielded({ settings: { mode: 'observe', stateDir: scratch() } });
  const { cloud, nodes, clock } = staged;
  await startGuard({ provider: 'aws', ...cloud.settings, shield: true, kubeconfig: nodes.kubeconfig }, clock);
  await staged.loops();
  expect(staged.protectCalls()).toBe(0);
});

test('when it holds it says so once, and a scale-up starts from the instances that stand', async () => {
  const staged = await shielded({ settings: { stateDir: scratch() } });
  await staged.direct.write(GROUP, 3, 10);
  await staged.loops();
  expect(await staged.metric(held('shield'))).toBe(7);
  expect(staged.logs.filter(({ level }) => level === 'warn')).toMatchObject([
    {
      stage: 'holds',
      msg: expect.stringMatching(/lowered gpu-pool to 3, and only .* 7 instances.*AWS says.*back to 10.*unshield/),
    },
  ]);
  expect(await addOne(staged.scaler)).toEqual({ served: 10, outcome: 'passes' });
  await staged.loops(1);
  expect([tally(staged.pool), await staged.metric(held('shield'))]).toEqual([{ running: 11, lost: 0 }, undefined]);
});

test('a wrong reading of 0 is still a wrong reading', async () => {
  const staged = await shielded();
  staged.pool.lies = { reading: 0 };
  expect(await staged.scaler.read(GROUP)).toBe(10);
  expect([logged(staged, 'disagreement')[0]!.stage, await staged.metric(held('shield'))]).toEqual(['wrong', undefined]);
});

describe("a group under someone else's protection, with no flag", () => {
  async function protectedByHand() {
    const staged = await shielded({ instances: 33, settings: { shield: false } });
    for (const machine of staged.pool.live()) machine.protected = true;
    return staged;
  }

  test('is served as 0 once it is retired, with no alarm, and a write still cannot shrink it', async () => {
    const staged = await protectedByHand();
    await update(staged.cloud.url, { MaxSize: 0 });
    expect([await staged.scaler.read(GROUP), await staged.scaler.read(GROUP)]).toEqual([0, 0]);
    expect([logged(staged, 'reading'), logged(staged, 'disagreement'), await staged.metric(held('others'))]).toEqual([
      [],
      [],
      undefined,
    ]);
    expect((await addOne(staged.scaler)).outcome).toBe('refused');
  });

  test('is reported as above its target once it is lowered, and not as misread', async () => {
    const staged = await protectedByHand();
    await staged.direct.write(GROUP, 20, 33);
    expect([await staged.scaler.read(GROUP), await staged.metric(held('others'))]).toEqual([33, 13]);
    expect(staged.logs.filter(({ level }) => level === 'warn')).toMatchObject([{ stage: 'protected-by-others' }]);
  });
});

test('a retired group that the shield holds is served as 0, and pages', async () => {
  const staged = await shielded();
  await update(staged.cloud.url, { MaxSize: 0 });
  expect([await staged.scaler.read(GROUP), await staged.metric(held('shield')), staged.pool.lost]).toEqual([0, 10, 0]);
});

test('a missing permission turns off the shield alone, until it is granted', async () => {
  const options = { denied: ['SetInstanceProtection'] };
  const staged = await shielded({}, options);
  await staged.loops(5);
  expect([staged.protectCalls(), logged(staged, 'shield')[0]!.stage]).toEqual([1, 'denied']);
  staged.pool.lies = { reading: 0 };
  expect(await addOne(staged.scaler)).toEqual({ served: 10, outcome: 'passes' });
  staged.pool.lies = {};
  options.denied = [];
  await staged.loops(7);
  expect(staged.protectedIds()).toHaveLength(10);
});

test.for([
  [{}, { shield: 'ok', groups: 'warn' }],
  [
    { denied: ['SetInstanceProtection'], suspended: ['AZRebalance'] },
    { shield: 'fail', groups: undefined },
  ],
] as const)('check with %j', async ([options, expected]) => {
  const staged = await shielded({ settings: { mode: 'observe' } }, options);
  const checks: { item: string; result: string }[] = JSON.parse((await staged.command('check', '--json')).stdout);
  const resultOf = (wanted: string) => checks.find(({ item }) => item === wanted)?.result;
  expect({ shield: resultOf('shield'), groups: resultOf('groups') }).toEqual(expected);
  expect(staged.protectedIds()).toEqual([]);
});

test.for([
  ['Azure Uniform', 'not confirmed to hold against a capacity write'],
  ['gRPC', 'no call that protects'],
  ['Cluster API', 'cannot protect a Machine'],
  ['AWS', 'needs to see the Nodes'],
] as const satisfies [keyof typeof CLOUDS, string][])(
  'on %s with no witness, --shield is an error that says why',
  async ([name, why]) => {
    await expect(scene(name, { settings: { shield: true } })).rejects.toThrow(why);
  },
);
