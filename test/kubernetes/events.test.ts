import { expect, test } from 'vitest';
import { Events, type Notice } from '../../src/kubernetes/events.ts';
import { follow } from '../../src/engine/disagreements.ts';
import { newGroup } from '../../src/engine/groups.ts';
import { postNotices } from '../../src/kubernetes/notices.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { SYSTEM_CLOCK } from '../../src/lib/clock.ts';
import { clientFor, fakeApi } from './fake-api.ts';

test('a repeat waits a minute, and a flood of one reason does not crowd out another', async () => {
  const api = await fakeApi();
  let now = 1e12;
  const clock = { ...SYSTEM_CLOCK, now: () => now };
  const events = new Events(clientFor(api.kubeconfig), { namespace: 'ns', name: 'ca' }, clock, createLog('silent'));
  const posted = async (reason: string, messages: string[]) => {
    for (const message of messages) events.post({ type: 'Warning', reason, message });
    await events.drain();
    return api.events.splice(0).length;
  };
  const flood = Array.from({ length: 1000 }, (_, index) => `group ${index}`);
  expect(await posted('Correcting', flood)).toBe(25);
  expect(await posted('Refused', ['a', 'a', 'b'])).toBe(2);
  now += 59_000;
  expect(await posted('Refused', ['a'])).toBe(0);
  now += 1000;
  expect(await posted('Refused', ['a'])).toBe(1);
  expect(await posted('Correcting', flood)).toBe(6);
});

test('a correction makes two events however long it lasts, and routine writes make none', () => {
  const notices: Notice[] = [];
  const report = postNotices((notice) => notices.push(notice));
  const group = newGroup('a', 'a', 0);
  for (const reported of [9, 0, 0, undefined, 9, 9]) {
    const event = follow(group, { reported, held: 9, enforced: true, wrong: reported !== 9 }, 0, undefined);
    if (event) report(event);
  }
  for (const outcome of ['forwarded', 'deferred', 'refused', 'unverifiable', 'clamped', 'would_refuse'] as const) {
    report({ type: 'write', group: 'a', outcome, message: outcome });
  }
  expect(notices.map(({ type, reason }) => `${type} ${reason.replace('CapacityGuard', '')}`)).toEqual([
    'Warning Correcting',
    'Normal CorrectionEnded',
    'Warning Refused',
    'Warning Unverifiable',
    'Warning Clamped',
    'Warning WouldRefuse',
  ]);
});
