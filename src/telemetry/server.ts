/** The metrics port. Nothing on it depends on the cloud, so an outage there never restarts the pod. */
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Registry } from 'prom-client';
import { type Address, bind, type Listener } from '../transport/listener.ts';
import { servePage } from './page.ts';
import type { Sources } from './status.ts';

export interface Endpoints {
  readonly registry: Registry;
  ready(): boolean;
  /** For the status page. */
  readonly sources: Sources;
}

export async function listenMetrics(address: Address, endpoints: Endpoints): Promise<Listener> {
  const server = createServer({ requestTimeout: 10_000 }, (request, response) => {
    answer(endpoints, request, response).catch(() => response.destroy());
  });
  return {
    address: await bind(server, address),
    async close(): Promise<void> {
      server.close();
      server.closeAllConnections();
    },
  };
}

async function answer(endpoints: Endpoints, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const send = (status: number, body: string, type: string = 'text/plain; charset=utf-8'): void =>
    void response.writeHead(status, { 'content-type': type }).end(body);
  const path = request.url?.split('?', 1)[0]?.replace(/\/+$/, '');
  if (path === '/metrics') return send(200, await endpoints.registry.metrics(), endpoints.registry.contentType);
  if (path === '/healthz') return send(200, 'ok\n');
  if (path === '/readyz') return endpoints.ready() ? send(200, 'ok\n') : send(503, 'starting or stopping\n');
  if (path === '') return servePage(endpoints.sources, request, response);
  return send(404, 'Try /metrics, /healthz or /readyz\n');
}
