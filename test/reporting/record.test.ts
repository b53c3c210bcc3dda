/** The record that outlives the pod, as `report` and the status page tell it. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runAlone } from '../admin/support.ts';
import { CLOUDS, EVERY_CLOUD, scene } from '../harm/support.ts';
import { GROUP, scratch, startGuard } from '../support/stage.ts';
import { podOn, working } from './support.ts';

const report = ({ adminSocket }: { adminSocket: string }, ...args: string[]) =>
  runAlone(['report', ...args], { CAPACITY_GUARD_ADMIN_SOCKET: adminSocket });
const savedIn = (stateDir: string): JournalEntry[] =>
  JSON.parse(readFileSync(join(stateDir, 'state.json'), 'utf8')).journal;

test('the step from observe to enforce mode forgets nothing, and the record needs no guard', async () => {
  const stateDir = scratch();
  const first = await working('AWS', { settings: { stateDir, mode: 'observe' } });
  first.pool.lies = { reading: 0 };
  await first.scaler.write(GROUP, (await first.scaler.read(GROUP)) + 1, 0);
  first.pool.lies = {};
  await first.loops(1);
  await first.stop();

  const { kubeconfig } = first.nodes;
  const next = await startGuard({ provider: 'aws', ...first.cloud.settings, stateDir, kubeconfig }, first.clock);
  const scaler = CLOUDS.AWS[1].scaler(next.url);
  await scaler.read(GROUP);
  for (const _ of [1, 2, 3]) await scaler.write(GROUP, 0, 1).catch(() => {});
  next.guard.pause(GROUP, 0);
  await first.nodes.leave(Array.from({ length: 9 }, (_, id) => ({ id }) as never));
  await scaler.read(GROUP);
  await first.clock.wait(2000);
  first.clock.frozen = true;

  const { entries } = JSON.parse((await report(next, GROUP.toUpperCase(), '--json')).stdout);
  const kinds = entries.map(({ kind, reason, times }: JournalEntry) => `${kind} ${reason ?? ''} ${times}`);
  expect(kinds).toEqual(
    expect.arrayContaining([
      'mode observe 1',
      'reading_wrong  1',
      'would_refuse below-floor 1',
      'mode enforce 1',
      'refused below-floor 3',
      'pause  1',
      'lost observed-write 1',
    ]),
  );
  first.clock.frozen = false;
  await next.stop();
  const { stdout, code } = await runAlone(['report', '--state-dir', stateDir]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/reading_wrong .* as 0.*\n.*call: POST \/\n.*request id: [\da-f-]{36}\n.*<DesiredCapacity>0</);
  expect(stdout).toMatch(/lost +gpu-pool lost 9 instances[^]* n8 +i-/);
});

test.for(EVERY_CLOUD)('on %s a wrong reading keeps its part of the reply, and no credential', async (name) => {
  const stateDir = scratch();
  const { scaler, pool, stop } = await scene(name, { settings: { stateDir } });
  await scaler.read(GROUP);
  pool.lies = { reading: 7 };
  await scaler.read(GROUP);
  await scaler.read(GROUP);
  pool.lies = {};
  await scaler.read(GROUP);
  await stop();
  const [, start, end, ...more] = savedIn(stateDir);
  expect(start).toMatchObject({
    kind: 'reading_wrong',
    quote: expect.stringMatching(/(Capacity>|capacity":|replicas":|Size: )7/),
  });
  expect([end!.kind, more]).toEqual(['reading_healed', []]);
  expect(JSON.stringify(start)).not.toMatch(/token|Bearer|Signature|osProfile|api-version/i);
});

test('Node and pod text stays text in the report and on the page', async () => {
  const staged = await working('AWS', { settings: { mode: 'observe' } });
  const hostile = '<img src=x>\u001b[2J\u202e';
  const node = staged.api.nodes.get('n4');
  staged.api.remove('n4');
  staged.api.put({ ...node, metadata: { name: hostile } });
  staged.api.pods = [podOn(hostile, '<b>pod')];
  await staged.clock.wait(500);
  await staged.scaler.remove(GROUP, [4]);
  await staged.loops(1);
  staged.clock.frozen = true;
  const { stdout } = await report(staged);
  const page = await (await fetch(`http://${staged.metricsAddress}/`)).text();
  expect(stdout).toContain('<img src=x>\\u001b[2J\\u202e');
  expect(page).toMatch(/lost nodes[^]*&#60;img src=x&#62;[^]*&#60;b&#62;pod/);
  for (const raw of ['\u001b', '\u202e']) expect(stdout + page).not.toContain(raw);
  expect(page).not.toMatch(/<img|<b>/);
});

test('bad input gets an error that names its cause, and a damaged state stays where it is', async () => {
  const [stateDir, empty] = [scratch(), scratch()];
  writeFileSync(join(stateDir, 'state.json'), '{"version":1');
  const staged = await scene('AWS');
  staged.clock.frozen = true;
  const runs = [
    report(staged, '--since', 'soon'),
    report(staged, 'nobody'),
    runAlone(['report']),
    runAlone(['report', '--state-dir', stateDir]),
    runAlone(['report', '--state-dir', empty]),
  ];
  const causes = [
    '--since must be',
    'no group named "nobody"',
    'no guard is listening',
    'cannot open',
    'no state is saved',
  ];
  expect(await Promise.all(runs)).toEqual(
    causes.map((cause) => ({ code: 1, stdout: '', stderr: expect.stringContaining(cause) })),
  );
  expect(readFileSync(join(stateDir, 'state.json'), 'utf8')).toBe('{"version":1');
});

test('two replicas that share a state keep the entries of both', async () => {
  const stateDir = scratch();
  const first = await scene('AWS', { settings: { stateDir } });
  const second = await startGuard({ provider: 'aws', ...first.cloud.settings, stateDir }, first.clock);
  await first.scaler.write(GROUP, 1, 90).catch(() => {});
  await first.stop();
  await CLOUDS.AWS[1]
    .scaler(second.url)
    .write(GROUP, 2, 90)
    .catch(() => {});
  await second.stop();
  expect(savedIn(stateDir).map(({ message }) => /to (\d):/.exec(message)?.[1])).toEqual(['1', '2']);
});
