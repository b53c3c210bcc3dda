/**
 * The cloud for a benchmark: it asks the simulator once for each distinct request and then repeats the bytes.
 * A slow upstream would hide the proxies' own cost.
 */
import { once } from 'node:events';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

type Recorded = { status: number; type: string; body: Buffer };

export async function replaying(simulator: string, grpc: boolean) {
  const recorded = new Map<string, Recorded>();
  const session = grpc ? http2.connect(simulator) : undefined;

  async function record(
    method: string,
    path: string,
    headers: http.IncomingHttpHeaders,
    body: Buffer,
  ): Promise<Recorded> {
    if (session) {
      const stream = session.request({ ':method': method, ':path': path }).end(body);
      return { status: 200, type: 'application/grpc', body: await buffer(stream) };
    }
    const [reply] = await once(http.request(simulator + path, { method, headers }).end(body), 'response');
    return { status: reply.statusCode, type: reply.headers['content-type'], body: await buffer(reply) };
  }

  function answer(
    request: NodeJS.ReadableStream,
    method: string,
    path: string,
    headers: http.IncomingHttpHeaders,
    send: (reply: Recorded) => void,
  ) {
    let body = '';
    request.on('data', (chunk: Buffer) => (body += chunk.toString('latin1')));
    request.on('end', () => {
      const key = `${method} ${path} ${body}`;
      const known = recorded.get(key);
      if (known) return send(known);
      void record(method, path, headers, Buffer.from(body, 'latin1')).then(
        (reply) => (recorded.set(key, reply), send(reply)),
      );
    });
  }

  const server = grpc
    ? http2.createServer().on('stream', (stream: http2.ServerHttp2Stream, headers: http2.IncomingHttpHeaders) =>
        answer(
          stream.on('error', () => {}),
          'POST',
          headers[':path']!,
          headers,
          ({ type, body }) => {
            if (stream.closed || stream.destroyed) return;
            stream.respond({ 'content-type': type }, { waitForTrailers: true });
            stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).end(body);
          },
        ),
      )
    : http.createServer((request, response) =>
        answer(request, request.method!, request.url!, request.headers, ({ status, type, body }) =>
          response.writeHead(status, { 'content-type': type, 'content-length': body.length }).end(body),
        ),
      );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => (server.close(), session?.destroy()),
  };
}
