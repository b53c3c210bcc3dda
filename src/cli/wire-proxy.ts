/** Opens the port that the autoscaler talks to. */
import { mkdirSync, realpathSync } from 'node:fs';
import type { Server } from 'node:http';
import { join, sep } from 'node:path';
import { naming } from '../lib/errors.ts';
import type { Guard } from '../engine/guard.ts';
import { listenHttp } from '../transport/http-server.ts';
import { isLoopback, type Listener, type Service } from '../transport/listener.ts';
import { transportOf } from './providers.ts';
import type { Runtime } from './runtime.ts';

export async function wireProxy(runtime: Runtime, guard: Guard): Promise<Listener> {
  const { settings, adapter } = runtime;
  if (adapter.lendsCredentials && !isLoopback(settings.listen.host)) {
    throw new Error(
      `--listen must be a loopback address such as 127.0.0.1:8601: on ${settings.provider}, callers borrow the guard's credentials`,
    );
  }
  const service: Service = { handle: (call) => guard.handle(call), refusal: (why) => adapter.provider.refusal(why) };
  const attach = settings.certDir === undefined ? undefined : await prepareHttpsProxy(runtime, settings.certDir);
  const listener = await naming('--listen', async () => {
    if (adapter.listen) return adapter.listen(settings.listen, service);
    const http = await listenHttp(settings.listen, service);
    attach?.(http.server);
    return http;
  });
  runtime.onStop(() => listener.close());
  return listener;
}

/** Puts the certificate in place. Returns what makes the proxy's server answer CONNECT. */
async function prepareHttpsProxy(runtime: Runtime, certDir: string): Promise<(server: Server) => void> {
  const { settings, adapter, log } = runtime;
  const { stateDir } = settings;
  if (settings.provider !== 'azure' || !adapter.upstream) {
    throw new Error('--cert-dir is for --provider azure. The others reach the guard by an endpoint setting');
  }
  if (stateDir === undefined) {
    throw new Error('--cert-dir needs --state-dir: the autoscaler loads the certificate once, so its key must be kept');
  }
  const shared = naming('--cert-dir', () => realFolder(certDir));
  if (naming('--state-dir', () => realFolder(stateDir)).startsWith(shared)) {
    throw new Error('--state-dir must be outside --cert-dir: it holds the key, and the autoscaler reads --cert-dir');
  }

  const { issue, openAuthority, publish } = await import('../transport/authority.ts');
  const { isExempt, noProxyList, targetOf } = await import('../transport/connect-hosts.ts');
  const { acceptConnect } = await import('../transport/connect.ts');
  const upstream = targetOf(adapter.upstream);
  const authority = await naming('--state-dir', () => openAuthority(stateDir, upstream.host));
  const identity = await issue(authority, upstream.host);
  const file = naming('--cert-dir', () => publish(authority, certDir));
  log.info({ event: 'authority', file, host: upstream.host }, 'HTTPS_PROXY mode is on');
  if (authority.replaced) {
    const message =
      'The saved authority had expired or was for another host. Restart the autoscaler to trust the new one';
    log.warn({ event: 'authority-replaced' }, message);
  }

  const { KUBERNETES_SERVICE_HOST = '' } = process.env;
  const exempt = noProxyList();
  if (isExempt(upstream, exempt)) {
    const message = `NO_PROXY covers ${upstream.host}. If the autoscaler has the same value, it bypasses the guard`;
    log.warn({ event: 'no-proxy' }, message);
  }
  // A corporate proxy cannot reach the cluster's own API server.
  const options = { upstream, identity, transport: transportOf(settings), log };
  return (server) =>
    runtime.onStop(acceptConnect(server, { ...options, noProxy: `${exempt},${KUBERNETES_SERVICE_HOST}` }));
}

/** Makes the folder, and returns its real path with a final separator. */
function realFolder(folder: string): string {
  mkdirSync(folder, { recursive: true });
  return join(realpathSync(folder), sep);
}
