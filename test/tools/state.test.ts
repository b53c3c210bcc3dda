import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { decode } from '../../src/state/format.ts';
import { rig } from '../../src/simulator/azure/index.ts';
import { serve } from '../support/command.ts';
import { GROUP, scratch, startCloud } from '../support/stage.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

const PATIENT = { timeout: 60_000 };
const BLANK = { reading: 0, listed: 0, probes: 'gone' } as const;
const MAPS = '/api/v1/namespaces/default/configmaps';
const KEY = 'state.json.gz';

let cluster: TestCluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

const trustedIn = (text: Buffer) => JSON.parse(String(text)).groups[0].target;
const mapOf = (name: string) => cluster.api('GET', `${MAPS}/${name}`);
const savedIn = async (name: string) =>
  trustedIn(gunzipSync(Buffer.from((await mapOf(name)).binaryData[KEY], 'base64')));

/** A cloud of 30 instances and no Nodes, and a way to start guards before it as processes. */
async function world(settings: Record<string, string>) {
  const simulated = await startCloud(rig, { instances: 30 });
  const guard = async () => {
    const running = await serve({ provider: 'azure', ...simulated.cloud.settings, ...settings });
    const kill = () => (running.child.kill('SIGKILL'), running.exited);
    return { ...running, kill, scaler: rig.scaler(running.url) };
  };
  return { ...simulated, guard };
}

/** Returns how many instances are lost when the guard is killed in a fault and the autoscaler then adds one. */
async function killInFault(settings: Record<string, string>, saved: () => unknown) {
  const { guard, pool } = await world(settings);
  const first = await guard();
  await first.scaler.read(GROUP);
  pool.lies = BLANK;
  expect(await first.scaler.read(GROUP)).toBe(30);
  await expect.poll(saved, PATIENT).toBe(30);
  await first.kill();

  const { scaler } = await guard();
  await scaler.write(GROUP, 1, 0).catch(() => {});
  await scaler.write(GROUP, (await scaler.read(GROUP)) + 1, 0);
  return { lost: pool.lost, live: pool.live().length };
}

test('killed in a fault with no saved state, the guard loses 29 instances', async () => {
  const settings = {
    get stateDir() {
      return scratch();
    },
  };
  expect((await killInFault(settings, () => 30)).lost).toBe(29);
});

test('killed in a fault, the guard loses nothing in the ConfigMap that it names for its Deployment', async () => {
  const settings = { kubeconfig: cluster.kubeconfig, pod: 'scaler-7d9f8b6c5-x2x9z' };
  expect(await killInFault(settings, () => savedIn('scaler-capacity-guard-state'))).toEqual({ lost: 0, live: 31 });
});

test('killed in a fault, the guard loses nothing with a folder', async () => {
  const stateDir = join(scratch(), 'made', 'later');
  const saved = () => trustedIn(readFileSync(join(stateDir, 'state.json')));
  expect(await killInFault({ stateDir, kubeconfig: cluster.kubeconfig }, saved)).toEqual({ lost: 0, live: 31 });
});

test('killed in a fault, the guard loses nothing with a ConfigMap', async () => {
  const { kubeconfig } = await cluster.user([
    { resources: ['configmaps'], verbs: ['create'] },
    { resources: ['configmaps'], verbs: ['get', 'update'], resourceNames: ['killed'] },
  ]);
  const settings = { stateConfigmap: 'default/killed', kubeconfig };
  expect(await killInFault(settings, () => savedIn('killed'))).toEqual({ lost: 0, live: 31 });
});

test('a standby takes over with what the leader saved, and the idle leader leaves it alone', async () => {
  const { guard, pool } = await world({ stateConfigmap: 'shared', kubeconfig: cluster.kubeconfig });
  const [leader, standby] = await Promise.all([guard(), guard()]);
  await leader.scaler.read(GROUP);
  await expect.poll(() => savedIn('shared'), PATIENT).toBe(30);
  await cluster.api('PATCH', `${MAPS}/shared`, { metadata: { labels: { team: 'platform' } } });
  pool.lies = BLANK;
  expect(await standby.scaler.read(GROUP)).toBe(30);
  await standby.scaler.write(GROUP, 32, 30);
  await expect.poll(() => savedIn('shared'), PATIENT).toBe(32);
  leader.child.kill('SIGTERM');
  await leader.exited;
  expect([await savedIn('shared'), (await mapOf('shared')).metadata.labels.team]).toEqual([32, 'platform']);
});

test('a damaged ConfigMap is set aside, and a newer one is left alone', async () => {
  const binaryData = { [KEY]: gzipSync('{"version":3}').toString('base64') };
  await cluster.api('POST', MAPS, { metadata: { name: 'damaged' }, data: { [KEY]: 'oops' } });
  const newer = await cluster.api('POST', MAPS, { metadata: { name: 'newer' }, binaryData });
  for (const kind of ['damaged', 'newer']) {
    const { guard } = await world({ stateConfigmap: kind, kubeconfig: cluster.kubeconfig });
    const { scaler, metric, child, exited } = await guard();
    await scaler.write(GROUP, 31, 30);
    expect(await metric(`state_errors_total{kind="${kind}"}`)).toBe(1);
    child.kill('SIGTERM');
    await exited;
  }
  expect(await mapOf('newer')).toEqual(newer);
  expect([await savedIn('damaged'), (await mapOf('damaged')).binaryData[`${KEY}.damaged`]]).toEqual([31, btoa('oops')]);
});

test("the autoscaler's stock permissions lack update, and the guard says so and scales on", async () => {
  const { kubeconfig } = await cluster.user([{ resources: ['configmaps'], verbs: ['get', 'create'] }]);
  const { guard, pool } = await world({ stateConfigmap: 'stock', kubeconfig });
  const { scaler, metric, logs } = await guard();
  await expect.poll(() => metric('permission_denied{verb="update",resource="configmaps"}'), PATIENT).toBe(1);
  await scaler.write(GROUP, 31, 30);
  expect(pool.live()).toHaveLength(31);
  const message = 'the guard may not update configmaps in default, so its state is not saved';
  expect(logs.filter(({ msg }) => msg === message)).toHaveLength(1);
});

test('a kill in the middle of a save leaves the earlier state whole', async () => {
  const stateDir = scratch();
  const { guard, fleet, pool } = await world({ stateDir });
  fleet.add('large-pool', 1000);
  const file = join(stateDir, 'state.json');
  const first = await guard();
  await first.scaler.read(GROUP);
  await expect.poll(() => readFileSync(file).length, PATIENT).toBeGreaterThan(100_000);
  await first.kill();

  let interrupted = 0;
  for (let round = 0; interrupted < 2; round += 1) {
    expect(round).toBeLessThan(25);
    const { scaler, kill, exited } = await guard();
    const before = readdirSync(stateDir);
    const watcher = watch(stateDir, (_, name) => void (before.includes(name!) || kill()));
    await scaler.write(GROUP, pool.target + 1, pool.target).catch(() => {});
    await exited;
    watcher.close();
    expect(decode(readFileSync(file)).kind).toBe('readable');
    if (readdirSync(stateDir).length > 1) interrupted += 1;
  }

  pool.lies = BLANK;
  const { scaler } = await guard();
  await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  await scaler.write(GROUP, 99, 30);
  await expect.poll(() => readdirSync(stateDir), PATIENT).toEqual(['state.json']);
});

test('on a full disk the earlier state stays, the guard guards on, and it saves once there is room', async () => {
  const stateDir = scratch();
  const saved = () => trustedIn(readFileSync(join(stateDir, 'state.json')));
  const { guard, pool } = await world({ stateDir });
  const { scaler, metric, child } = await guard();
  await scaler.read(GROUP);
  await expect.poll(saved, PATIENT).toBe(30);

  // As on a disk that fills up, the kernel takes part of a write and then fails it. This way needs no mount.
  const limitFiles = (bytes: string) => execFileSync('prlimit', [`--pid=${child.pid}`, `--fsize=${bytes}:`]);
  limitFiles('1000');
  await scaler.write(GROUP, 31, 30);
  await expect.poll(() => metric('state_errors_total{kind="save"}'), PATIENT).toBeGreaterThan(0);
  await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  expect([saved(), pool.live().length]).toEqual([30, 31]);
  limitFiles('unlimited');
  await expect.poll(saved, PATIENT).toBe(31);
});
