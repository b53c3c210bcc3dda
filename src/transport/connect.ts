/** HTTPS_PROXY mode: a CONNECT to the upstream ends at the guard, and one to any other host is tunnelled untouched. */
import { type IncomingMessage, type Server, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { causeOf } from '../lib/errors.ts';
import type { Log } from '../engine/ports.ts';
import { dial } from './connect-dial.ts';
import { isExempt, parseTarget, relationOf, type Target } from './connect-hosts.ts';
import { isLoopback } from './listener.ts';
import type { UpstreamOptions } from './upstream.ts';

/** A further tunnel gets a 503. Connections to the upstream do not count. */
export const MAX_TUNNELS = 256;
const HANDSHAKE_MS = 10_000;
/** Tunnels carry watches, so they have no idle limit. TCP probes find a dead peer after this much silence. */
const KEEP_ALIVE_MS = 60_000;
const ESTABLISHED = 'HTTP/1.1 200 Connection Established\r\n\r\n';

export interface ConnectOptions {
  readonly upstream: Target;
  /** The guard's server certificate for the upstream's host, and its key. */
  readonly identity: { readonly cert: string; readonly key: string };
  readonly transport: UpstreamOptions;
  /** The hosts whose tunnels skip `transport.proxy`. */
  readonly noProxy: string;
  readonly log: Log;
}

/** Makes `server` answer CONNECT. Returns a function that ends every such connection. */
export function acceptConnect(server: Server, options: ConnectOptions): () => void {
  const { upstream, identity, transport, noProxy, log } = options;
  const callers = new Set<Socket>();
  const tunnels = new Set<Socket>();

  const terminator = createServer({ ...identity, ALPNProtocols: ['http/1.1'], handshakeTimeout: HANDSHAKE_MS });
  terminator.on('secureConnection', (socket) => server.emit('connection', socket));
  terminator.on('tlsClientError', (error, socket) => {
    socket.destroy();
    const advice = 'The autoscaler must trust the certificate in --cert-dir, and reads it only when it starts';
    log.warn({ event: 'handshake-failed', cause: causeOf(error) }, `A caller's TLS handshake failed. ${advice}`);
  });

  const refuse = (caller: Socket, status: number, why: string): void => {
    const message = `capacity-guard opened no tunnel: ${why}`;
    log.warn({ event: 'tunnel-failed', status }, message);
    const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-type: text/plain\r\nconnection: close`;
    caller.end(`${head}\r\n\r\n${message}\n`, () => caller.destroy());
  };

  const route = async (caller: Socket, asked: string): Promise<void> => {
    const target = parseTarget(asked);
    if (!target) return refuse(caller, 400, 'the target must be HOST:PORT');
    const relation = await relationOf(target, upstream);
    if (caller.destroyed) return;
    if (relation === 'upstream') {
      caller.write(ESTABLISHED);
      return void terminator.emit('connection', caller);
    }
    if (relation === 'alias') return refuse(caller, 403, `${asked} leads to ${upstream.host}, past the guard`);
    if (!isLoopback(caller.remoteAddress)) return refuse(caller, 403, 'tunnels are for loopback callers only');
    if (tunnels.size >= MAX_TUNNELS) return refuse(caller, 503, `${MAX_TUNNELS} are open already`);

    tunnels.add(caller);
    const far = await dial(target, isExempt(target, noProxy) ? { ...transport, proxy: undefined } : transport);
    far.setKeepAlive(true, KEEP_ALIVE_MS).setNoDelay();
    caller.write(ESTABLISHED);
    caller.on('close', () => far.destroy());
    pipeline(caller, far, caller, () => {});
  };

  server.on('connect', ({ url = '', socket: caller }: IncomingMessage, _: unknown, head: Buffer) => {
    callers.add(caller);
    caller.on('error', () => caller.destroy());
    caller.on('close', () => [callers, tunnels].forEach((open) => open.delete(caller)));
    if (head.length > 0) caller.unshift(head);
    route(caller, url).catch((error: unknown) => refuse(caller, 502, `${url}: ${causeOf(error)}`));
  });
  return () => callers.forEach((caller) => caller.destroy());
}
