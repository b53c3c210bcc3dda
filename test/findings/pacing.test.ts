/** The loop around the detectors, turn by turn on a clock that the test moves. */
import { Registry } from 'prom-client';
import { expect, test, vi } from 'vitest';
import { Findings } from '../../src/findings/findings.ts';
import { ApiError } from '../../src/kubernetes/access.ts';
import { createLog } from '../../src/telemetry/log.ts';

function stage(repairs = ['kind']) {
  const state = { now: 0, subjects: ['a'] as string[] | undefined };
  const [post, repair] = [vi.fn(), vi.fn(async (_subject: string) => ({ outcome: 'repaired' as const, detail: '' }))];
  const registry = new Registry();
  const clock = { now: () => state.now, after: () => () => {} };
  const findings = new Findings({ clock, log: createLog('silent'), registry, repairs, mayRepair: true, post });
  const scan = async () =>
    state.subjects?.map((subject) => ({ subject, cause: '', fix: '', repair: () => repair(subject) }));
  const pass = async (seconds: number) => {
    for (const end = state.now + seconds * 1000; state.now < end; state.now += 1000)
      await findings.turn({ name: 'kind', scan });
  };
  return { state, post, repair, registry, findings, pass };
}

test('a finding is announced once, stands while its state is unknown, and then closes', async () => {
  const { state, post, repair, registry, findings, pass } = stage(['another-kind']);
  await pass(3);
  state.subjects = undefined;
  await pass(3);
  expect(findings.list()).toMatchObject([{ name: 'kind', subject: 'a', since: 0 }]);
  expect(await registry.metrics()).toContain('capacity_guard_finding{finding="kind",subject="a"} 1');
  state.subjects = [];
  await pass(1);
  expect(await registry.metrics()).not.toContain('subject="a"');
  expect([post.mock.calls.length, repair.mock.calls.length]).toEqual([1, 0]);
});

test('one subject is tried once a minute and five times an hour, even if it closes in between', async () => {
  const { state, repair, pass } = stage();
  await pass(60);
  expect(repair).toHaveBeenCalledTimes(1);
  await pass(1000);
  state.subjects = [];
  await pass(1);
  state.subjects = ['a'];
  await pass(2539);
  expect(repair).toHaveBeenCalledTimes(5);
  await pass(1);
  expect(repair).toHaveBeenCalledTimes(6);
});

test('a conflict starts over soon, up to the cap', async () => {
  const { repair, registry, pass } = stage();
  repair.mockRejectedValue(new ApiError({ verb: 'update', resource: 'nodes' }, 409, ''));
  await pass(59);
  expect(await registry.metrics()).toContain('capacity_guard_repairs_total{finding="kind",outcome="conflict"} 5');
});

test('many subjects are repaired one at a time, and only so many are shown', async () => {
  const { state, repair, findings, pass } = stage();
  state.subjects = Array.from({ length: 1000 }, (_, index) => `s${index}`);
  await pass(15);
  expect(repair.mock.calls.flat()).toEqual(['s0', 's1', 's2']);
  state.subjects.reverse();
  await pass(1);
  expect(findings.list().map(({ since }) => since)).toEqual(Array(200).fill(0));
});

test('a detector that throws or hangs stops no other', async () => {
  const { findings } = stage([]);
  void findings.run([
    { name: 'throws', scan: () => Promise.reject(new Error('broken')) },
    { name: 'hangs', scan: () => new Promise(() => {}) },
    { name: 'works', scan: async () => [{ subject: 'a', cause: '', fix: '' }] },
  ]);
  await expect.poll(() => findings.list()).toMatchObject([{ name: 'works' }]);
});
