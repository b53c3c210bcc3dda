/** The HTTP/1.1 side that the autoscaler talks to. */
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream';
import { LIMITS } from '../lib/limits.ts';
import type { Reply } from '../engine/provider.ts';
import { readAtMost } from './bytes.ts';
import { type Address, bind, type Listener, type Service } from './listener.ts';

/** Longer than Go's 90 s, so that the client closes an idle connection first and never writes into a closing one. */
const KEEP_ALIVE_MS = 120_000;
/** A request that has not wholly arrived by then gets a 408. */
const REQUEST_MS = 30_000;
const MAX_HEADER_BYTES = 64 * 1024;

export interface HttpListener extends Listener {
  /** For handing it further connections, such as those that a CONNECT opened. */
  readonly server: Server;
}

export async function listenHttp(address: Address, service: Service): Promise<HttpListener> {
  let inFlight = 0;
  let drained: (() => void) | undefined;
  const options = { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: REQUEST_MS, maxHeaderSize: MAX_HEADER_BYTES };

  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    inFlight += 1;
    try {
      const reply = await answer(request, response, service);
      if (drained) await writeLast(reply, response);
      else write(reply, response);
    } catch {
      response.destroy();
    }
    if (--inFlight === 0) drained?.();
  };
  const server = createServer(options, (request, response) => void serve(request, response));

  return {
    server,
    address: await bind(server, address),
    async close(): Promise<void> {
      server.close();
      await new Promise<void>((resolve) => {
        drained = resolve;
        if (inFlight === 0) resolve();
      });
      server.closeAllConnections();
    },
  };
}

async function answer(request: IncomingMessage, response: ServerResponse, service: Service): Promise<Reply> {
  const body = await readAtMost(request.iterator({ destroyOnReturn: false }), LIMITS.requestBytes);
  // The rest of a body that is too large is discarded, so that the caller gets to read the error.
  request.resume();
  const { method = '', url: path = '', headers, socket } = request;
  const reject = (why: string): Reply =>
    service.refusal({ kind: 'bad-request', message: `capacity-guard did not forward the request: ${why}` });
  if (!path.startsWith('/')) return reject('its target must be a path');
  if (!body) return reject(`its body is over ${LIMITS.requestBytes / 2 ** 20} MiB`);
  const scheme = 'encrypted' in socket ? 'https' : 'http';
  const origin = `${scheme}://${headers.host ?? `${socket.localAddress}:${socket.localPort}`}`;
  return service.handle({ method, path, origin, headers, body, gone: () => response.destroyed || !socket.writable });
}

/** At shutdown a reply must be out before its connection is closed. */
async function writeLast(reply: Reply, response: ServerResponse): Promise<void> {
  write(reply, response.setHeader('connection', 'close'));
  if (reply.stream || response.destroyed) return;
  await new Promise((resolve) => response.setTimeout(REQUEST_MS).once('close', resolve));
}

function write({ status, headers, body, stream }: Reply, response: ServerResponse): void {
  if (stream) {
    response.writeHead(status, headers).flushHeaders();
    return void pipeline(stream, response, () => {});
  }
  const bodiless = status === 204 || status === 304;
  response.writeHead(status, { ...headers, ...(!bodiless && { 'content-length': body.length }) }).end(body);
}
