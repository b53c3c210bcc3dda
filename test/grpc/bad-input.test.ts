/** Bytes that no gRPC library would send, from either side of a guard that runs as a process of its own. */
import { once } from 'node:events';
import { type ClientHttp2Stream, connect, createServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { serve } from '../support/command.ts';
import { NAME, startProvider } from './peers.ts';

const GRPC = { 'content-type': 'application/grpc' };
const GZIP = { 'grpc-encoding': 'gzip' };
const HUGE = Buffer.alloc(16 * 2 ** 20 + 1);
const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const framed = (flag: number, message: Buffer) =>
  Buffer.concat([hex(`0${flag} ${message.length.toString(16).padStart(8, '0')}`), message]);
const EMPTY = framed(0, hex(''));

async function rawGuard(upstream: string) {
  const guard = await serve({ provider: 'grpc', upstream });
  const session = connect(guard.url, { maxSessionMemory: 256 });
  onTestFinished(() => session.destroy());
  /** The body is left open if `body` is a function. */
  return async (method: string, body: Buffer | ((stream: ClientHttp2Stream) => void), headers = {}) => {
    const stream = session.request({
      ':method': 'POST',
      ':path': `/${NAME}/${method}`,
      ...GRPC,
      te: 'trailers',
      ...headers,
    });
    const chunks: Buffer[] = [];
    const all = {};
    stream.on('response', (each) => Object.assign(all, each)).on('trailers', (each) => Object.assign(all, each));
    stream.on('data', (chunk: Buffer) => chunks.push(chunk));
    if (typeof body === 'function') body(stream);
    else stream.end(body);
    await once(stream, 'end');
    stream.destroy();
    return {
      said: `${all['grpc-status']} ${decodeURIComponent(all['grpc-message'] ?? '')}`,
      body: Buffer.concat(chunks),
      headers: all,
    };
  };
}

test('each bad request gets a gRPC error, reaches no provider, and leaves the guard serving', async () => {
  const { address, calls } = await startProvider();
  const send = await rawGuard(`http://${address}`);
  const cases: [Parameters<typeof send>[1], object, RegExp][] = [
    [hex(''), {}, /^13 .*holds no message/],
    [hex('00 00'), {}, /^13 .*cut short/],
    [hex('00 00000009 0801'), {}, /^13 .*cut short/],
    [hex('07 00000000'), {}, /^13 .*not a gRPC frame/],
    [Buffer.concat([EMPTY, EMPTY]), {}, /^13 .*more bytes follow/],
    [framed(0, hex('08 01 12 7f 61')), {}, /^9 .*not valid protobuf/],
    [framed(0, hex('0a 01 01 12 01 61')), {}, /^9 .*not a number/],
    [framed(0, hex('08 01 12 01 ff')), {}, /^9 .*utf-8/],
    [framed(0, Buffer.alloc(2 ** 22, hex('0801'))), {}, /^9 .*over 200000 fields/],
    [framed(1, hex('0801')), {}, /only known compression is gzip/],
    [framed(1, hex('0801')), GZIP, /not valid gzip/],
    [framed(1, gzipSync(HUGE)), GZIP, /over 8 MiB/],
    [framed(0, HUGE), {}, /^8 .*over 8 MiB/],
    [EMPTY, { 'grpc-timeout': 'soon' }, /^13 .*grpc-timeout/],
    [EMPTY, { 'content-type': 'application/grpc+json' }, /^13 .*only gRPC with protobuf/],
    [(stream) => stream.write(EMPTY), { 'grpc-timeout': '200m' }, /^4 .*did not end in 0.2 s/],
    [(stream) => stream.write(hex('00')), {}, /^4 .*did not end in 10 s/],
  ];
  for (const [body, headers, said] of cases) {
    expect((await send('NodeGroupIncreaseSize', body, headers)).said).toMatch(said);
    expect((await send('Refresh', EMPTY)).said).toMatch(/^0 /);
  }
  expect(new Set(calls.map(({ method }) => method))).toEqual(new Set(['Refresh']));
});

test('each bad reply becomes a gRPC error, never a size of 0, and good ones pass byte for byte', async () => {
  let answer: (stream: ServerHttp2Stream) => unknown;
  let received: Buffer[] = [];
  const server = createServer().on('stream', (stream) => {
    received = [];
    stream.on('error', () => {}).on('data', (chunk: Buffer) => received.push(chunk));
    stream.on('end', () => answer(stream));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const send = await rawGuard(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const ok =
    (body: Buffer, headers = {}) =>
    (stream: ServerHttp2Stream) => {
      stream.respond({ ...GRPC, ...headers }, { waitForTrailers: true });
      stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 })).end(body);
    };
  const cases: [typeof answer, RegExp][] = [
    [ok(hex('')), /^14 .*holds no message/],
    [ok(hex('00 00000002 08')), /^14 .*cut short/],
    [ok(framed(0, hex('08'))), /^14 .*not valid protobuf/],
    [ok(Buffer.concat([EMPTY, EMPTY])), /^14 .*more bytes follow/],
    [ok(framed(0, HUGE)), /^14 .*over 16 MiB/],
    [ok(framed(1, gzipSync(HUGE)), GZIP), /^14 .*over 16 MiB/],
    [(stream) => stream.respond({ ':status': 503 }, { endStream: true }), /^14 .*HTTP status 503/],
    [(stream) => (stream.respond(GRPC), stream.end(EMPTY)), /^14 .*without a gRPC status/],
    [(stream) => stream.session!.destroy(), /^14 /],
    [(stream) => (stream.respond(GRPC), stream.write(EMPTY)), /^4 .*no whole reply/],
  ];
  // Not the shortest encoding of its fields, so encoding it anew would show.
  const odd = framed(0, hex('f8 06 81 80 00 0a 01 61'));
  for (const [index, [fault, said]] of cases.entries()) {
    answer = fault;
    const timeout = index === cases.length - 1 ? '300m' : '20S';
    expect((await send('NodeGroupTargetSize', odd, { 'grpc-timeout': timeout })).said).toMatch(said);
    answer = ok(odd);
    expect((await send('NodeGroupGetOptions', odd)).body).toEqual(odd);
    expect(Buffer.concat(received)).toEqual(odd);
  }

  answer = ok(framed(1, gzipSync(odd.subarray(5))), GZIP);
  const inflated = await send('GPULabel', EMPTY);
  expect([inflated.body, inflated.headers['grpc-encoding']]).toEqual([odd, undefined]);
  answer = ok(framed(0, HUGE.subarray(1)));
  expect((await send('GPULabel', EMPTY)).body.length).toBe(HUGE.length + 4);
});
