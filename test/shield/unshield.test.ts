/** The way out of the shield, with a guard running and with none. */
import { expect, test } from 'vitest';
import { runAlone } from '../admin/support.ts';
import { CLOUDS } from '../harm/support.ts';
import { loops } from '../reporting/support.ts';
import { GROUP, scratch, startGuard } from '../support/stage.ts';
import { shielded } from './support.ts';

/** One more instance, which someone else has protected. */
async function besideAnother(settings = {}, instances = 10) {
  const staged = await shielded({ instances, settings });
  staged.pool.resize(instances + 1);
  const theirs = staged.pool.live().at(-1)!;
  theirs.protected = true;
  await staged.nodes.join([theirs]);
  await staged.loops(1);
  return { ...staged, theirs: theirs.id };
}

test("it lifts only the guard's protection, and keeps it off until it is turned on again", async () => {
  const staged = await besideAnother({}, 60);
  expect(await staged.command('unshield', GROUP)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('add --yes'),
  });
  expect(staged.protectedIds()).toHaveLength(61);
  expect(await staged.command('unshield', GROUP, '--yes')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('of 60 instances'),
  });
  await staged.loops();
  expect(staged.protectedIds()).toEqual([staged.theirs]);
  expect((await staged.command('shield', GROUP)).code).toBe(0);
  await staged.loops(1);
  expect(staged.protectedIds()).toHaveLength(61);
});

test('it declines while that would terminate instances, unless --terminate says so', async () => {
  const staged = await shielded();
  await staged.direct.write(GROUP, 3, 10);
  expect(await staged.command('unshield', GROUP, '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('7 above its target'),
  });
  expect([staged.protectedIds().length, staged.pool.lost]).toEqual([10, 0]);
  expect((await staged.command('unshield', GROUP, '--yes', '--terminate')).code).toBe(0);
  expect([staged.protectedIds().length, staged.pool.lost]).toEqual([0, 7]);
});

test('a lowering that comes while it lifts stops the rest', async () => {
  const staged = await shielded({ instances: 60 });
  staged.front.hook = (asked, truth) => {
    const answer = truth();
    if (asked.body.includes('ProtectedFromScaleIn=false')) staged.pool.target = 3;
    return answer;
  };
  expect(await staged.command('unshield', GROUP, '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('50 of 60'),
  });
  expect(staged.protectedIds()).toHaveLength(10);
});

test('it works from the saved state with no guard running, and the next guard leaves the group alone', async () => {
  const stateDir = scratch();
  const staged = await besideAnother({ stateDir });
  await staged.stop();
  const alone = (...args: string[]) => runAlone([...args, '--state-dir', stateDir, '--upstream', staged.cloud.url]);
  expect(await alone('unshield', 'other', '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('knows no group'),
  });
  expect(await alone('unshield', GROUP, '--yes')).toMatchObject({ code: 0, stderr: '' });
  expect(staged.protectedIds()).toEqual([staged.theirs]);

  const { cloud, nodes, clock } = staged;
  const next = await startGuard(
    { provider: 'aws', ...cloud.settings, stateDir, shield: true, kubeconfig: nodes.kubeconfig },
    clock,
  );
  await loops({ scaler: CLOUDS.AWS[1].scaler(next.url), clock });
  expect(staged.protectedIds()).toEqual([staged.theirs]);
});

test('the guard remembers its protection for longer than it remembers an unread group', async () => {
  const { guard, clock } = await shielded();
  clock.skip(30 * 24 * 3_600_000);
  guard.sweep();
  expect(guard.status()).toHaveLength(1);
  clock.skip(365 * 24 * 3_600_000);
  guard.sweep();
  expect(guard.status()).toHaveLength(0);
});

test('with neither a guard nor a state it says what it needs', async () => {
  expect(await runAlone(['unshield', GROUP, '--yes'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--state-configmap'),
  });
});
