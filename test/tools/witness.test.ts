import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Mirror, TIMING } from '../../src/kubernetes/mirror.ts';
import { rig } from '../../src/simulator/azure/index.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { clientFor } from '../kubernetes/fake-api.ts';
import { azureNode } from '../kubernetes/nodes.ts';
import { GROUP, scratch, stage } from '../support/stage.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

const PATIENT = { timeout: 120_000, interval: 200 };
const BLANK = { reading: 0, listed: 0, probes: 'gone' } as const;
const NODES = '/api/v1/nodes';
const WATCHER = [{ resources: ['nodes'], verbs: ['list', 'watch'] }];

let cluster: TestCluster;
beforeAll(async () => void (cluster = await startCluster()));
afterEach(() => cluster.api('DELETE', NODES));
afterAll(() => cluster?.stop());

/** 30 instances with Ready Nodes, and a guard that has seen no traffic. */
async function thirty(kubeconfig: string | undefined) {
  await Promise.all(Array.from({ length: 30 }, (_, id) => cluster.api('POST', NODES, azureNode(GROUP, id))));
  const staged = await stage('azure', rig, { ...(kubeconfig && { kubeconfig }) }, { instances: 30 });
  return { ...staged, read: () => staged.scaler.read(GROUP) };
}

const removeNode = (id: number) => cluster.api('DELETE', `${NODES}/${GROUP}-${id}`);

test('with no witness, a new guard believes a cloud that is wrong about everything', async () => {
  const { pool, scaler } = await thirty(undefined);
  pool.lies = BLANK;
  await scaler.write(GROUP, (await scaler.read(GROUP)) + 1, 0);
  expect(pool.lost).toBe(29);
});

test('Ready Nodes alone hold a new guard at 30, long past confirm-after', async () => {
  const { pool, scaler, clock, read, metric } = await thirty((await cluster.user(WATCHER)).kubeconfig);
  pool.lies = BLANK;
  await expect.poll(() => metric('witness_synced'), PATIENT).toBe(1);
  for (let minutes = 0; minutes <= 60; minutes += 10) {
    expect(await read()).toBe(30);
    await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
    clock.skip(10 * 60_000);
  }
  await scaler.write(GROUP, 31, 30);
  expect([pool.live().length, pool.lost]).toEqual([31, 0]);
});

test('an eviction is believed as soon as its Nodes go', async () => {
  const { pool, read } = await thirty(cluster.kubeconfig);
  expect(await read()).toBe(30);
  pool.evict(10);
  expect(await read()).toBe(30);
  const soon = { timeout: 30_000 };
  for (let id = 0; id < 5; id += 1) await removeNode(id);
  await expect.poll(read, soon).toBe(25);
  for (let id = 5; id < 10; id += 1) {
    await cluster.api('PATCH', `${NODES}/${GROUP}-${id}/status`, { status: azureNode(GROUP, id, 'Unknown').status });
  }
  await expect.poll(read, soon).toBe(20);
});

test('the watch survives a restart of the API server', async () => {
  const { pool, read, logs } = await thirty(cluster.kubeconfig);
  pool.lies = BLANK;
  await expect.poll(read, PATIENT).toBe(30);
  await cluster.stopApi();
  expect(await read()).toBe(30);
  await cluster.startApi();
  await removeNode(0);
  await expect.poll(read, PATIENT).toBe(29);
  await removeNode(1);
  await expect.poll(read, PATIENT).toBe(28);
  expect(logs.filter(({ event }) => event === 'watch-failed')).not.toEqual([]);
});

test('the watch survives a 410', async () => {
  await Promise.all([0, 1].map((id) => cluster.api('POST', NODES, azureNode(GROUP, id))));
  const client = clientFor(cluster.kubeconfig);
  const open = client.watch.bind(client);
  // Between the list and the watch, a Node goes and the API server forgets its history.
  vi.spyOn(client, 'watch').mockImplementationOnce(async (...args) => {
    await removeNode(0);
    await cluster.restart();
    return open(...args);
  });
  const causes: string[] = [];
  const log = createLog('debug', { write: (line) => void causes.push(JSON.parse(line).msg) });
  const timing = { ...TIMING, watch: 300_000, stale: Infinity };
  const mirror = new Mirror(client, { path: NODES, log, reduce: () => true, timing });
  onTestFinished(() => mirror.stop());
  await expect.poll(() => [...(mirror.items?.keys() ?? [])], PATIENT).toEqual([`${GROUP}-1`]);
  expect(causes).toContainEqual(expect.stringContaining('cannot watch nodes: 410'));
  await removeNode(1);
  await expect.poll(() => mirror.items?.size, PATIENT).toBe(0);
});

test('the watch survives a rotated token', async () => {
  const { name, token } = await cluster.user(WATCHER);
  const tokenFile = join(scratch(), 'token');
  writeFileSync(tokenFile, token);
  const { pool, read } = await thirty(cluster.kubeconfigFor({ tokenFile }));
  pool.lies = BLANK;
  await expect.poll(read, PATIENT).toBe(30);

  // A new account of the same name voids the old token. The restart ends the watch that was opened with it.
  const accounts = '/api/v1/namespaces/default/serviceaccounts';
  await cluster.api('DELETE', `${accounts}/${name}`);
  await cluster.api('POST', accounts, { metadata: { name } });
  writeFileSync(tokenFile, await cluster.tokenFor(name));
  await cluster.restart();
  await expect(clientFor(cluster.kubeconfigFor({ token })).json('GET', NODES)).rejects.toThrow('401');
  await removeNode(0);
  await expect.poll(read, PATIENT).toBe(29);
});

test('without leave to watch Nodes the witness is off, and says so until that is granted', async () => {
  const user = await cluster.user([{ resources: ['nodes'], verbs: ['list'] }]);
  const { pool, scaler, metric, logs } = await thirty(user.kubeconfig);
  const denied = () => metric('permission_denied{verb="watch",resource="nodes"}');
  await expect.poll(denied, PATIENT).toBe(1);
  await expect.poll(() => metric('witness_synced'), PATIENT).toBe(0);
  expect(logs.map(({ msg }) => msg)).toContain(
    "the guard may not watch nodes, so it has only the cloud's word on which instances run",
  );
  await scaler.write(GROUP, 31, 30);
  expect(pool.live()).toHaveLength(31);
  await user.grant(WATCHER);
  await expect.poll(denied, PATIENT).toBeUndefined();
  expect(await metric('witness_synced')).toBe(1);
});
