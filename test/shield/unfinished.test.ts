/** `unshield` must not report success while some of the guard's protection may stand, nor decline for nothing. */
import { expect, test } from 'vitest';
import { runAlone } from '../admin/support.ts';
import { HONEST } from '../support/intercept.ts';
import { GROUP, scratch } from '../support/stage.ts';
import { shielded } from './support.ts';

test('it fails while the list hides instances that it protected', async () => {
  const staged = await shielded();
  staged.pool.lies = { listed: 0 };
  expect(await staged.command('unshield', GROUP, '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('10 more'),
  });
  staged.pool.lies = {};
  expect([(await staged.command('unshield', GROUP, '--yes')).code, staged.protectedIds()]).toEqual([0, []]);
});

test('it fails while a call to protect is under way', async () => {
  const staged = await shielded({ instances: 1 });
  let land = () => {};
  const landing = new Promise<void>((resolve) => (land = resolve));
  staged.front.hook = (asked, truth) =>
    asked.body.includes('ProtectedFromScaleIn=true') ? landing.then(truth) : truth();
  staged.pool.resize(2);
  await staged.nodes.join(staged.pool.live());
  await staged.scaler.read(GROUP);
  await staged.clock.wait(1000);
  staged.guard.switchShield(GROUP, false);
  await expect(staged.guard.lift(GROUP, false).finally(land)).rejects.toThrow('Run this again');
  await staged.clock.wait(1000);
  expect([await staged.guard.lift(GROUP, false), staged.protectedIds()]).toEqual([2, []]);
});

test('with no guard running, it lifts a group that has been scaled down since', async () => {
  const stateDir = scratch();
  const staged = await shielded({ settings: { stateDir } });
  await staged.stop();
  await staged.nodes.leave(staged.pool.live().slice(7));
  await staged.direct.remove(GROUP, [7, 8, 9]);
  const where = ['--state-dir', stateDir, '--upstream', staged.cloud.url, '--kubeconfig', staged.nodes.kubeconfig];
  expect(await runAlone(['unshield', GROUP, '--yes', ...where])).toMatchObject({ code: 0, stderr: '' });
  expect([staged.protectedIds(), staged.pool.lost]).toEqual([[], 0]);
});

test('it fails while AWS will not lift the protection of an instance whose root volume is being replaced', async () => {
  const staged = await shielded();
  staged.front.hook = async (_, truth) => {
    const answer = await truth();
    return { ...answer, body: answer.body?.replace('InService', 'ReplacingRootVolume') };
  };
  expect(await staged.command('unshield', GROUP, '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/of 9 instances.*i-0{17} .*again later/),
  });
  staged.front.hook = HONEST;
  expect([(await staged.command('unshield', GROUP, '--yes')).code, staged.protectedIds()]).toEqual([0, []]);
});
