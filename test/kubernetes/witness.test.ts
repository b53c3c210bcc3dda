import { PassThrough, Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { linesOf } from '../../src/kubernetes/lines.ts';
import { TIMING } from '../../src/kubernetes/mirror.ts';
import { Permissions } from '../../src/kubernetes/permissions.ts';
import { NodeWitness } from '../../src/kubernetes/witness.ts';
import { locate } from '../../src/providers/azure/paths.ts';
import { rig } from '../../src/simulator/azure/index.ts';
import { setId, vmId } from '../../src/simulator/azure/models.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { GROUP, stage } from '../support/stage.ts';
import { clientFor, fakeApi, PATIENT } from './fake-api.ts';
import { azureNode } from './nodes.ts';

const SILENT = createLog('silent');
const QUICK = { ...TIMING, firstRetry: 10, lastRetry: 50, resume: Infinity };
const RELISTING = { ...QUICK, resume: 100 };

async function witnessOf(api: Awaited<ReturnType<typeof fakeApi>>, timing = QUICK) {
  const witness = new NodeWitness(clientFor(api.kubeconfig), { locate }, SILENT, timing);
  onTestFinished(() => witness.stop());
  await expect.poll(() => witness.synced, PATIENT).toBe(true);
  const nodes = () => witness.nodes(setId(GROUP).toLowerCase());
  const stateOf = (id: number) => nodes()?.states.get(vmId(GROUP, id, {}).toLowerCase());
  return { witness, nodes, stateOf, vouched: () => nodes()?.claimed.length ?? 0 };
}

test('only a Ready Node that is not being removed vouches', async () => {
  const api = await fakeApi();
  const tainted = (key: string) => ({ spec: { taints: [{ key }] } });
  const cases: [string, { metadata?: object; spec?: object; status?: object }][] = [
    ['ready', {}],
    ['ready', { spec: { unschedulable: true } }],
    ['ready', tainted('DeletionCandidateOfClusterAutoscaler')],
    ['down', tainted('ToBeDeletedByClusterAutoscaler')],
    ['down', tainted('karpenter.sh/disrupted')],
    ['down', tainted('karpenter.sh/disruption')],
    ['down', tainted('node.cloudprovider.kubernetes.io/shutdown')],
    ['down', { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } }],
    ['down', { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } }],
    ['down', { status: { conditions: [{ type: 'DiskPressure', status: 'True' }] } }],
    ['down', { status: {} }],
    ['unknown', { spec: { providerID: '' } }],
    ['unknown', { spec: { providerID: 'aws:///eu-west-1a/i-0abc' } }],
  ];
  for (const [id, [, edit]] of cases.entries()) {
    const { metadata, spec, status } = azureNode(GROUP, id);
    api.put({
      metadata: { ...metadata, ...edit.metadata },
      spec: { ...spec, ...edit.spec },
      status: edit.status ?? status,
    });
  }
  api.put(azureNode('other', 0));
  const { stateOf, vouched } = await witnessOf(api);
  expect(cases.map((_, id) => stateOf(id) ?? 'unknown')).toEqual(cases.map(([state]) => state));
  expect(vouched()).toBe(3);
});

test('an instance is down for ten minutes after its last Node is deleted', async () => {
  const api = await fakeApi();
  api.put(azureNode(GROUP, 0));
  api.put({ ...azureNode(GROUP, 0), metadata: { name: 'renamed' } });
  const { stateOf, vouched } = await witnessOf(api, { ...QUICK, stale: Infinity });
  api.remove(`${GROUP}-0`);
  await expect.poll(vouched, PATIENT).toBe(1);
  expect(stateOf(0)).toBe('ready');
  api.remove('renamed');
  await expect.poll(() => stateOf(0), PATIENT).toBe('down');
  const later = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 600_000);
  onTestFinished(() => later.mockRestore());
  expect(stateOf(0)).toBeUndefined();
});

test.each([
  ['a 410 event', 'lists again', `${JSON.stringify({ type: 'ERROR', object: { code: 410 } })}\n`, 2],
  ['a 500 event', 'resumes', `${JSON.stringify({ type: 'ERROR', object: { code: 500 } })}\n`, 1],
  ['a line that is not JSON', 'resumes', '<html>\n', 1],
  ['half an event', 'resumes', '{"type":"DELE', 1],
  ['an early end', 'resumes', '', 1],
])('after %s it %s, and finds what it missed', async (_, __, last, lists) => {
  const api = await fakeApi();
  api.put(azureNode(GROUP, 0));
  const { stateOf } = await witnessOf(api);
  await expect.poll(() => api.watches.size, PATIENT).toBe(1);
  for (const watch of api.watches) watch.end(last);
  api.watches.clear();
  api.remove(`${GROUP}-0`);
  await expect.poll(() => stateOf(0), PATIENT).toBe('down');
  expect(api.count('GET', 'limit=')).toBe(lists);
});

test('a watch whose connection is cut resumes after its last event', async () => {
  const api = await fakeApi();
  const { stateOf } = await witnessOf(api);
  api.put(azureNode(GROUP, 0));
  await expect.poll(() => stateOf(0), PATIENT).toBe('ready');
  for (const watch of api.watches) watch.destroy();
  api.put(azureNode(GROUP, 1));
  await expect.poll(() => stateOf(1), PATIENT).toBe('ready');
  expect([api.count('GET', 'limit='), api.count('GET', 'resourceVersion=2')]).toEqual([1, 1]);
});

test.each([429, 503])('a list of 5,000 Nodes asks again only for the pages that got a %i', async (status) => {
  const api = await fakeApi();
  for (let id = 0; id < 5000; id += 1) api.put(azureNode(GROUP, id));
  const pagesAsked = () => api.count('GET', 'limit=');
  api.fault = (_, url) => (url.searchParams.has('limit') && pagesAsked() % 20 === 0 ? status : undefined);
  const { vouched } = await witnessOf(api);
  expect([vouched(), pagesAsked()]).toEqual([5000, 125 + 6]);
});

test('a list that breaks off changes nothing, and starts again', async () => {
  const api = await fakeApi();
  for (let id = 0; id < 250; id += 1) api.put(azureNode(GROUP, id));
  const { vouched } = await witnessOf(api);
  await expect.poll(() => api.watches.size, PATIENT).toBe(1);
  api.fault = (_, url) => (url.searchParams.has('continue') || url.searchParams.has('watch') ? 410 : undefined);
  for (const watch of api.watches) watch.destroy();
  await expect.poll(() => api.count('GET', 'continue='), PATIENT).toBeGreaterThan(4);
  expect(vouched()).toBe(250);
});

test('a watch resumes from the last bookmark, and a 410 status makes it list', async () => {
  const api = await fakeApi();
  await witnessOf(api, { ...QUICK, watch: 2000 });
  api.bookmark();
  await expect.poll(() => api.count('GET', 'resourceVersion=2'), PATIENT).toBeGreaterThan(0);
  expect(api.count('GET', 'limit=')).toBe(1);
  api.fault = (_, url) => (url.searchParams.has('watch') ? 410 : undefined);
  await expect.poll(() => api.count('GET', 'limit='), PATIENT).toBeGreaterThan(1);
});

test('after an outage, the next broken watch is replaced without the backoff', async () => {
  const api = await fakeApi();
  api.put(azureNode(GROUP, 0));
  api.fault = () => (api.requests.length < 14 ? 503 : undefined);
  const timing = { ...QUICK, lastRetry: 10 };
  const { stateOf } = await witnessOf(api, timing);
  timing.lastRetry = Infinity;
  await expect.poll(() => api.watches.size, PATIENT).toBe(1);
  api.bookmark();
  for (const watch of api.watches) watch.end();
  api.watches.clear();
  api.remove(`${GROUP}-0`);
  await expect.poll(() => stateOf(0), PATIENT).toBe('down');
});

test('while watches fail, lists keep the Nodes current', async () => {
  const api = await fakeApi();
  api.put(azureNode(GROUP, 0));
  api.fault = (_, url) => (url.searchParams.has('watch') ? 500 : undefined);
  const { stateOf } = await witnessOf(api, RELISTING);
  api.remove(`${GROUP}-0`);
  await expect.poll(() => stateOf(0), PATIENT).toBe('down');
});

test('a list and an event count without a version', async () => {
  const [node, stream] = [azureNode(GROUP, 0), new PassThrough()];
  const client = clientFor((await fakeApi()).kubeconfig);
  vi.spyOn(client, 'json').mockResolvedValue({ items: [node] });
  vi.spyOn(client, 'watch').mockResolvedValue(stream);
  const witness = new NodeWitness(client, { locate }, SILENT);
  onTestFinished(() => (witness.stop(), void stream.end()));
  const vouched = () => witness.nodes(setId(GROUP).toLowerCase())?.claimed ?? [];
  await expect.poll(vouched, PATIENT).toHaveLength(1);
  stream.write(`${JSON.stringify({ type: 'DELETED', object: node })}\n`);
  await expect.poll(vouched, PATIENT).toHaveLength(0);
});

test('an access review with no verdict denies nothing', async () => {
  const api = await fakeApi();
  api.fault = (_, url) => (url.pathname.endsWith('reviews') ? 201 : undefined);
  const permissions = new Permissions(SILENT);
  permissions.needs.push({ verb: 'list', resource: 'nodes', otherwise: '' });
  expect(await permissions.review(clientFor(api.kubeconfig))).toMatchObject([{ result: 'warn' }]);
  expect(permissions.denied.size).toBe(0);
});

test('a half-open watch makes the Nodes unknown, not empty, until the server is heard again', async () => {
  const api = await fakeApi();
  api.put(azureNode(GROUP, 0));
  api.fault = (_, url) => (url.searchParams.has('watch') ? 'silent' : undefined);
  const { nodes, stateOf, witness } = await witnessOf(api, { ...RELISTING, watch: 1000, overrun: 200, stale: 2000 });
  api.fault = (_, url) => (url.searchParams.has('watch') ? 'silent' : 503);
  await expect.poll(nodes, PATIENT).toBeUndefined();
  expect(witness.check().result).toBe('fail');
  api.fault = () => {};
  await expect.poll(() => stateOf(0), PATIENT).toBe('ready');
});

test('a write right after start waits for the first list', async () => {
  const api = await fakeApi();
  for (let id = 0; id < 30; id += 1) api.put(azureNode(GROUP, id));
  api.fault = (_, url) => (url.searchParams.has('limit') && api.count('GET', 'limit=') < 2 ? 503 : undefined);
  const { pool, scaler } = await stage('azure', rig, { kubeconfig: api.kubeconfig }, { instances: 30 });
  pool.lies = { reading: 0, listed: 0, probes: 'gone' };
  await expect(scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  expect(pool.live()).toHaveLength(30);
});

test('a forbidden list does not cost the first reading its census', async () => {
  const api = await fakeApi();
  api.fault = () => 403;
  const { pool, scaler } = await stage('azure', rig, { kubeconfig: api.kubeconfig });
  pool.lies = { reading: 0 };
  expect(await scaler.read(GROUP)).toBe(90);
});

test('the guard works on while the API server hangs, and says that it has no witness', async () => {
  const api = await fakeApi();
  api.fault = () => 'hang';
  const { pool, scaler, metric } = await stage('azure', rig, { kubeconfig: api.kubeconfig });
  await scaler.write(GROUP, 91, 90);
  expect(pool.live()).toHaveLength(91);
  expect(await metric('witness_synced')).toBe(0);
});

test('without a cluster there is no witness metric, and state errors start at 0', async () => {
  const { metric } = await stage('azure', rig);
  expect(await metric('witness_synced')).toBeUndefined();
  expect(await metric('state_errors_total{kind="newer"}')).toBe(0);
});

async function split(chunks: Buffer[]) {
  const lines: string[] = [];
  for await (const line of linesOf(Readable.from(chunks))) lines.push(String(line));
  return lines;
}

test('lines survive being cut anywhere, even inside a character', async () => {
  const line = fc.string({ unit: 'grapheme' }).filter((text) => !text.includes('\n'));
  const property = fc.asyncProperty(fc.array(line), fc.array(fc.nat(200)), async (lines, places) => {
    const bytes = Buffer.from(lines.map((each) => `${each}\n`).join(''));
    const cuts = [0, ...places.toSorted((a, b) => a - b)];
    expect(await split(cuts.map((cut, index) => bytes.subarray(cut, cuts[index + 1])))).toEqual(lines.filter(Boolean));
  });
  await fc.assert(property, { seed: 5, numRuns: 300 });
});

test('an endless line fails the watch', async () => {
  await expect(split(Array(9).fill(Buffer.alloc(2 ** 20, 'x')))).rejects.toThrow('over 8 MiB');
});
