/** Which calls may borrow the guard's credentials, and what reaches the API server when they do. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { Client } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { classify } from '../../src/providers/cluster-api/classify.ts';
import { BASE } from '../../src/simulator/cluster-api/api-server.ts';
import { rig } from '../../src/simulator/cluster-api/index.ts';
import { type Asked, json, serveHttp } from '../../src/simulator/http.ts';
import { GROUP, scratch, stage, startGuard } from '../support/stage.ts';

const SCALE = `${BASE}/machinedeployments/${GROUP}/scale`;
const MERGE = { 'content-type': 'application/merge-patch+json' };

/** A guard before a server that answers `{}` to everything but the Machine `a`. The client sends paths exactly as given. */
async function recorded(settings: object = {}) {
  const asked: Asked[] = [];
  const bodyFor = ({ url }: Asked) => (url.pathname.endsWith('/machines/a') ? { metadata: { name: 'a' } } : {});
  const server = await serveHttp((each) => (asked.push(each), json(200, bodyFor(each))));
  onTestFinished(() => server.close());
  const upstreamKubeconfig = join(scratch(), 'config');
  const config = {
    clusters: [{ name: 'a', cluster: { server: server.url } }],
    users: [{ name: 'a', user: { token: 'own' } }],
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
  };
  writeFileSync(upstreamKubeconfig, JSON.stringify(config));
  const guard = await startGuard({ provider: 'cluster-api', upstream: server.url, upstreamKubeconfig, ...settings });
  const client = new Client(guard.url);
  onTestFinished(() => client.destroy());
  const ask = async (line: string, headers = {}, body?: string) => {
    const [method, path] = line.split(' ') as [string, string];
    const reply = await client.request({ method, path, headers, body });
    await reply.body.dump();
    return reply.statusCode;
  };
  return { asked, ask };
}

test("what scaling needs passes, with the guard's credentials in place of the caller's", async () => {
  const { asked, ask } = await recorded();
  const lines = [
    '/api',
    '/api/v1',
    '/apis?timeout=32s',
    '/apis/apps/v1',
    '/version',
    '/openapi/v3/apis/cluster.x-k8s.io/v1beta1',
    '/apis/cluster.x-k8s.io/v1beta1/machines?watch=true',
    `${BASE}/machinepools`,
    '/apis/infrastructure.cluster.x-k8s.io/v1beta2/awsmachinetemplates',
    '/apis/rke-machine.cattle.io/v1/namespaces/a/amazonec2machinetemplates/b',
    '/apis/machine.openshift.io/v1beta1/machinesets',
  ].map((path) => `GET ${path}`);
  lines.push(...['GET', 'PUT', 'PATCH', 'DELETE'].map((method) => `${method} ${BASE}/machines/a`));
  const marking = JSON.stringify({ metadata: { annotations: { 'cluster.x-k8s.io/delete-machine': 'yes' } } });
  const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
  for (const line of lines) {
    const body = line.startsWith('P') ? marking : undefined;
    const headers = { authorization: 'Bearer caller', accept, ...(line.startsWith('PATCH') && MERGE) };
    expect(await ask(line, headers, body), line).toBe(200);
  }
  expect(asked.map(({ method, url }) => `${method} ${url.pathname}${url.search}`)).toEqual(
    // The guard looks at a Machine before it is marked or deleted.
    lines.flatMap((line) => (line.startsWith('GET') ? line : [`GET ${BASE}/machines/a`, line])),
  );
  for (const { headers } of asked) expect(headers).toMatchObject({ authorization: 'Bearer own' });
  expect(asked.filter(({ headers }) => headers.accept === accept)).toHaveLength(lines.length);
});

test('nothing else reaches the API server', async () => {
  const { asked, ask } = await recorded();
  const lines = [
    'GET /api/v1/secrets',
    'GET /api/v1/namespaces/a/pods/b/exec',
    'GET /apis/apps/v1/deployments',
    `GET ${BASE}/machines/../../../../../../api/v1/secrets`,
    'GET /openapi/../api/v1/secrets',
    'POST /api/v1/namespaces/a/serviceaccounts/b/token',
    `POST ${BASE}/machinesets`,
    `PUT ${BASE}/machines/a/status`,
    `DELETE ${BASE}/machines/`,
    `DELETE ${BASE}/clusters/a`,
    `PATCH ${SCALE.replace('/scale', '/%73cale')}`,
    `PATCH ${SCALE.replace('/scale', '//scale')}`,
    `PATCH ${SCALE}?a#b`,
  ];
  for (const line of lines) expect(await ask(line), line).toBe(403);
  expect(await ask('GET /apis', { 'impersonate-user': 'admin' })).toBe(403);
  expect(await ask('GET /apis', { host: 'example.com' })).toBe(403);
  for (const replicas of ['-1', '1.5', '"11"', '2147483648', '']) {
    expect(await ask(`PATCH ${SCALE}`, MERGE, `{"spec":{"replicas":${replicas}}}`), replicas).toBe(403);
  }
  const merging = 'spec: { replicas: 11, <<: { replicas: 1 } }';
  expect(await ask(`PUT ${SCALE}`, { 'content-type': 'application/yaml' }, merging)).toBe(403);
  expect(asked).toEqual([]);
});

test("observe mode forwards what it does not know, but lends no credentials for the core API or another's name", async () => {
  const { asked, ask } = await recorded({ mode: 'observe' });
  for (const line of ['GET /api/v1/secrets', 'POST /api/v1/namespaces/a/serviceaccounts/b/token', 'GET /apis/../api']) {
    expect(await ask(line), line).toBe(403);
  }
  expect(await ask('GET /apis', { 'impersonate-user': 'admin' })).toBe(403);
  expect(asked).toEqual([]);
  expect([await ask('GET /apis/example.com/v1/flavors'), await ask(`DELETE ${BASE}/machines`)]).toEqual([200, 200]);
});

test('passthrough admits a further call', async () => {
  const { ask } = await recorded({ passthrough: 'GET /apis/example.com/*' });
  expect(await ask('GET /apis/example.com/v1/flavors')).toBe(200);
});

test('a blank reply is never a size of 0 or an empty group, and no form of write goes out before its verdict', async () => {
  const { asked, ask } = await recorded();
  expect(await ask(`GET ${SCALE}`)).toBe(502);
  for (const [type, body] of [
    ['merge-patch+json', '{"spec":{"replicas":1}}'],
    ['strategic-merge-patch+json', '{"spec":{"replicas":1}}'],
    ['json-patch+json', '[{"op":"replace","path":"/spec/replicas","value":1}]'],
    ['apply-patch+yaml', 'spec: { replicas: 1 }'],
  ]) {
    expect(await ask(`PATCH ${SCALE}`, { 'content-type': `application/${type}` }, body), type).toBe(503);
  }
  expect(await ask(`PUT ${SCALE.replace('/scale', '')}`, {}, '{"spec":{"replicas":1}}')).toBe(403);
  expect(asked.filter(({ method }) => method !== 'GET')).toEqual([]);
});

test('a refusal is a Status that client-go shows and does not send again', async () => {
  const { url, pool } = await stage('cluster-api', rig);
  const response = await fetch(url + SCALE, { method: 'PUT', body: Buffer.from('{"kind":"Scale","spec":{}}') });
  expect([response.status, response.headers.get('retry-after')]).toEqual([403, null]);
  expect(await response.json()).toMatchObject({
    kind: 'Status',
    status: 'Failure',
    reason: 'Forbidden',
    code: 403,
    details: { group: 'cluster.x-k8s.io', kind: 'machinedeployments', name: GROUP },
  });
  expect(pool.running()).toHaveLength(90);
});

test('a census reads every page, and nothing is cached', async () => {
  const { scaler, pool } = await stage('cluster-api', rig, { cacheTtl: '30s' }, { instances: 650 });
  await expect(scaler.write(GROUP, 649, 650)).rejects.toThrow('it has 650 instances');
  expect(await scaler.read(GROUP)).toBe(650);
  pool.resize(651);
  expect(await scaler.read(GROUP)).toBe(651);
});

test('the guard listens on loopback only, and needs a cluster', async () => {
  await expect(stage('cluster-api', rig, { listen: ':0' })).rejects.toThrow('--listen must be a loopback address');
  await expect(startGuard({ provider: 'cluster-api' })).rejects.toThrow('give --upstream-kubeconfig');
});

test('a merge patch passes unchecked only if it has no replicas and no other field of spec', async () => {
  const odd = fc.oneof(fc.nat(20), fc.constantFrom(null, '1', [], {}, -1));
  const some = (fields: object) => fc.record({ ...fields }, { requiredKeys: [] });
  const spec = fc.oneof(odd, some({ replicas: odd, Replicas: odd, template: odd }));
  const body = some({ spec, Spec: spec, metadata: odd });
  const kinds = new Set<string>();
  const property = fc.asyncProperty(body, async (sent: any) => {
    const call = { method: 'PATCH', path: SCALE, origin: 'http://localhost', headers: MERGE, gone: () => false };
    const intent = await classify({} as any, { ...call, body: Buffer.from(JSON.stringify(sent)) }).catch(
      () => undefined,
    );
    kinds.add(intent?.kind ?? 'unread');
    if (intent?.kind === 'set') expect(intent.size).toBe(sent.spec?.replicas ?? 0);
    else if (intent) expect(JSON.stringify('spec' in sent ? sent.spec : {})).toBe('{}');
  });
  await fc.assert(property, { seed: 7, numRuns: 3000 });
  expect([...kinds].sort()).toEqual(['harmless', 'set', 'unread']);
});

test('Machines that a rollout replaced a while ago do not block a scale-down', async () => {
  const { scaler, pool, clock, guard } = await stage('cluster-api', rig, {}, { instances: 10 });
  const ids = () => pool.live().map(({ id }) => id);
  await scaler.read(GROUP);
  pool.remove(ids(), false);
  for (const missing of [10, 0]) {
    clock.skip(2 * 60_000);
    expect(await scaler.read(GROUP)).toBe(10);
    await expect.poll(() => guard.find(GROUP)!.missing, { timeout: 10_000 }).toHaveLength(missing);
  }
  await scaler.remove(GROUP, ids().slice(0, 1));
  expect([pool.running().length, pool.lost]).toEqual([9, 0]);
});

test('a write that must be compared with the stored group is unverifiable while that cannot be read', async () => {
  const { url, pool, cloud } = await stage('cluster-api', rig);
  pool.lies.throttled = true;
  const body = JSON.stringify({ spec: { replicas: 91, paused: true } });
  const response = await fetch(`${url}${BASE}/machinedeployments/${GROUP}`, { method: 'PATCH', headers: MERGE, body });
  expect([response.status, cloud.calls.filter((call) => !call.startsWith('GET'))]).toEqual([503, []]);
});
