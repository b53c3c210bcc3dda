/** A freeze stops drains by annotating Nodes, and takes off only what it put on. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ask } from '../../src/admin/socket.ts';
import { statusLines } from '../../src/admin/terminal.ts';
import { FREEZE_MARK, SCALE_DOWN_DISABLED } from '../../src/kubernetes/objects.ts';
import { providerId } from '../../src/simulator/aws/index.ts';
import { nodeObject } from '../../src/simulator/node-api.ts';
import { EVERY_CLOUD } from '../harm/support.ts';
import { PATIENT } from '../kubernetes/fake-api.ts';
import { GROUP, scratch } from '../support/stage.ts';
import { freezable, HOUR } from './support.ts';

const FROZEN = `group_frozen{group="${GROUP}"}`;

test.for(EVERY_CLOUD)('on %s, a freeze annotates the Nodes of its group, and those that join it', async (name) => {
  const { freeze, disabled, pool, nodes } = await freezable(name);
  expect(await freeze()).toMatchObject({
    ok: true,
    lines: expect.arrayContaining([expect.stringContaining('10 of 10')]),
  });
  expect(disabled()).toHaveLength(10);

  // The cloud replaces an instance by itself, so no size changes and no call tells the guard.
  const oldest = pool.all()[0]!;
  pool.remove([oldest.id], false);
  await nodes.leave([oldest]);
  await nodes.join(pool.all().slice(-1));
  await expect.poll(disabled, PATIENT).toContain('n10');
});

test("another group's Nodes are left alone, until all groups are frozen", async () => {
  const { freeze, unfreeze, disabled, fleet, scaler, nodes, api, metric } = await freezable('AWS');
  await nodes.join(fleet.add('cpu-pool', 2).all());
  api.put(nodeObject('on-premises', { providerID: 'metal://rack-1' }));
  await scaler.read('cpu-pool');
  await freeze({ group: GROUP.toUpperCase() });
  expect([disabled().length, await metric('group_frozen{group="cpu-pool"}')]).toEqual([10, 0]);

  await freeze({ group: undefined });
  expect([disabled().length, await metric('group_frozen{group="cpu-pool"}')]).toEqual([12, 1]);
  api.put(nodeObject('of-a-new-group', { providerID: providerId(99) }));
  await expect.poll(disabled, PATIENT).toHaveLength(13);

  const ofOne = await unfreeze({ group: GROUP });
  expect([ofOne.ok, ofOne.lines.join('\n')]).toEqual([false, expect.stringContaining('Still frozen: all groups')]);
  expect([disabled().length, await metric(FROZEN)]).toEqual([13, 1]);
  expect((await unfreeze()).ok).toBe(true);
  await expect.poll(disabled, PATIENT).toEqual([]);
});

test("the end of a freeze restores each Node, and leaves other people's annotations", async () => {
  const { freeze, unfreeze, annotate, annotationsOf, marked } = await freezable('AWS');
  const before = { n0: { [SCALE_DOWN_DISABLED]: 'true' }, n1: { [SCALE_DOWN_DISABLED]: 'false' }, n2: { team: 'ml' } };
  const anotherGuards = {
    [SCALE_DOWN_DISABLED]: 'true',
    [FREEZE_MARK]: '{"freeze":"x","until":"2999-01-01T00:00:00Z"}',
  };
  const all = { ...before, n3: anotherGuards };
  for (const [node, annotations] of Object.entries(all)) annotate(node, annotations);
  await freeze();
  await freeze({ time: '3h' });
  expect(annotationsOf('n1')[SCALE_DOWN_DISABLED]).toBe('true');
  await unfreeze({ group: GROUP });
  await expect.poll(marked, PATIENT).toEqual(['n3']);
  expect(Object.keys(all).map(annotationsOf)).toEqual(Object.values(all));
});

test('a freeze shows everywhere, ends by itself, and is recorded once at each end', async () => {
  const { freeze, disabled, marked, clock, scaler, metric, adminSocket, api } = await freezable('AWS');
  await freeze({ reason: 'storage\u001b[2J upgrade', author: 'maria' });
  const status = statusLines(await ask(adminSocket, 'status', {}), false).join('\n');
  expect(status).toMatch(/Frozen: gpu-pool until \S+Z, by maria: storage.*\n[^]*gpu-pool .* frozen/);
  expect(await metric(FROZEN)).toBe(1);

  clock.skip(2 * HOUR);
  expect(await metric(FROZEN)).toBe(0);
  await scaler.read(GROUP);
  await expect.poll(() => [...disabled(), ...marked()], PATIENT).toEqual([]);
  const reasons = () => api.events.map(({ reason }) => reason).filter((reason) => /frozen/i.test(reason));
  await expect.poll(reasons, PATIENT).toEqual(['CapacityGuardFrozen', 'CapacityGuardUnfrozen']);
  const { entries } = await ask(adminSocket, 'report', { since: '24h' });
  expect(entries.filter(({ kind }) => kind.endsWith('freeze')).map(({ message }) => message)).toEqual([
    expect.stringMatching(/^An operator froze gpu-pool until .* by maria: storage/),
    'The freeze of gpu-pool ended, because its time was up',
  ]);

  clock.skip(HOUR);
  await scaler.read(GROUP);
  await expect.poll(() => api.configMap.metadata.annotations, PATIENT).toEqual({});
});

test.for(['ConfigMap', 'folder'])('a freeze in a %s survives a restart', async (place) => {
  const settings = place === 'folder' ? { stateDir: scratch() } : { stateConfigmap: 'state' };
  const { freeze, stop, replica, disabled, marked } = await freezable('AWS', { settings });
  await freeze();
  await stop();
  const next = await replica();
  await next.scaler.read(GROUP);
  expect([await next.metric(FROZEN), disabled().length]).toEqual([1, 10]);
  await next.unfreeze();
  await expect.poll(marked, PATIENT).toEqual([]);
  expect(next.events.flatMap((event) => (event.type === 'operator' ? event.action : []))).toEqual(['unfreeze']);
});

test('a freeze given to a standby is applied by the leader, and holds after a takeover', async () => {
  const { replica, stop, disabled, events } = await freezable('AWS');
  const standby = await replica();
  expect((await standby.freeze()).ok).toBe(true);
  await stop();
  await standby.scaler.read(GROUP);
  expect([await standby.metric(FROZEN), disabled().length]).toEqual([1, 10]);
  expect([events, standby.events].map((all) => all.filter(({ type }) => type === 'operator').length)).toEqual([1, 0]);
});

test('after a crash in the middle of an unfreeze, the next guard takes the annotations off', async () => {
  const { freeze, unfreeze, stop, replica, api, marked, disabled } = await freezable('AWS');
  await freeze();
  let updates = 3;
  api.fault = (method, url) => (method === 'PUT' && url.href.includes('/nodes/') && updates-- <= 0 ? 500 : undefined);
  await unfreeze();
  await expect.poll(marked, PATIENT).toHaveLength(7);
  await stop();
  api.fault = () => {};
  await replica();
  await expect.poll(() => [...marked(), ...disabled()], PATIENT).toEqual([]);
});

test('if the saved freeze is lost, its annotations come off at the time that it was to end', async () => {
  const { freeze, stop, replica, clock, disabled } = await freezable('AWS', { settings: { stateDir: scratch() } });
  await freeze();
  await stop();
  await replica({ stateDir: scratch() });
  await clock.wait(1000);
  expect(disabled()).toHaveLength(10);
  clock.skip(2 * HOUR + 1000);
  await expect.poll(disabled, PATIENT).toEqual([]);
});

test('an outage of the ConfigMap ends no freeze, and a removed annotation is put back', async () => {
  const { freeze, api, annotate, disabled, metric, logs } = await freezable('AWS');
  await freeze();
  api.fault = (_, url) => (url.href.includes('configmaps') ? 503 : undefined);
  annotate('n4', {});
  await expect.poll(() => logs.filter(({ event }) => event === 'freeze-failed'), PATIENT).toHaveLength(1);
  await expect.poll(disabled, PATIENT).toHaveLength(10);
  expect(await metric(FROZEN)).toBe(1);
});

test('a freeze that cannot do all its work fails and says why', async () => {
  const { freeze, api, disabled, metric } = await freezable('AWS');
  const typo = await freeze({ group: 'gpu-poll' });
  expect([typo.ok, typo.lines[0]]).toEqual([false, 'The guard knows no group named "gpu-poll". It knows gpu-pool.']);
  expect([await metric(FROZEN), api.configMap.metadata.annotations]).toEqual([0, {}]);

  api.fault = (method, url) => (method === 'PUT' && url.pathname.endsWith('/nodes/n3') ? 403 : undefined);
  const { ok, lines } = await freeze();
  expect([ok, lines.join('\n')]).toEqual([
    false,
    expect.stringMatching(/pods may still be evicted.*update nodes: 403/),
  ]);
  await expect.poll(disabled, PATIENT).toHaveLength(9);

  for (const time of ['0', '2', '31d', 'soon']) await expect(freeze({ time })).rejects.toThrow('--for must be');
  await expect(freeze({ reason: 'x'.repeat(501) })).rejects.toThrow('--reason is over 500 characters');
});

test('damaged freezes are reported, and do not stand in the way of a new one', async () => {
  const stateDir = scratch();
  writeFileSync(join(stateDir, 'freezes.json'), '[{"id":');
  const { freeze, logs, disabled } = await freezable('AWS', { settings: { stateDir } });
  expect(logs.find(({ event }) => event === 'freeze-failed')?.msg).toContain('freezes.json is damaged');
  expect([(await freeze()).ok, disabled().length]).toEqual([true, 10]);
});

test('the dry run of pause points to freeze', async () => {
  const { adminSocket } = await freezable('AWS');
  const { lines } = await ask(adminSocket, 'pause', { group: GROUP, time: '15m' });
  expect(lines.at(-1)).toContain(`run "capacity-guard freeze ${GROUP}"`);
});
