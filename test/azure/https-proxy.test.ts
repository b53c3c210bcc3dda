import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import * as tls from 'node:tls';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { fetch, ProxyAgent } from 'undici';
import { issue, openAuthority } from '../../src/transport/authority.ts';
import { acceptConnect, MAX_TUNNELS } from '../../src/transport/connect.ts';
import { scratch, startGuard } from '../support/stage.ts';
import { corporateProxy, privateRoot, tlsCloud, tunnel } from './proxy-support.ts';
import { listen, SET } from './support.ts';

beforeEach(() => void vi.stubEnv('NO_PROXY', '').stubEnv('no_proxy', ''));
afterEach(() => void vi.unstubAllEnvs());

const echo = () => listen(createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)));

async function echoed(proxy: string, target: string) {
  const { status, socket } = await tunnel(proxy, target);
  return status === 200 ? text(socket.end('hello')) : `${status} ${await text(socket)}`;
}

function client(proxy: string, ca: string) {
  const dispatcher = new ProxyAgent({ uri: proxy, requestTls: { ca } });
  onTestFinished(() => dispatcher.destroy());
  return (url: string, method = 'GET', sent?: object) =>
    fetch(url, { dispatcher, method, headers: { authorization: 'Bearer t' }, body: JSON.stringify(sent) });
}

describe.each(['localhost', '127.0.0.1'])('an upstream at %s', (host) => {
  test('is guarded under one certificate, before and after a restart', async () => {
    const { cloud, settings, certificate } = await tlsCloud(host);
    cloud.pool.lies.reading = 0;
    let ca: string | undefined;
    for (const size of [90, 91]) {
      const guard = await startGuard(settings);
      const ask = client(guard.url, (ca ??= readFileSync(certificate, 'utf8')));
      expect(await (await ask(settings.upstream + SET)).json()).toMatchObject({ sku: { capacity: size } });
      expect((await ask(settings.upstream + SET, 'PUT', { sku: { capacity: 1 } })).status).toBe(412);
      const grown = await ask(settings.upstream + SET, 'PUT', { sku: { capacity: size + 1 } });
      const operation = grown.headers.get('azure-asyncoperation')!;
      expect(new URL(operation).origin).toBe(settings.upstream);
      expect(await (await ask(operation)).json()).toMatchObject({ status: 'Succeeded' });
      await guard.stop();
    }
    expect([cloud.pool.live().length, cloud.pool.lost]).toEqual([92, 0]);
    expect(readdirSync(settings.certDir)).toEqual(['capacity-guard-ca.crt']);
    expect(ca).not.toContain('PRIVATE KEY');
    expect(statSync(join(settings.stateDir, 'authority.pem')).mode & 0o777).toBe(0o600);
  });

  test('is reached by no spelling but through the guard', async () => {
    const { cloud, settings, port, root } = await tlsCloud(host);
    const { url } = await startGuard(settings);
    const names = ['localhost', 'LocalHost.'];
    const addresses = ['127.0.0.1', '127.0.0.1.', '127.1', '0x7f.0.0.1', '2130706433', '0177.0.0.1'];
    for (const spelling of [...names, ...addresses, '[::ffff:127.0.0.1]', '0.0.0.0']) {
      const { status, socket } = await tunnel(url, `${spelling}:${port}`);
      expect(status, spelling).toBe((host === 'localhost' ? names : addresses).includes(spelling) ? 200 : 403);
      // Only the real upstream could pass this handshake.
      if (status === 200)
        await expect(once(tls.connect({ socket, host, ca: readFileSync(root) }), 'secureConnect')).rejects.toThrow(
          /certificate/,
        );
      socket.destroy();
    }
    expect(cloud.received).toEqual([]);
  });
});

test.each([
  'localhost',
  'management.azure.com',
  `${'a'.repeat(60)}.`.repeat(4) + 'test',
  '127.0.0.1',
  '::1',
  'fd00::a:1',
])('the authority for %s can vouch for no other name or address', async (host) => {
  const authority = await openAuthority(scratch(), host);
  const verdict = async (claimed: string) => {
    const port = await listen(tls.createServer(await issue(authority, claimed)));
    const ca = authority.certificate.toString();
    const socket = tls.connect({ port, host: '127.0.0.1', ca, checkServerIdentity: () => undefined });
    return once(socket, 'secureConnect').then(
      () => 'trusted',
      (error) => error.message,
    );
  };
  expect(await verdict(host)).toBe('trusted');
  for (const other of [
    'login.test',
    'eastus.localhost',
    'eastus.management.azure.com',
    'azure.com',
    '127.0.0.2',
    '::2',
  ]) {
    expect(await verdict(other), other).toMatch(/subtree violation/);
  }
});

// Other bytes would make an upgrade replace the saved authority, which a running autoscaler still trusts.
test.each([
  [
    'management.azure.com',
    '3065a018301682146d616e6167656d656e742e617a7572652e636f6da149301782152e6d616e6167656d656e742e617a7572652e636f6d300a87080000000000000000302287200000000000000000000000000000000000000000000000000000000000000000',
  ],
  ['127.0.0.1', '3019a017300a87087f000001ffffffff30098207696e76616c6964'],
  ['fd00::1', '3031a02f30228720fd000000000000000000000000000001ffffffffffffffffffffffffffffffff30098207696e76616c6964'],
])('the constraints for %s keep their released bytes', async (host, hex) => {
  const { certificate } = await openAuthority(scratch(), host);
  expect(Buffer.from(certificate.getExtension('2.5.29.30')!.value).toString('hex')).toBe(hex);
});

test('shutdown lets a write in flight finish', async () => {
  const { cloud, settings, certificate } = await tlsCloud('localhost');
  const { url, stop } = await startGuard(settings);
  let stopped: Promise<void> | undefined;
  cloud.fault = () => void (stopped ??= stop());
  const ask = client(url, readFileSync(certificate, 'utf8'));
  const grown = await ask(settings.upstream + SET, 'PUT', { sku: { capacity: 91 } });
  expect(await grown.json()).toMatchObject({ sku: { capacity: 91 } });
  await stopped;
});

describe('start-up', () => {
  test('replaces an authority that is for another host, and says so', async () => {
    const { settings, certificate } = await tlsCloud('localhost');
    await (await startGuard(settings)).stop();
    const before = readFileSync(certificate, 'utf8');
    const { logs } = await startGuard({ ...settings, upstream: 'https://127.0.0.1:1' });
    expect(readFileSync(certificate, 'utf8')).not.toBe(before);
    expect(logs.map(({ event }) => event)).toContain('authority-replaced');
  });

  test('stops at a wrong setting or a damaged key, and keeps the file', async () => {
    const { settings } = await tlsCloud('localhost');
    const failure = (changed: object) => expect(startGuard({ ...settings, ...changed })).rejects;
    await failure({ stateDir: undefined }).toThrow('--cert-dir needs --state-dir');
    await failure({ stateDir: `${settings.certDir}/` }).toThrow('must be outside --cert-dir');
    await failure({ stateDir: `${settings.certDir}/state` }).toThrow('must be outside --cert-dir');
    await failure({ certDir: `${settings.upstreamCa}/tls` }).toThrow(/^--cert-dir: ENOTDIR/);
    const stateDir = scratch();
    writeFileSync(join(stateDir, 'authority.pem'), 'half a key');
    await failure({ stateDir }).toThrow('authority.pem is damaged');
    expect(readFileSync(join(stateDir, 'authority.pem'), 'utf8')).toBe('half a key');
  });

  test('warns of a NO_PROXY that covers the upstream', async () => {
    vi.stubEnv('no_proxy', 'a.test, LOCALHOST');
    const { logs } = await startGuard((await tlsCloud('localhost')).settings);
    expect(logs.map(({ event }) => event)).toContain('no-proxy');
  });
});

describe('a tunnel', () => {
  test('carries bytes untouched, early ones and a half-close included', async () => {
    const { address } = await startGuard((await tlsCloud('localhost')).settings);
    const payload = Buffer.alloc(2 ** 21, Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)));
    const socket = connect({ host: '127.0.0.1', port: Number(address.split(':')[1]), allowHalfOpen: true });
    socket.end(Buffer.concat([Buffer.from(`CONNECT 127.0.0.1:${await echo()} HTTP/1.1\r\nHost: x\r\n\r\n`), payload]));
    const received = await buffer(socket);
    expect(received.subarray(received.indexOf('\r\n\r\n') + 4).equals(payload)).toBe(true);
  });

  test('fails with its cause, and holds up no shutdown', async () => {
    const { url, stop } = await startGuard((await tlsCloud('localhost')).settings);
    const closed = createServer();
    const port = await listen(closed);
    closed.close();
    expect(await echoed(url, `127.0.0.1:${port}`)).toMatch(/^502 .*ECONNREFUSED/);
    expect(await echoed(url, 'localhost:0')).toMatch(/^400 .*HOST:PORT/);
    const { socket } = await tunnel(url, `127.0.0.1:${await echo()}`);
    await Promise.all([stop(), once(socket.resume(), 'end')]);
  });

  test(`beyond ${MAX_TUNNELS} is refused until one closes, while the upstream is still served`, async () => {
    const { settings, port } = await tlsCloud('localhost');
    const [{ url }, target] = [await startGuard(settings), `127.0.0.1:${await echo()}`];
    const open = [];
    while (open.length < MAX_TUNNELS) open.push((await tunnel(url, target)).socket);
    expect(await echoed(url, target)).toMatch(/^503/);
    expect((await tunnel(url, `localhost:${port}`)).status).toBe(200);
    open[0]!.destroy();
    await vi.waitFor(async () => expect(await echoed(url, target)).toBe('hello'), 20_000);
  });

  test('is not for callers beyond loopback', async () => {
    const { identity } = await privateRoot('localhost');
    const server = createHttpServer();
    server.on('connection', (socket) => Object.defineProperty(socket, 'remoteAddress', { value: '192.0.2.1' }));
    const log = { warn: () => {} } as any;
    const upstream = { host: 'localhost', port: 1 };
    onTestFinished(acceptConnect(server, { upstream, identity, transport: { timeoutMs: 9000 }, noProxy: '', log }));
    const url = `http://127.0.0.1:${await listen(server)}`;
    expect(await echoed(url, `127.0.0.1:${await echo()}`)).toMatch(/^403 .*loopback callers only/);
    expect((await tunnel(url, 'localhost:1')).status).toBe(200);
  });
});

describe('a corporate proxy', () => {
  test.each(['http', 'https'])('over %s carries guarded calls and tunnels', async (scheme) => {
    const { settings, certificate, port } = await tlsCloud('localhost');
    const own = await privateRoot('127.0.0.1');
    const proxy = await corporateProxy(scheme === 'https' ? own.identity : undefined);
    const upstreamCa = join(scratch(), 'roots.pem');
    writeFileSync(upstreamCa, [settings.upstreamCa, own.root].map((file) => readFileSync(file, 'utf8')).join(''));
    const { url } = await startGuard({ ...settings, upstreamCa, upstreamProxy: proxy.url });
    const target = `localhost:${await echo()}`;
    expect((await client(url, readFileSync(certificate, 'utf8'))(settings.upstream + SET)).status).toBe(200);
    expect(await echoed(url, target)).toBe('hello');
    expect(new Set(proxy.asked)).toEqual(new Set([`localhost:${port}`, target]));
  });

  test('is skipped for the hosts in NO_PROXY', async () => {
    const [proxy, port] = [await corporateProxy(), await echo()];
    vi.stubEnv('NO_PROXY', '127.0.0.0/8');
    const { url } = await startGuard({ ...(await tlsCloud('localhost')).settings, upstreamProxy: proxy.url });
    expect([await echoed(url, `127.0.0.1:${port}`), proxy.asked]).toEqual(['hello', []]);
  });

  test('that refuses, stalls or is not trusted fails a tunnel, and its password stays out of the log', async () => {
    const cases = {
      'answered 407': (await corporateProxy()).url.replace('user', 'other'),
      'no connection within 2 s': `http://user:p%40ss@127.0.0.1:${await listen(createServer())}`,
      certificate: (await corporateProxy((await privateRoot('127.0.0.1')).identity)).url,
    };
    for (const [cause, upstreamProxy] of Object.entries(cases)) {
      const { url, logs } = await startGuard({
        ...(await tlsCloud('localhost')).settings,
        upstreamProxy,
        upstreamTimeout: '2s',
      });
      expect(await echoed(url, `127.0.0.1:${await echo()}`)).toMatch(new RegExp(`^502 .*${cause}`));
      expect(JSON.stringify(logs)).not.toMatch(/p(%40|@)ss/);
    }
  });
});
