/**
 * gRPC's own layer over HTTP/2: frames, statuses and time-outs. Unary calls only.
 *
 * It is not `@grpc/grpc-js`. That server (1.14.7) answers UNIMPLEMENTED to a method that was not registered, before
 * any handler or interceptor runs, so observe mode and `--passthrough` could not relay one. It also hands on, as if
 * they were plain protobuf, requests that the guard must refuse: those sent as `application/grpc+json`, with an
 * invalid compression flag, or with bytes after the message.
 */
import { gunzipSync } from 'node:zlib';
import { LIMITS } from '../lib/limits.ts';
import type { Headers, Reply } from '../engine/provider.ts';
import { header } from './headers.ts';

export const GRPC_LIMITS = {
  /** A larger message, as sent or once inflated, is an error. */
  requestBytes: LIMITS.requestBytes,
  replyBytes: 16 * 2 ** 20,
  /** A request that has not wholly arrived by then, or by its deadline, is an error. */
  requestMs: 10_000,
  /** Per connection; a client queues further calls. */
  streams: 256,
  /** In megabytes, per connection; further calls are reset while this much waits to be sent. */
  sessionMemory: 128,
} as const;

export const CODE = {
  ok: 0,
  cancelled: 1,
  unknown: 2,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  resourceExhausted: 8,
  failedPrecondition: 9,
  unimplemented: 12,
  internal: 13,
  unavailable: 14,
  dataLoss: 15,
} as const;

export const GRPC_HEADERS: Headers = { 'content-type': 'application/grpc' };

/** A flag for compression, and the message's length. */
const PREFIX_BYTES = 5;
const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

export class GrpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** Gathers the one frame of a unary call, and throws as soon as the bytes cannot be that. */
export class FrameBuffer {
  private readonly chunks: Buffer[] = [];
  private size = 0;
  private expected: number | undefined;

  constructor(private readonly limit: number) {}

  add(chunk: Buffer): void {
    this.chunks.push(chunk);
    this.size += chunk.length;
    if (this.size < PREFIX_BYTES) return;
    if (this.expected === undefined) {
      const start = Buffer.concat(this.chunks);
      if (start.readUInt8(0) > 1) throw new GrpcError(CODE.internal, 'the bytes are not a gRPC frame');
      if (start.readUInt32BE(1) > this.limit) throw tooLarge(this.limit);
      this.expected = PREFIX_BYTES + start.readUInt32BE(1);
    }
    if (this.size > this.expected) throw new GrpcError(CODE.internal, 'more bytes follow the one message of a call');
  }

  /** The whole frame, or no bytes if none came. */
  end(): Buffer {
    if (this.size > 0 && this.size !== this.expected) throw new GrpcError(CODE.internal, 'the message is cut short');
    return Buffer.concat(this.chunks);
  }
}

export function frame(message: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed.writeUInt32BE(message.length, framed.writeUInt8(0));
  framed.set(message, PREFIX_BYTES);
  return framed;
}

export function isCompressed(framed: Buffer): boolean {
  return framed[0] === 1;
}

/** The message in a whole frame, inflated if need be. */
export function messageOf(
  { headers, body }: Pick<Reply, 'headers' | 'body'>,
  limit: number = GRPC_LIMITS.requestBytes,
): Buffer {
  const message = body.subarray(PREFIX_BYTES);
  if (!isCompressed(body)) return message;
  if (headers['grpc-encoding'] !== 'gzip') throw new GrpcError(CODE.internal, 'the only known compression is gzip');
  try {
    return gunzipSync(message, { maxOutputLength: limit });
  } catch (error) {
    const large = error instanceof Error && 'code' in error && error.code === 'ERR_BUFFER_TOO_LARGE';
    throw large ? tooLarge(limit) : new GrpcError(CODE.internal, 'the message is not valid gzip');
  }
}

/** A reply with no trailers is "trailers-only": its status stands among its headers. NaN if it has none. */
export function codeOf({ headers, trailers }: Reply): number {
  const status = header(trailers ?? headers, 'grpc-status') ?? '';
  return /^\d+$/.test(status) ? Number(status) : NaN;
}

export function success(message: Uint8Array): Reply {
  return { status: 200, headers: GRPC_HEADERS, body: frame(message), trailers: { 'grpc-status': '0' } };
}

export function failure(code: number, message: string): Reply {
  const escaped = message.replace(/[^ -$&-~]+/g, (run) => Buffer.from(run).toString('hex').replace(/../g, '%$&'));
  const headers = { ...GRPC_HEADERS, 'grpc-status': String(code), 'grpc-message': escaped };
  return { status: 200, headers, body: Buffer.alloc(0) };
}

/** A `grpc-timeout` header as milliseconds, cut to a day so that it fits a timer. */
export function parseTimeout(value: string | undefined): number | undefined {
  if (value === undefined) return undefined;
  const [, amount, unit = ''] = /^(\d{1,9})([HMSmun])$/.exec(value) ?? [];
  if (amount === undefined) throw new GrpcError(CODE.internal, 'its grpc-timeout header is malformed');
  return Math.min(Number(amount) * (UNIT_MS[unit] ?? 0), 86_400_000);
}

/** The headers that travel on to the next hop, less `except`. */
export function metadataOf(headers: Headers, except?: RegExp): Headers {
  const travels = (name: string): boolean => !/^(:|content-length$|host$)/.test(name) && !except?.test(name);
  return Object.fromEntries(Object.entries(headers).filter(([name]) => travels(name)));
}

function tooLarge(limit: number): GrpcError {
  return new GrpcError(CODE.resourceExhausted, `the message is over ${limit / 2 ** 20} MiB`);
}
