import { writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { GROUP as id, scratch, startGuard } from '../support/stage.ts';
import { authority } from './certificates.ts';
import { client, guarded, SERVICE, startProvider } from './peers.ts';

const secure = (address: string, credentials: grpc.ChannelCredentials) =>
  client(address, credentials, { 'grpc.ssl_target_name_override': 'localhost' });

test.each([
  [true, true],
  [true, false],
  [false, true],
])('the incident is stopped with mutual TLS in front: %s, and behind: %s', async (inFront, behind) => {
  const [near, far] = [await authority('near'), await authority('far')];
  const { pool, address } = await startProvider(behind ? far.asServer : undefined);
  const upstream = `${behind ? 'https' : 'http'}://${address}`;
  const guard = await startGuard({ provider: 'grpc', upstream, ...(inFront && near.front), ...(behind && far.back) });
  const call = inFront ? secure(guard.address, near.asClient) : client(guard.address);
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 })).toMatchObject({ code: 0 });
  pool.lies.reading = 0;
  expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ size: 91 });
  expect(await call('NodeGroupIncreaseSize', { id, delta: 1 })).toMatchObject({ code: 9 });
  expect(pool.running()).toHaveLength(91);
});

test("a client with no certificate, or another authority's, reaches nothing", async () => {
  const [near, other] = [await authority('near'), await authority('other')];
  const { guard, calls, call } = await guarded(near.front);
  const [ca, key, cert] = [near.pems.ca, other.pems.key, other.pems.cert].map((pem) => Buffer.from(pem));
  for (const each of [
    call,
    secure(guard.address, grpc.credentials.createSsl(ca)),
    secure(guard.address, grpc.credentials.createSsl(ca, key, cert)),
  ]) {
    expect((await each('Refresh', {}, { ms: 2000 })).code).not.toBe(0);
  }
  expect(calls).toEqual([]);
  expect(guard.logs.map(({ event }) => event)).toContain('handshake-failed');
});

test("a provider with another authority's certificate is told nothing", async () => {
  const [far, other] = [await authority('far'), await authority('other')];
  const { address, calls } = await startProvider(far.asServer);
  const guard = await startGuard({
    provider: 'grpc',
    upstream: `https://${address}`,
    ...far.back,
    upstreamCa: other.files.ca,
  });
  expect(await client(guard.address)('Refresh')).toMatchObject({
    code: 14,
    details: expect.stringContaining('certificate'),
  });
  expect(calls).toEqual([]);
});

test('renewed certificates are used on both sides, and a half-written renewal breaks nothing', async () => {
  const [near, far] = [await authority('near'), await authority('far')];
  const provider = await startProvider(far.asServer);
  const guard = await startGuard({
    provider: 'grpc',
    upstream: `https://${provider.address}`,
    ...near.front,
    ...far.back,
  });
  const refresh = async (credentials) => (await secure(guard.address, credentials)('Refresh')).code;

  const stray = await authority('stray');
  for (const { files } of [near, far]) writeFileSync(files.key, stray.pems.key);
  expect(await refresh(near.asClient)).toBe(0);
  expect(guard.logs.filter(({ event }) => event === 'certificates-unusable')).toHaveLength(2);

  const [newNear, newFar] = [await authority('near 2', near.folder), await authority('far 2', far.folder)];
  provider.kill();
  await provider.listen(newFar.asServer);
  expect([await refresh(newNear.asClient), await refresh(near.asClient)]).toEqual([0, 14]);
});

test('PEM files may have a byte order mark and CRLF', async () => {
  const near = await authority('near');
  for (const [part, file] of Object.entries(near.files))
    writeFileSync(file, `\uFEFF${near.pems[part].replaceAll('\n', '\r\n')}`);
  const { guard } = await guarded(near.front);
  expect(await secure(guard.address, near.asClient)('Refresh')).toMatchObject({ code: 0 });
});

test('settings that cannot work stop the start, and name their flag', async () => {
  const [{ front, back, files, folder }, other] = [await authority('one'), await authority('other')];
  const { address } = await startProvider();
  const cases: [object, RegExp][] = [
    [{ upstream: undefined }, /--upstream is required/],
    [{ upstream: `http://${address}/path` }, /no path/],
    [{ upstreamProxy: `http://${address}` }, /--upstream-proxy/],
    [back, /must start with https/],
    [{ tlsCert: files.cert }, /--tls-cert and --tls-key must be set together/],
    [{ tlsClientCa: files.ca }, /--tls-client-ca needs/],
    [{ ...front, tlsKey: other.files.key }, /--tls-cert and --tls-key: .*mismatch/],
    [{ ...front, tlsKey: `${folder}/absent` }, /--tls-key: ENOENT/],
    [{ ...front, tlsClientCa: files.key }, /--tls-client-ca: /],
    [{ ...back, upstream: `https://${address}`, listen: ':0' }, /--listen must be a loopback address/],
  ];
  for (const [settings, error] of cases) {
    await expect(startGuard({ provider: 'grpc', upstream: `http://${address}`, ...settings })).rejects.toThrow(error);
  }
});

test.each([false, true])('a provider on a Unix socket is guarded (TLS: %s)', async (tls) => {
  const far = await authority('far');
  const upstream = `unix://${far.folder}/provider.sock`;
  const server = new grpc.Server();
  const increases: number[] = [];
  server.addService(SERVICE, {
    NodeGroupTargetSize: (_: unknown, done: any) => done(null, { size: 1 }),
    NodeGroupNodes: (_: unknown, done: any) => done(null, { instances: [{ id: 'a' }] }),
    NodeGroupIncreaseSize: ({ request }: any, done: any) => (increases.push(request.delta), done(null, {})),
  });
  const credentials = tls ? far.asServer : grpc.ServerCredentials.createInsecure();
  await promisify(server.bindAsync.bind(server))(upstream, credentials);
  onTestFinished(() => server.forceShutdown());
  const call = client((await startGuard({ provider: 'grpc', upstream, ...(tls && far.back) })).address);
  expect(await call('NodeGroupIncreaseSize', { id, delta: 2 })).toMatchObject({ code: 0 });
  expect(increases).toEqual([2]);
});

test('a socket that is not there is named in the error, and no other provider takes one', async () => {
  const upstream = `unix:${scratch()}/absent.sock`;
  const guard = await startGuard({ provider: 'grpc', upstream });
  expect((await client(guard.address)('Refresh')).details).toContain('absent.sock');
  for (const provider of ['azure', 'aws', 'cluster-api']) {
    await expect(startGuard({ provider, upstream })).rejects.toThrow('only with --provider grpc');
  }
});
