/** Protection outlives `--shield`: the guard says that it is still there, and `unshield --all` lifts it everywhere. */
import { expect, test } from 'vitest';
import { runAlone } from '../admin/support.ts';
import { CLOUDS } from '../harm/support.ts';
import { logged, loops } from '../reporting/support.ts';
import { GROUP, scratch, startGuard } from '../support/stage.ts';
import { shielded } from './support.ts';

async function twoGroups(settings = {}) {
  const staged = await shielded({ settings });
  const other = staged.fleet.add('cpu-pool', 3);
  await staged.nodes.join(other.live());
  await staged.scaler.read('cpu-pool');
  await staged.clock.wait(3000);
  const counts = () => [staged.pool, other].map((pool) => pool.live().filter((machine) => machine.protected).length);
  expect(counts()).toEqual([10, 3]);
  return { ...staged, counts };
}

test('unshield --all shows every group, lifts them with --yes, and shield --all undoes that', async () => {
  const staged = await twoGroups();
  expect(await staged.command('unshield', '--all')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/3 instances of cpu-pool.*10 instances of gpu-pool.*add --yes/s),
  });
  expect(staged.counts()).toEqual([10, 3]);
  expect((await staged.command('unshield', '--all', '--yes', '--reason', 'upgrade')).code).toBe(0);
  expect(logged(staged, 'operator').filter(({ msg }) => msg.includes('Reason: upgrade'))).toHaveLength(2);
  await staged.loops(1);
  expect(staged.counts()).toEqual([0, 0]);
  expect((await staged.command('shield', '--all')).code).toBe(0);
  await staged.loops(1);
  expect(staged.counts()[0]).toBe(10);
});

test('with no guard running, it passes over a group that would lose instances, lifts the rest and fails', async () => {
  const stateDir = scratch();
  const staged = await twoGroups({ stateDir });
  await staged.stop();
  await staged.direct.write(GROUP, 3, 10);
  const where = ['--state-dir', stateDir, '--upstream', staged.cloud.url];
  expect(await runAlone(['unshield', '--all', '--yes', ...where])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('7 above its target'),
    stderr: expect.stringContaining('1 of 2 groups: gpu-pool'),
  });
  expect([staged.counts(), staged.pool.lost]).toEqual([[10, 0], 0]);
});

test('a group that was emptied and deleted does not fail it', async () => {
  const staged = await twoGroups();
  for (const machine of staged.pool.live()) machine.protected = false;
  staged.pool.target = 0;
  await staged.nodes.leave(staged.pool.live());
  await staged.loops(1);
  staged.fleet.pools.delete(GROUP);
  await staged.scaler.read('cpu-pool');
  expect([(await staged.command('unshield', '--all', '--yes')).code, staged.counts()]).toEqual([0, [0, 0]]);
});

test.for([[[]], [[GROUP, '--all']]])('unshield %j asks for either a group or --all', async ([args]) => {
  expect(await runAlone(['unshield', ...args!])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('either a group or --all'),
  });
});

test('a guard that is started without --shield says what is still protected, until it is lifted', async () => {
  const stateDir = scratch();
  const { cloud, nodes, clock, stop } = await shielded({ settings: { stateDir } });
  await stop();
  const next = await startGuard({ provider: 'aws', ...cloud.settings, stateDir, kubeconfig: nodes.kubeconfig }, clock);
  await loops({ scaler: CLOUDS.AWS[1].scaler(next.url), clock }, 2);
  expect(logged(next, 'shield')).toMatchObject([
    { level: 'warn', stage: 'left-on', msg: expect.stringMatching(/10 instances of gpu-pool.*unshield --all/) },
  ]);

  clock.frozen = true;
  const check = async () => (await runAlone(['check'], { CAPACITY_GUARD_ADMIN_SOCKET: next.adminSocket })).stdout;
  expect(await check()).toContain('still on in gpu-pool');
  clock.frozen = false;
  expect(await next.guard.lift(GROUP, false)).toBe(10);
  expect(await check()).not.toContain('still on');
});
