/** A caller's kept connections to a cloud, or to a proxy before it. */
import * as http from 'node:http';
import * as http2 from 'node:http2';
import { Rejected } from '../../../src/simulator/rig.ts';
import { SERVICE } from '../../../src/simulator/grpc/wire.ts';

export interface Request {
  readonly method?: string;
  /** For gRPC, the method's name. */
  readonly path: string;
  readonly headers?: Record<string, string>;
  readonly body?: Buffer | string;
}

export interface Response {
  /** For gRPC, its own status. */
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Buffer;
}

export const GRPC_HEADERS = { 'content-type': 'application/grpc', te: 'trailers', 'grpc-timeout': '5S' };

/** Only the guard's messages start with its name. */
export function rejection(message: string, final: boolean): Rejected {
  const fromGuard = /^capacity-guard (?!got no)/.test(message);
  return new Rejected(fromGuard ? (final ? 'refused' : 'unverifiable') : 'error', message);
}

export class Wire {
  private readonly url: URL;
  private readonly agent = new http.Agent({ keepAlive: true });
  private session: http2.ClientHttp2Session | undefined;

  constructor(url: string) {
    this.url = new URL(url);
  }

  http({ method = 'GET', path, headers, body }: Request): Promise<Response> {
    return new Promise((resolve, reject) => {
      const request = http.request(this.url, { method, path, headers, agent: this.agent }, (reply) => {
        const chunks: Buffer[] = [];
        reply.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', reject);
        reply.on('end', () =>
          resolve({ status: reply.statusCode!, headers: reply.headers, body: Buffer.concat(chunks) }),
        );
      });
      request.on('error', reject).end(body);
    });
  }

  grpc({ path, headers: extra, body }: Request, signal?: AbortSignal): Promise<Response> {
    this.session ??= http2.connect(this.url, { maxSessionMemory: 1000 }).on('error', () => {});
    const sent = { ':method': 'POST', ':path': SERVICE + path, ...GRPC_HEADERS, ...extra };
    const stream = this.session.request(sent, { signal });
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let headers: http.IncomingHttpHeaders = {};
      for (const event of ['response', 'trailers']) stream.on(event, (each) => (headers = each));
      stream.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', reject);
      stream.on('close', () =>
        resolve({ status: Number(headers['grpc-status']), headers, body: Buffer.concat(chunks) }),
      );
      stream.end(body);
    });
  }

  close(): void {
    this.agent.destroy();
    this.session?.destroy();
  }
}
