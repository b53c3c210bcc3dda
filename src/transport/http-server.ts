/** The HTTP/1.1 side that the autoscaler talks to. */
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { LIMITS } from '../lib/limits.ts';
import type { Reply } from '../engine/provider.ts';
import { Intake, INTAKE_LIMITS, type Share, TurnedAway } from './intake.ts';
import { type Address, bind, type Listener, type Service } from './listener.ts';

/** Longer than Go's 90 s, so that the client closes an idle connection first and never writes into a closing one. */
const KEEP_ALIVE_MS = 120_000;
/** A request that has not wholly arrived by then gets a 408. */
const REQUEST_MS = 30_000;
const MAX_HEADER_BYTES = 64 * 1024;
/** A connection with more unanswered requests than this is closed. The autoscaler's clients send one at a time. */
const MAX_PIPELINED = 8;
/** The connection of a refused request is closed if this many more pieces of its body arrive. */
const MAX_DISCARDED_PIECES = 50_000;

export interface HttpListener extends Listener {
  /** For handing it further connections, such as those that a CONNECT opened. */
  readonly server: Server;
}

export async function listenHttp(address: Address, service: Service): Promise<HttpListener> {
  const intake = new Intake();
  const unanswered = new WeakMap<Socket, Set<ServerResponse>>();
  let inFlight = 0;
  let drained: (() => void) | undefined;
  const options = { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: REQUEST_MS, maxHeaderSize: MAX_HEADER_BYTES };

  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    inFlight += 1;
    try {
      const reply = await answer(request, response, service, intake);
      if (drained) await writeLast(reply, response);
      else write(reply, response);
    } catch {
      response.destroy();
    }
    if (--inFlight === 0) drained?.();
  };
  const server = createServer(options, (request, response) => {
    const { socket } = request;
    const waiting = unanswered.get(socket) ?? new Set();
    if (waiting.size >= MAX_PIPELINED) return void socket.destroy();
    unanswered.set(socket, waiting.add(response));
    response.once('finish', () => waiting.delete(response));
    void serve(request, response);
  });
  server.maxConnections = INTAKE_LIMITS.connections;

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

async function answer(
  request: IncomingMessage,
  response: ServerResponse,
  service: Service,
  intake: Intake,
): Promise<Reply> {
  const { method = '', url: path = '', headers, socket } = request;
  let share: Share | undefined;
  try {
    share = intake.admit();
    const body = await readBody(request, share);
    if (!path.startsWith('/')) throw new TurnedAway('bad-request', 'its target must be a path');
    const scheme = 'encrypted' in socket ? 'https' : 'http';
    const origin = `${scheme}://${headers.host ?? `${socket.localAddress}:${socket.localPort}`}`;
    const gone = (): boolean => response.destroyed || !socket.writable;
    return await service.handle({ method, path, origin, headers, body, gone });
  } catch (error) {
    if (!(error instanceof TurnedAway)) throw error;
    discardRest(request);
    return service.refusal(error.refusal);
  } finally {
    share?.release();
  }
}

function readBody(request: IncomingMessage, share: Share): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const pieces: Buffer[] = [];
    let size = 0;
    const take = (piece: Buffer): void => {
      try {
        size += piece.length;
        if (size > LIMITS.requestBytes) {
          throw new TurnedAway('bad-request', `its body is over ${LIMITS.requestBytes / 2 ** 20} MiB`);
        }
        share.add(piece.length);
        pieces.push(piece);
      } catch (error) {
        request.off('data', take);
        pieces.length = 0;
        reject(error);
      }
    };
    request.on('data', take).on('error', reject);
    request.on('end', () => resolve(Buffer.concat(pieces.splice(0))));
  });
}

/** Reads on, so that a caller which is still sending gets to see the error. Even that is work, so it has a limit. */
function discardRest(request: IncomingMessage): void {
  let pieces = 0;
  request.on('data', () => ++pieces > MAX_DISCARDED_PIECES && request.destroy());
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
