/** Whether the guard still knows which protection is its own, when calls fail and lists lag. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { HONEST } from '../support/intercept.ts';
import { GROUP, scratch } from '../support/stage.ts';
import { shielded } from './support.ts';

/** An eleventh instance that a read has shown, and that has no Node yet. */
async function withNewcomer(...setup: Parameters<typeof shielded>) {
  const staged = await shielded(...setup);
  staged.pool.resize(11);
  await staged.scaler.read(GROUP);
  const newcomer = staged.pool.live().at(-1)!;
  const ready = () => staged.nodes.join([newcomer]).then(() => staged.clock.wait(3000));
  return { ...staged, newcomer, ready };
}

test('a call that fails, and shows only after the next list, is still its own', async () => {
  const staged = await withNewcomer();
  staged.front.hook = (asked, truth) => (asked.body.includes('SetInstanceProtection') ? { status: 504 } : truth());
  await staged.ready();
  staged.front.hook = HONEST;
  await staged.scaler.read(GROUP);
  staged.newcomer.protected = true;
  await staged.scaler.read(GROUP);
  await staged.command('unshield', GROUP, '--yes');
  expect(staged.protectedIds()).toEqual([]);
});

test('a call that was denied gives it no claim to what someone else then protects', async () => {
  const options = { denied: [] as string[] };
  const staged = await withNewcomer({}, options);
  options.denied = ['SetInstanceProtection'];
  await staged.ready();
  staged.newcomer.protected = true;
  options.denied = [];
  await staged.command('unshield', GROUP, '--yes');
  expect(staged.protectedIds()).toEqual([staged.newcomer.id]);
});

test('a state that cannot be saved does not stop the shield', async () => {
  const stateDir = join(scratch(), 'file');
  writeFileSync(stateDir, '');
  expect((await shielded({ settings: { stateDir } })).protectedIds()).toHaveLength(10);
});
