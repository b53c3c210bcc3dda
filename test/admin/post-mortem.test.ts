/** `report` as the draft of a post-mortem. */
import { expect, test } from 'vitest';
import type { JournalEntry } from '../../src/lib/journal.ts';
import { fold } from '../../src/telemetry/summary.ts';
import { working } from '../reporting/support.ts';
import { GROUP } from '../support/stage.ts';
import { runAlone } from './support.ts';

test('it starts with the totals, names every node that went, and says who overrode the guard and why', async () => {
  const staged = await working('AWS', { settings: { pod: 'scaler-0' } });
  const { scaler, direct, drain, pool, nodes, loops, clock, adminSocket } = staged;
  const command = async (...args: string[]) => {
    clock.frozen = true;
    const { stdout } = await runAlone(args, { CAPACITY_GUARD_ADMIN_SOCKET: adminSocket, USER: '', USERNAME: '' });
    clock.frozen = false;
    return stdout;
  };
  for (const id of [7, 8, 9]) {
    await drain(id);
    await scaler.remove(GROUP, [id]);
  }
  for (const _ of [1, 2]) await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  const oldest = pool.live().slice(0, 2);
  await direct.write(GROUP, 5, 7);
  await nodes.leave(oldest);
  await loops();
  await command('pause', GROUP, '--yes', '--by', 'maria', '--reason', 'reads are throttled');
  await command('pause', GROUP, '--for', '0');

  const report = await command('report');
  const [summary, overrides, timeline] = report.split(/\n(?:Overrides|Timeline)\n/);
  expect(summary).toMatch(/^Summary\n +Cluster +pod scaler-0, API server http:/);
  expect(summary).toMatch(/Nodes lost +2\n +2 nodes of gpu-pool: outside-resize\n/);
  expect(summary).toMatch(/Writes refused +2\n[^]*autoscaler removed +3\n +Overrides +2\n/);
  expect(overrides).toMatch(
    /paused .*, by maria\. Reason: reads are throttled\n.*ended the pause on gpu-pool\. No reason/,
  );
  expect(timeline!.match(/delete 1 instance/g)).toHaveLength(1);
  expect(timeline).toMatch(/delete 1 instance of gpu-pool \(3 times, .*\n +n7 +i-\w+\n +n8 +i-\w+\n +n9 +i-\w+\n/);
});

test('repeats fold within an hour, a repeated delete counts once, and nothing folds across a loss', () => {
  const entry = (minute: number, kind: string, more: Partial<JournalEntry> = {}): JournalEntry => {
    const at = minute * 60_000;
    return { id: `${minute}`, at, lastAt: at, times: 1, group: GROUP, kind, weight: 'routine', message: kind, ...more };
  };
  const deleting = (minute: number, id: string) => entry(minute, 'forwarded', { instances: [{ id }], count: 1 });
  const entries = [
    ...[1, 3].flatMap((minute) => [
      entry(minute, 'reading_wrong'),
      entry(minute + 1, 'reading_healed', { message: `right after ${minute} s` }),
    ]),
    deleting(5, 'a'),
    deleting(6, 'a'),
    deleting(7, 'b'),
    entry(8, 'lost'),
    entry(9, 'reading_wrong'),
    entry(70, 'reading_wrong'),
  ];
  expect(fold(entries).map(({ kind, times, count }) => `${kind} ${times} ${count ?? 0}`)).toEqual([
    'reading_wrong 2 0',
    'reading_healed 2 0',
    'forwarded 3 2',
    'lost 1 0',
    'reading_wrong 1 0',
    'reading_wrong 1 0',
  ]);
});
