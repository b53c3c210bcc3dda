/** Unary gRPC calls to one address, over a connection that is opened again whenever it is lost. */
import { type ClientHttp2Session, connect, constants } from 'node:http2';
import { connect as connectPlain, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { connect as connectTls, type ConnectionOptions, rootCertificates } from 'node:tls';
import { causeOf } from '../lib/errors.ts';
import { expectCleared } from '../engine/clearance.ts';
import type { Call, Headers, Reply } from '../engine/provider.ts';
import type { Pems } from './grpc-tls.ts';
import { CODE, codeOf, failure, frame, FrameBuffer, GRPC_LIMITS, isCompressed, messageOf, metadataOf } from './grpc.ts';
import { header } from './headers.ts';

/** The body is one whole frame. */
type GrpcRequest = Pick<Call, 'path' | 'headers' | 'body' | 'clearance'>;

export interface SendOptions {
  /** The caller's remaining time, if it has a deadline. */
  readonly withinMs?: number | undefined;
  /** Doing it twice does no harm, so it is sent once more if the connection is lost before any reply. */
  readonly repeatable: boolean;
  readonly signal?: AbortSignal;
}

/** The connection failed before the first byte of a reply. */
class Lost extends Error {}

export class Channel {
  private session: ClientHttp2Session | undefined;

  constructor(
    private readonly url: URL,
    private readonly timeoutMs: number,
    private readonly pems: () => Pems,
    /** Any other call needs a clearance. */
    private readonly isRead: (request: GrpcRequest) => boolean,
  ) {}

  /** Resolves with a reply that has a gRPC status and, if that is OK, one uncompressed message. Otherwise rejects. */
  async send(request: GrpcRequest, { withinMs = Infinity, repeatable, signal }: SendOptions): Promise<Reply> {
    if (!this.isRead(request)) expectCleared({ ...request, method: 'POST' });
    const ms = Math.min(withinMs, this.timeoutMs);
    const start = performance.now();
    let reply: Reply;
    try {
      reply = await this.exchange(request, ms, signal);
    } catch (error) {
      if (!(repeatable && error instanceof Lost)) throw error;
      reply = await this.exchange(request, ms - (performance.now() - start), signal);
    }
    return checked(reply);
  }

  /** For messages. */
  private get address(): string {
    return this.url.host || this.url.href;
  }

  close(): void {
    this.session?.destroy();
  }

  private connection(): ClientHttp2Session {
    // Node closes a session on GOAWAY, and lets the calls that the provider has taken finish on it.
    if (this.session && !this.session.closed && !this.session.destroyed) return this.session;
    const { cert, key, ca } = this.pems();
    const tls = { cert, key, ca: ca && [...rootCertificates, ca] };
    const options = { ...tls, maxSessionMemory: GRPC_LIMITS.sessionMemory };
    this.session =
      this.url.protocol === 'unix:'
        ? connect(`${cert || ca ? 'https' : 'http'}://localhost`, {
            ...options,
            createConnection: () => connectSocket(this.url, tls),
          })
        : connect(this.url, options);
    // Each stream reports the same error.
    return this.session.on('error', () => {});
  }

  /** Takes a connection that may be dead out of use. Its other calls have until their time limit. */
  private retire(session: ClientHttp2Session): void {
    if (session !== this.session) return;
    this.session = undefined;
    session.unref();
    if (!session.connecting) session.close();
    setTimeout(() => session.destroy(), this.timeoutMs).unref();
  }

  private exchange({ path, headers, body }: GrpcRequest, ms: number, signal: AbortSignal | undefined): Promise<Reply> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (ms <= 0) return resolve(this.expired(0));
      const session = this.connection();
      const stream = session.request({
        ':method': 'POST',
        ':path': path,
        ...metadataOf(headers),
        te: 'trailers',
        'grpc-timeout': `${Math.ceil(ms)}m`,
        'grpc-accept-encoding': 'identity,gzip',
      });
      const buffer = new FrameBuffer(GRPC_LIMITS.replyBytes);
      let status = 0;
      let received: Headers = {};
      let trailers: Headers | undefined;
      let done = false;

      /** Settles the call with what `result` returns or throws, and hangs up if it is still open. */
      const finish = (result: () => Reply): void => {
        if (done) return;
        done = true;
        clearTimeout(timer);
        signal?.removeEventListener('abort', cancel);
        try {
          resolve(result());
          if (status !== 0 && stream.readableEnded) return;
        } catch (error) {
          reject(error);
        }
        // One that still waits for its connection must not go out later.
        if (stream.pending) stream.destroy();
        else stream.close(constants.NGHTTP2_CANCEL);
        if (!signal?.aborted) this.retire(session);
      };
      const fail = (error: unknown): void =>
        finish(() => {
          throw error;
        });
      const cancel = (): void => fail(new Error('the request was cancelled'));
      const timer = setTimeout(() => finish(() => this.expired(ms)), ms);
      signal?.addEventListener('abort', cancel);

      const broken = (cause: string): void =>
        fail(status ? new Error(`the reply was cut off: ${cause}`) : new Lost(`${this.address}: ${cause}`));
      stream.on('response', (response) => {
        status = response[':status'] ?? 0;
        received = metadataOf(response);
        if (status !== 200) fail(new Error(`${this.address} answered with HTTP status ${status}, not with gRPC`));
      });
      stream.on('data', (chunk: Buffer) => {
        try {
          if (!done) buffer.add(chunk);
        } catch (error) {
          fail(error);
        }
      });
      stream.on('trailers', (last: Headers) => (trailers = metadataOf(last)));
      stream.on('end', () => {
        if (status) finish(() => ({ status, headers: received, body: buffer.end(), trailers }));
      });
      stream.on('error', (error: Error) => broken(causeOf(error.cause ?? error)));
      stream.on('close', () => done || broken('the connection was closed'));
      stream.end(body);
    });
  }

  private expired(ms: number): Reply {
    const seconds = Math.round(ms / 100) / 10;
    return failure(CODE.deadlineExceeded, `capacity-guard got no whole reply from ${this.address} in ${seconds} s`);
  }
}

/** As in the autoscaler, a Unix socket has TLS only if certificates are given, and its server is named localhost. */
function connectSocket({ pathname }: URL, tls: ConnectionOptions): Socket {
  const path = unescape(pathname);
  return tls.cert || tls.ca
    ? connectTls({ ...tls, path, servername: 'localhost', ALPNProtocols: ['h2'] })
    : connectPlain(path);
}

function checked(reply: Reply): Reply {
  const { headers, body, trailers } = reply;
  const code = codeOf(reply);
  if (Number.isNaN(code) || (!trailers && body.length > 0)) throw new Error('the reply ended without a gRPC status');
  if (code === CODE.ok && body.length === 0) throw new Error('the reply is OK but holds no message');
  // A cached reply may go to a client that cannot inflate it.
  const plain = isCompressed(body)
    ? {
        ...reply,
        headers: metadataOf(headers, /^grpc-encoding$/),
        body: frame(messageOf(reply, GRPC_LIMITS.replyBytes)),
      }
    : reply;
  if (code === CODE.ok) return plain;
  return { ...plain, reason: `gRPC status ${code}: ${unescape(header(trailers ?? headers, 'grpc-message') ?? '')}` };
}
