/** The guard before a real API server, with kubectl as the client. Each test asserts on the Machines that survive. */
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectProvider } from '../../src/cli/providers.ts';
import { loadSettings } from '../../src/cli/settings.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { runProgram } from '../support/command.ts';
import { scratch, startGuard } from '../support/stage.ts';
import {
  addGroup,
  API,
  baseOf,
  type GroupOptions,
  installKinds,
  MANAGEMENT_RULES,
  MARK,
} from './support/cluster-api.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

const JSON_PATCH = 'application/json-patch+json';
const MERGE = 'application/merge-patch+json';
const APPLY = 'application/apply-patch+yaml';
const UNHEALTHY = { conditions: [{ type: 'NodeHealthy', status: 'False' }] };

let cluster: TestCluster;
let stock: string;
let serial = 0;

beforeAll(async () => {
  cluster = await startCluster();
  await installKinds(cluster);
  stock = (await cluster.user(MANAGEMENT_RULES)).kubeconfig;
});
afterAll(() => cluster?.stop());

/** Ten running Machines behind a guard. With the admin's credentials, a 403 can only be the guard's. */
async function stage(options: GroupOptions = {}, settings: object = {}) {
  const group = await addGroup(cluster, `gpu${serial++}`, 10, options);
  const guard = await startGuard({
    provider: 'cluster-api',
    upstream: cluster.url,
    upstreamKubeconfig: cluster.kubeconfig,
    ...settings,
  });
  const folder = scratch();
  const file = (name: string, content: object) => (
    writeFileSync(join(folder, name), JSON.stringify(content)),
    join(folder, name)
  );
  const config = file('config', {
    clusters: [{ name: 'guard', cluster: { server: guard.url } }],
    contexts: [{ name: 'guard', context: { cluster: 'guard' } }],
    'current-context': 'guard',
  });
  const flags = [`--kubeconfig=${config}`, `--cache-dir=${folder}`];
  const kubectl = async (...args: string[]) => {
    const { code, stdout, stderr } = await runProgram('kubectl', [...flags, ...args]);
    return code === 0 ? `ok ${stdout}` : stderr;
  };
  const send = async (method: string, path: string, type?: string, body?: object | string) => {
    const raw = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const response = await fetch(guard.url + path, {
      method,
      headers: type ? { 'content-type': type } : {},
      body: raw,
    });
    return { ...((await response.json()) as any), code: response.status };
  };
  const scaleTo = async (replicas: number) =>
    (await send('PATCH', `${group.path}/scale`, MERGE, { spec: { replicas } })).code;
  const mark = (name: string, value: string | null = '') =>
    cluster.api('PATCH', `${baseOf()}/machines/${name}`, { metadata: { annotations: { [MARK]: value } } });
  const survivors = async () => {
    await group.reconcile();
    return `${(await group.running()).length} running, ${group.lost.length} lost`;
  };
  return { group, guard, file, flags, kubectl, send, scaleTo, mark, survivors };
}

test('without the guard, a patch to 1 deletes nine Machines', async () => {
  const { group, survivors } = await stage();
  await cluster.api('PATCH', `${group.path}/scale`, { spec: { replicas: 1 } });
  expect(await survivors()).toBe('1 running, 9 lost');
});

describe.each(['v1beta1', 'v1beta2'])('%s', (version) => {
  test.each(['MachineDeployment', 'MachineSet', 'MachinePool'] as const)('kubectl scales a %s', async (kind) => {
    const { group, guard, file, kubectl, survivors } = await stage({ kind }, { upstreamKubeconfig: stock });
    const target = `${kind.toLowerCase()}s.${version}.${API}/${group.name}`;
    const scale = (replicas: number) => kubectl('scale', target, `--replicas=${replicas}`);

    expect(await scale(1)).toContain(
      `(Forbidden): capacity-guard refused to set ${group.name} to 1: it has 10 instances, so 9 would be deleted`,
    );
    const blank = file('scale', {
      kind: 'Scale',
      apiVersion: 'autoscaling/v1',
      metadata: { name: group.name },
      spec: {},
    });
    const path = `${baseOf(version)}/${kind.toLowerCase()}s/${group.name}/scale`;
    expect(await kubectl('replace', '--raw', path, '-f', blank)).toContain(`refused to set ${group.name} to 0`);
    expect(await survivors()).toBe('10 running, 0 lost');

    const chosen = `${group.name}-007`;
    const machine = await cluster.api('GET', `${baseOf(version)}/machines/${chosen}`);
    machine.metadata.annotations = { [MARK]: 'yes' };
    expect(await kubectl('replace', '-f', file('machine', machine))).toMatch(/^ok/);
    expect(await scale(8)).toContain('so 1 would be deleted');
    expect(await scale(9)).toMatch(/^ok/);
    expect(await survivors()).toBe('9 running, 0 lost');
    expect(await group.running()).not.toContain(chosen);

    expect(await scale(12)).toMatch(/^ok/);
    expect(await survivors()).toBe('12 running, 0 lost');
    expect(await guard.metric(`writes_total{group="${group.name}",outcome="refused"}`)).toBe(3);
  });
});

test('a target of 13 with 3 unfilled Machines goes back to 10, once the raise has settled', async () => {
  const { group, guard, kubectl, survivors } = await stage();
  const scale = (replicas: number) => kubectl('scale', `machinedeployment/${group.name}`, `--replicas=${replicas}`);
  group.quota = 10;
  expect(await scale(13)).toMatch(/^ok/);
  await group.reconcile();
  expect(await group.machines()).toHaveLength(13);
  expect(await scale(10)).toContain('deferred');
  guard.clock.skip(120_000);
  expect(await scale(9)).toContain('so 1 would be deleted');
  expect(await scale(10)).toMatch(/^ok/);
  expect(await survivors()).toBe('10 running, 0 lost');
  expect(await group.machines()).toHaveLength(10);
});

test('a failed Machine can be deleted by name while its raise settles', async () => {
  const { group, scaleTo, mark, survivors } = await stage();
  group.quota = 10;
  expect(await scaleTo(12)).toBe(200);
  await group.reconcile();
  await mark(`${group.name}-011`);
  expect([await scaleTo(10), await scaleTo(11)]).toEqual([403, 200]);
  expect(await survivors()).toBe('10 running, 0 lost');
});

test('an unhealthy running Machine goes before unfilled ones, unless they are marked', async () => {
  const { group, scaleTo, mark, survivors } = await stage();
  group.quota = 10;
  await group.resize(13);
  await group.setStatus(`${group.name}-004`, UNHEALTHY);
  expect(await scaleTo(12)).toBe(403);
  await mark(`${group.name}-012`);
  expect(await scaleTo(12)).toBe(200);
  expect(await survivors()).toBe('10 running, 0 lost');
  await group.resize(11);
  expect(group.lost).toEqual([`${group.name}-004`]);
});

test('a Machine that gains its provider id is not taken for a lost one', async () => {
  const { group, guard, scaleTo, mark, survivors } = await stage();
  group.quota = 10;
  await group.resize(12);
  await group.setStatus(`${group.name}-000`, UNHEALTHY);
  expect(await scaleTo(12)).toBe(200);
  expect(guard.guard.find(group.name)).toMatchObject({ instances: 12 });
  group.quota = Infinity;
  await group.reconcile();
  await mark(`${group.name}-003`);
  expect(await scaleTo(11)).toBe(200);
  // The marked Machine counts until a census shows it leaving.
  expect(guard.guard.find(group.name)).toMatchObject({ instances: 12, trusted: 11, missing: [] });
  expect(await survivors()).toBe('11 running, 0 lost');
});

test('a mark that is taken back protects the Machine again', async () => {
  const { group, scaleTo, mark, survivors } = await stage();
  await mark(`${group.name}-003`);
  expect(await scaleTo(10)).toBe(200);
  await mark(`${group.name}-003`, null);
  expect(await scaleTo(9)).toBe(403);
  expect(await survivors()).toBe('10 running, 0 lost');
});

test('in a rollout the surge is not served as the size, and a mark excuses no drop', async () => {
  const { group, send, scaleTo, mark, survivors } = await stage();
  await group.roll();
  expect((await send('GET', `${group.path}/scale`)).spec.replicas).toBe(10);
  await mark(`${group.name}-010`);
  expect([await scaleTo(9), await scaleTo(10), await scaleTo(11)]).toEqual([403, 200, 200]);
  expect(await survivors()).toBe('12 running, 0 lost');
  await group.resize(10);
  expect(group.lost).toHaveLength(1);
});

test('a MachinePool without Machines is counted by its provider ids', async () => {
  const { group, scaleTo } = await stage({ kind: 'MachinePool' });
  await cluster.api('DELETE', `${baseOf()}/machines?labelSelector=${API}/pool-name=${group.name}`);
  expect([await scaleTo(9), await scaleTo(11)]).toEqual([403, 200]);
});

test('a Node keeps its Machine counted when the list loses it', async () => {
  const node = () => ({ status: { conditions: [{ type: 'Ready', status: 'True' }] } });
  const { group, scaleTo } = await stage({ node }, { kubeconfig: cluster.kubeconfig, confirmAfter: '0' });
  expect(await scaleTo(10)).toBe(200);
  await cluster.api('PATCH', `${baseOf()}/machines/${group.name}-002`, { metadata: { labels: null } });
  expect(await scaleTo(9)).toBe(403);
  await cluster.api('DELETE', `/api/v1/nodes/${group.name}-002`);
  await expect.poll(() => scaleTo(9), { timeout: 20_000 }).toBe(200);
});

test('a Ready Node keeps its Machine counted while that has no nodeRef', async () => {
  const node = () => ({ status: { conditions: [{ type: 'Ready', status: 'True' }] } });
  const { group, scaleTo } = await stage({ node }, { kubeconfig: cluster.kubeconfig });
  const machine = `${group.name}-002`;
  const survives = async () => {
    await group.reconcile();
    return (await group.machines()).some(({ metadata }) => metadata.name === machine);
  };
  group.quota = 0;
  await group.setStatus(machine, { nodeRef: null });
  expect([await scaleTo(9), await survives()]).toEqual([403, true]);
  await cluster.api('DELETE', `/api/v1/nodes/${machine}`);
  await expect.poll(() => scaleTo(9), { timeout: 20_000 }).toBe(200);
  expect(await survives()).toBe(false);
});

test('GET /scale is corrected, in whatever format it is asked for', async () => {
  const { group, guard, kubectl } = await stage();
  await cluster.api('PATCH', group.path, { spec: { replicas: 0 } });
  const args = ['get', `machinedeployment/${group.name}`, '--subresource=scale', '-o=jsonpath={.spec.replicas}'];
  expect(await kubectl(...args)).toBe('ok 10');
  const headers = { accept: 'application/vnd.kubernetes.protobuf' };
  expect(await (await fetch(`${guard.url}${group.path}/scale`, { headers })).json()).toMatchObject({
    spec: { replicas: 10 },
  });
});

test('every way of writing replicas is refused below the floor and passes above it', async () => {
  const { group, send, survivors } = await stage();
  const { name, path } = group;
  const [scalePath, force] = [`${path}/scale`, '?fieldManager=test&force=true'];
  const scale = (replicas: number) => ({
    apiVersion: 'autoscaling/v1',
    kind: 'Scale',
    metadata: { name },
    spec: { replicas },
  });
  const partial = (replicas: number) => ({
    ...scale(replicas),
    apiVersion: `${API}/v1beta2`,
    kind: 'MachineDeployment',
  });
  const yaml = (object: object) =>
    Object.entries(object)
      .map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`)
      .join('');
  const whole = async (replicas: number) => {
    const object = await cluster.api('GET', path);
    return { ...object, spec: { ...object.spec, replicas } };
  };
  const replace = (value: number) => [{ op: 'replace', path: '/spec/replicas', value }];
  const forms: [string, string, string, (replicas: number) => any][] = [
    ['PUT', scalePath, 'application/json', scale],
    ['PUT', `${scalePath}/`, 'application/yaml', (size) => yaml(scale(size))],
    ['PATCH', scalePath, MERGE, (replicas) => ({ spec: { replicas } })],
    ['PATCH', scalePath, JSON_PATCH, replace],
    ['PUT', path, 'application/json', whole],
    ['PUT', path, 'application/yaml', async (size) => yaml(await whole(size))],
    ['PATCH', path, MERGE, (replicas) => ({ spec: { replicas } })],
    ['PATCH', path, JSON_PATCH, replace],
    ['PATCH', path + force, APPLY, (size) => yaml(partial(size))],
  ];
  let size = 10;
  for (const [method, target, type, body] of forms) {
    const form = `${method} ${target} ${type}`;
    const refusal = await send(method, target, type, await body(size - 1));
    expect(refusal.message, form).toContain(`refused to set ${name} to ${size - 1}`);
    expect(await group.replicas(), form).toBe(size);
    expect((await send(method, target, type, await body(++size))).code, form).toBe(200);
    expect(await survivors(), form).toBe(`${size} running, 0 lost`);
  }
});

test('writes that cost Machines in other ways are refused', async () => {
  const { group, send, kubectl, survivors } = await stage();
  const { name, path } = group;
  const object = await cluster.api('GET', path);
  const owner = { apiVersion: 'v1', kind: 'Secret', name: 'gone', uid: 'gone' };
  const calls: [string, Parameters<typeof send>][] = [
    ['missing', ['PUT', path, 'application/json', { ...object, spec: { ...object.spec, replicas: undefined } }]],
    ['missing', ['PATCH', path, MERGE, { spec: { replicas: null } }]],
    ['missing', ['PATCH', path, JSON_PATCH, [{ op: 'remove', path: '/spec/replicas' }]]],
    ['to 0', ['PATCH', `${path}/scale`, MERGE, { spec: { replicas: null } }]],
    ['to 0', ['PATCH', `${path}/scale`, MERGE, { spec: null }]],
    ['unknown shape', ['PUT', `${path}/scale`, 'application/json', { metadata: { name }, spec: { Replicas: 11 } }]],
    [
      'does more than',
      ['PATCH', path, JSON_PATCH, [{ op: 'copy', from: '/metadata/generation', path: '/spec/replicas' }]],
    ],
    ['repeats the key', ['PATCH', `${path}/scale`, MERGE, '{"spec":{"replicas":11,"replicas":1}}']],
    ['to 1', ['PATCH', path, 'application/strategic-merge-patch+json', { spec: { replicas: 1 } }]],
    [
      'changes spec.template',
      ['PATCH', path, MERGE, { spec: { replicas: 11, template: { spec: { version: 'v2' } } } }],
    ],
    ['changes metadata.ownerReferences', ['PATCH', path, MERGE, { metadata: { ownerReferences: [owner] } }]],
    [
      'changes spec.selector',
      ['PUT', path, 'application/json', { ...object, spec: { ...object.spec, selector: undefined } }],
    ],
    ['reads no PUT of type', ['PUT', `${path}/scale`, 'application/vnd.kubernetes.protobuf', 'k8s']],
    ['to 8', ['PUT', `${path}/scale`, 'application/yaml', 'spec: { replicas: 010 }']],
    ['to 0', ['DELETE', path]],
    ['deletes whole groups', ['DELETE', `${baseOf()}/machinedeployments`]],
    ['names an instance', ['DELETE', `${baseOf()}/machines`]],
    ['no need of it', ['DELETE', '/api/v1/namespaces/default']],
  ];
  for (const [why, call] of calls) {
    expect(await send(...call), JSON.stringify(call)).toMatchObject({
      code: 403,
      message: expect.stringContaining(why),
    });
  }
  const applied = { apiVersion: 'autoscaling/v1', kind: 'Scale', metadata: { name }, spec: { replicas: 1 } };
  expect((await send('PATCH', `${path}/scale?fieldManager=test&force=true`, APPLY, applied)).code).toBe(403);
  expect(await cluster.api('GET', path)).toEqual(object);
  expect(await kubectl('get', 'secrets')).toContain('GET /api/v1/namespaces/default/secrets is no plain path');
  expect(await kubectl('label', `machinedeployment/${name}`, 'team=ml')).toMatch(/^ok/);
  expect(await survivors()).toBe('10 running, 0 lost');
});

test('an apply is refused if it would drop a field that its manager owns', async () => {
  const { group, send } = await stage();
  const { apiVersion, kind, spec } = await cluster.api('GET', group.path);
  const apply = (fields: object) =>
    send('PATCH', `${group.path}?fieldManager=gitops&force=true`, APPLY, {
      apiVersion,
      kind,
      metadata: { name: group.name },
      spec: fields,
    });
  expect((await apply({ ...spec, replicas: 11 })).code).toBe(200);
  expect((await apply({ replicas: 12 })).message).toContain('changes spec.');
  expect(await group.replicas()).toBe(11);
});

test('a dry run is judged, and leaves no trace', async () => {
  const { group, guard, send } = await stage();
  const dry = async (replicas: number) =>
    (await send('PATCH', `${group.path}/scale?dryRun=All`, MERGE, { spec: { replicas } })).code;
  expect([await dry(1), await dry(50)]).toEqual([403, 200]);
  expect(guard.guard.find(group.name)).toMatchObject({ trusted: 10, floor: 10 });
});

test('a watch delivers each event before the next is made, and outlives the upstream time limit', async () => {
  const { group, flags } = await stage({}, { upstreamTimeout: '3s' });
  const output = '-o=jsonpath={.spec.replicas}{"\\n"}';
  const watch = spawn('kubectl', [...flags, 'get', `machinedeployment/${group.name}`, '--watch', output]);
  onTestFinished(() => void watch.kill('SIGKILL'));
  const lines = createInterface(watch.stdout)[Symbol.asyncIterator]();
  expect((await lines.next()).value).toBe('10');
  for (const [pause, replicas] of [
    [1000, 11],
    [0, 12],
    [6000, 13],
  ]) {
    await sleep(pause);
    await cluster.api('PATCH', group.path, { spec: { replicas } });
    expect((await lines.next()).value).toBe(String(replicas));
  }
  expect(watch.exitCode).toBeNull();
});

test('check names the permissions that are lacking, and credentials that fail', async () => {
  const check = async (upstreamKubeconfig: string) => {
    const settings = loadSettings({ provider: 'cluster-api', upstream: cluster.url, upstreamKubeconfig }, {});
    const adapter = await connectProvider(settings, createLog('silent'));
    return adapter.check!().finally(() => adapter.provider.close());
  };
  expect((await check(stock)).map(({ result }) => result)).toEqual(['ok', 'ok', 'ok']);
  const partial = await cluster.user([MANAGEMENT_RULES[0]!]);
  expect((await check(partial.kubeconfig))[2]).toMatchObject({
    result: 'warn',
    detail: expect.stringContaining('patch machinesets/scale'),
  });
  expect(await check(cluster.kubeconfigFor({ token: 'wrong' }))).toMatchObject([
    { item: 'credentials', result: 'fail' },
  ]);
});
