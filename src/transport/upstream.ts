/** HTTP requests to one origin. Nothing is retried and no redirect is followed. */
import type { ConnectionOptions } from 'node:tls';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { type Dispatcher, Pool, ProxyAgent } from 'undici';
import { LIMITS } from '../lib/limits.ts';
import type { Headers, Reply } from '../engine/provider.ts';
import { endToEnd, header } from './headers.ts';
import { joined } from './bytes.ts';
import { endOfTurn } from './turn.ts';

const inflate = promisify(gunzip);
const TOO_LARGE = `the reply is over ${LIMITS.replyBytes / 2 ** 20} MiB`;

export interface UpstreamOptions {
  /** For a whole buffered exchange, or for the headers of a stream. */
  readonly timeoutMs: number;
  readonly tls?: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'> | undefined;
  /** An HTTP proxy to tunnel through. */
  readonly proxy?: URL | undefined;
}

export interface Request {
  readonly method: string;
  readonly path: string;
  readonly headers: Headers;
  readonly body?: Buffer | undefined;
}

export class Upstream {
  readonly url: URL;
  private readonly prefix: string;
  private readonly timeoutMs: number;
  private readonly dispatcher: Dispatcher;

  /** A path in `url` goes before every request's. */
  constructor(url: URL, { timeoutMs, tls = {}, proxy }: UpstreamOptions) {
    this.url = url;
    this.prefix = url.pathname.replace(/\/+$/, '');
    this.timeoutMs = timeoutMs;
    const untimed = { headersTimeout: 0, bodyTimeout: 0 };
    this.dispatcher = proxy
      ? new ProxyAgent({ uri: proxy.href, requestTls: tls, proxyTls: { ca: tls.ca }, ...untimed })
      : new Pool(url.origin, { connect: tls, ...untimed });
  }

  /** Resolves with the whole reply, uncompressed, or rejects. */
  async send(request: Request, signal?: AbortSignal): Promise<Reply> {
    const reply = await this.collect(request, signal);
    await endOfTurn();
    if (header(reply.headers, 'content-encoding')?.toLowerCase() !== 'gzip' || reply.body.length === 0) return reply;
    const body = await inflate(reply.body, { maxOutputLength: LIMITS.replyBytes }).catch((error: unknown) => {
      throw new Error(error instanceof RangeError ? TOO_LARGE : 'the reply is not valid gzip');
    });
    return { ...reply, headers: endToEnd(reply.headers, 'content-encoding'), body };
  }

  /** Resolves once the headers are in. The stream has no time limit; destroy it to hang up. */
  async stream(request: Request, signal?: AbortSignal): Promise<Reply> {
    const options = { ...this.optionsFor(request), headersTimeout: this.timeoutMs, signal };
    const { statusCode, headers, body } = await this.dispatcher.request(options);
    return { status: statusCode, headers: endToEnd(headers), body: Buffer.alloc(0), stream: body };
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  private optionsFor({ method, path, headers, body }: Request): Dispatcher.DispatchOptions & { origin: string } {
    return {
      origin: this.url.origin,
      method,
      path: this.prefix + path,
      // The guard reads replies, so it asks for them uncompressed.
      headers: endToEnd(headers, 'accept-encoding'),
      body: body?.length ? body : null,
    };
  }

  private collect(request: Request, signal: AbortSignal | undefined): Promise<Reply> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const chunks: Buffer[] = [];
      let [status, size] = [0, 0];
      let headers: Headers = {};
      let exchange: Dispatcher.DispatchController | undefined;
      let failure: Error | undefined;

      const finish = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', cancel);
      };
      const fail = (error: Error): void => {
        if (failure) return;
        failure = error;
        finish();
        reject(error);
        exchange?.abort(error);
      };
      const cancel = (): void => fail(new Error('the request was cancelled'));
      const expire = (): void =>
        fail(new Error(`${this.url.host} gave no whole reply within ${this.timeoutMs / 1000} s`));
      const timer = setTimeout(expire, this.timeoutMs);
      signal?.addEventListener('abort', cancel);

      this.dispatcher.dispatch(this.optionsFor(request), {
        onRequestStart(controller): void {
          exchange = controller;
          // It was given up on while it waited for a connection, so it must not go out now.
          if (failure) controller.abort(failure);
        },
        onResponseStart(_, statusCode, received): void {
          status = statusCode;
          headers = endToEnd(received);
        },
        onResponseData(_, chunk): void {
          size += chunk.length;
          if (size > LIMITS.replyBytes) fail(new Error(TOO_LARGE));
          else chunks.push(chunk);
        },
        onResponseEnd(): void {
          finish();
          resolve({ status, headers, body: joined(chunks) });
        },
        onResponseError(_, error): void {
          exchange = undefined;
          fail(status ? new Error(`the reply was cut off: ${error.message}`) : error);
        },
      });
    });
  }
}
