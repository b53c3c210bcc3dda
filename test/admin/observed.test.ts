/** What `report` says of a guard in observe mode. */
import { expect, test } from 'vitest';
import { ask } from '../../src/admin/socket.ts';
import { MINUTE } from '../losses/support.ts';
import { GROUP, scratch } from '../support/stage.ts';
import { afterIncident, operated, runAlone } from './support.ts';

test('after 15 s and no write, it is too early to say', async () => {
  const { scaler, clock, command } = await operated({ mode: 'observe' });
  await scaler.read(GROUP);
  clock.skip(15_000);
  await scaler.read(GROUP);
  const { stdout } = await command('report', '--since', '7d');
  expect(stdout).toMatch(/watched for \d\ds, and seen 0 writes\.\nIt is too early to say/);
  expect(stdout).not.toMatch(/ready/i);
});

test('a day in which the autoscaler made no call is not counted as watched', async () => {
  const { scaler, clock, adminSocket, command } = await operated({ mode: 'observe' });
  for (const minutes of [4, 4, 24 * 60, 4, 0]) {
    await scaler.read(GROUP);
    clock.skip(minutes * MINUTE);
  }
  await scaler.write(GROUP, 91, 90);
  const { observed } = await ask(adminSocket, 'report', { since: '7d' });
  expect(Math.floor(observed!.watchedMs / MINUTE)).toBe(12);
  expect((await command('report', '--since', '7d')).stdout).toContain(
    'seen 1 write.\nEnforce mode would have refused none',
  );
});

test('after the incident it says to enforce now, and how, also from the saved state', async () => {
  const stateDir = scratch();
  const { stop, pool, command } = await afterIncident({ mode: 'observe', stateDir });
  expect(pool.lost).toBe(89);
  const ending = /corrected 1 wrong reading.* refused 1 write.*\. Enforce now\.\n.*--mode enforce\.\n$/;
  expect((await command('report')).stdout).toMatch(ending);
  expect((await command('check')).stdout).toMatch(/WARN +settings +azure in observe mode.*\n.*--mode enforce/);
  await stop();
  expect((await runAlone(['report', '--state-dir', stateDir])).stdout).toMatch(ending);
});

test('the report of a guard that enforces says nothing of observe mode', async () => {
  const { command } = await afterIncident();
  const { stdout } = await command('report');
  expect(stdout).toContain('refused');
  expect(stdout).not.toMatch(/ready|observe|enforce now/i);
});
