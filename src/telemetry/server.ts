/**
 * The metrics port. Nothing on it depends on the cloud, so an outage there never restarts the pod. Any pod of the
 * cluster can reach it, so its connections, its processor time and its memory are each bounded in total.
 */
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Registry } from 'prom-client';
import { type Address, bind, type Listener } from '../transport/listener.ts';
import { servePage } from './page.ts';
import { Scrapes } from './scrapes.ts';
import type { Sources } from './status.ts';

/** A further connection closes the oldest. Refusing it instead would let idle ones fail the kubelet's probes. */
const MAX_CONNECTIONS = 64;
/** For the one request and reply of a connection. */
const CONNECTION_MS = 30_000;

export interface Endpoints {
  readonly registry: Registry;
  ready(): boolean;
  /** For the status page. */
  readonly sources: Sources;
}

export async function listenMetrics(address: Address, endpoints: Endpoints): Promise<Listener> {
  const scrapes = new Scrapes(endpoints.registry);
  const used = new WeakSet<Socket>();
  const server = createServer((request, response) => {
    // One request for each connection, since a client can pipeline thousands in one packet.
    if (used.has(request.socket)) return void request.socket.destroy();
    used.add(request.socket);
    response.setHeader('connection', 'close');
    try {
      answer(endpoints, scrapes, request, response);
    } catch {
      response.destroy();
    }
  });
  limitConnections(server);
  return {
    address: await bind(server, address),
    async close(): Promise<void> {
      server.close();
      server.closeAllConnections();
    },
  };
}

function limitConnections(server: Server): void {
  const oldestFirst = new Set<Socket>();
  server.on('connection', (socket) => {
    const timer = setTimeout(() => socket.destroy(), CONNECTION_MS);
    socket.once('close', () => {
      clearTimeout(timer);
      oldestFirst.delete(socket);
    });
    for (const oldest of oldestFirst.add(socket)) {
      if (oldestFirst.size <= MAX_CONNECTIONS) break;
      oldestFirst.delete(oldest.destroy());
    }
  });
}

function answer(endpoints: Endpoints, scrapes: Scrapes, request: IncomingMessage, response: ServerResponse): void {
  const send = (status: number, body: string): void =>
    void response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(body);
  const path = request.url?.split('?', 1)[0]?.replace(/(?<!\/)\/+$/, '');
  if (path === '/metrics') return scrapes.answer(response);
  if (path === '/healthz') return send(200, 'ok\n');
  if (path === '/readyz') return endpoints.ready() ? send(200, 'ok\n') : send(503, 'starting or stopping\n');
  if (path === '') return servePage(endpoints.sources, request, response);
  return send(404, 'Try /metrics, /healthz or /readyz\n');
}
