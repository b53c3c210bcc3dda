/** The loopback HTTP server under the simulated clouds. */
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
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
  readonly body?: string;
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

/** `nameOf` gives a request's line in `calls`. */
export async function serveHttp(
  answer: (asked: Asked) => Answer | Promise<Answer>,
  nameOf: (asked: Asked) => string = ({ method, url }) => `${method} ${url.pathname}`,
): Promise<SimulatedCloud> {
  const calls: string[] = [];
  const throttled: string[] = [];
  const server = createServer((request, response) => {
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
      .then((reply) => response.writeHead(reply.status, reply.headers).end(reply.body))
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
