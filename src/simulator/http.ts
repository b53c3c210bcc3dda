/** The loopback HTTP server under the simulated clouds. */
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import type { SimulatedCloud } from './rig.ts';

export interface Asked {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export interface Answer {
  readonly status: number;
  readonly headers?: Record<string, string>;
  readonly body?: string | Buffer;
  /** In place of a body: takes over the response once its headers are sent. */
  readonly stream?: (response: ServerResponse) => void;
  /** A quota turned the request away. */
  readonly throttled?: boolean;
}

export function json(status: number, value: unknown, headers: Record<string, string> = {}): Answer {
  return {
    status,
    headers: { 'content-type': 'application/json; charset=utf-8', ...headers },
    body: JSON.stringify(value),
  };
}

/** An error as a Kubernetes API server gives it. */
export function failure(code: number, reason: string, headers: Record<string, string> = {}): Answer {
  return json(code, { kind: 'Status', apiVersion: 'v1', status: 'Failure', reason, message: reason, code }, headers);
}

/** `nameOf` gives a request's line in `calls`. */
export async function serveHttp(
  answer: (asked: Asked) => Answer | Promise<Answer>,
  nameOf: (asked: Asked) => string = ({ method, url }) => `${method} ${url.pathname}`,
): Promise<SimulatedCloud> {
  const calls: string[] = [];
  const throttled: string[] = [];
  // Idle connections are kept, so that no call meets one that is closing.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const { method = '', url = '', headers } = request;
    text(request)
      .then(async (body) => {
        const asked = { method, url: new URL(`http://${headers.host}${url}`), headers, body };
        calls.push(nameOf(asked));
        const reply = await answer(asked);
        if (reply.throttled) throttled.push(nameOf(asked));
        return reply;
      })
      .catch((error: unknown): Answer => ({ status: 500, body: String(error) }))
      .then(({ status, headers: sent, body, stream }) => {
        response.writeHead(status, sent);
        if (!stream) return void response.end(body);
        response.flushHeaders();
        stream(response);
      })
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = server.address();
  const url = `http://127.0.0.1:${typeof address === 'object' ? address?.port : address}`;
  return {
    url,
    calls,
    throttled,
    settings: { upstream: url },
    async close(): Promise<void> {
      server.close();
      server.closeAllConnections();
    },
  };
}
