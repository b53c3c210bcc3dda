/** The proxy's listeners bound their total work and memory, and go on serving the autoscaler meanwhile. */
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { instanceId } from '../../src/simulator/aws/index.ts';
import { INTAKE_LIMITS } from '../../src/transport/intake.ts';
import { awsStage, form, post } from '../aws/support.ts';
import { azure, faulty, send, SET } from '../azure/support.ts';
import { guarded, NAME } from '../grpc/peers.ts';
import { PATIENT } from '../kubernetes/fake-api.ts';
import { GROUP } from '../support/stage.ts';

const MIB = 2 ** 20;
const head = (method: string, more: string) =>
  `${method} ${SET} HTTP/1.1\r\nhost: guard\r\nauthorization: Bearer a\r\n${more}\r\n`;

/** A connection that has been sent these bytes, and is left open. */
function opened(url: string, ...bytes: (string | Buffer)[]) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  const state = { socket, reply: '', closed: new Promise((resolve) => socket.once('close', resolve)) };
  socket.on('data', (chunk) => (state.reply += chunk));
  for (const each of bytes) socket.write(each);
  return state;
}

describe('over HTTP/1.1', () => {
  test('a body of 3 MB in 1-byte chunks is cut off, and an ordinary chunked one passes', async () => {
    const { url, pool } = await azure();
    const chunked = head('PUT', 'transfer-encoding: chunked\r\n');
    const flood = opened(url, chunked, Buffer.alloc(6 * 3_000_000, '1\r\n \r\n'));
    await flood.closed;

    const short = opened(url, chunked, Buffer.alloc(6 * 2000, '1\r\n \r\n'), '0\r\n\r\n');
    await expect.poll(() => short.reply, PATIENT).toMatch(/^HTTP\/1.1 400.*too many tiny pieces/s);
    const pieces = '{"sku":{"capacity":91}}'.replace(/./g, '1\r\n$&\r\n');
    opened(url, chunked, pieces, '0\r\n\r\n');
    await expect.poll(() => pool.target, PATIENT).toBe(91);
  });

  test('of 48 unfinished large bodies only two are held, and a scale-up passes beside them', async () => {
    const { url, scaler, pool } = await azure();
    const most = Buffer.alloc(6 * MIB, ' ');
    const callers = Array.from({ length: 48 }, () => opened(url, head('PUT', `content-length: ${8 * MIB}\r\n`), most));
    const refused = () => callers.filter(({ reply }) => /^HTTP\/1.1 503.*16 MiB of large requests/s.test(reply)).length;
    await expect.poll(refused, PATIENT).toBeGreaterThanOrEqual(46);
    await scaler.write(GROUP, 91, 90);

    for (const { socket } of callers) socket.destroy();
    const large = JSON.stringify({ sku: { capacity: 92 } }).padEnd(8 * MIB);
    await expect.poll(async () => (await send(url, 'PUT', SET, large)).status, PATIENT).toBe(200);
    expect(pool.target).toBe(92);
  });

  test('a call beyond the limit on calls is refused, and there is room again when the others end', async () => {
    const { url, scaler } = await azure();
    const stalled = Array.from({ length: INTAKE_LIMITS.calls }, () =>
      opened(url, head('PUT', 'content-length: 1\r\n')),
    );
    await expect.poll(async () => (await send(url, 'GET', SET)).error?.message, PATIENT).toContain('already handling');
    for (const { socket } of stalled) socket.destroy();
    await expect.poll(() => scaler.read(GROUP), PATIENT).toBe(90);
  });

  test('a connection that pipelines 1,800 requests is closed, and few of them reach the cloud', async () => {
    const { url, cloud } = await faulty(() => false);
    await opened(url, head('HEAD', '').repeat(1800)).closed;
    expect((await send(url, 'GET', SET)).status).toBe(200);
    expect(cloud.received.filter(({ method }) => method === 'HEAD').length).toBeLessThanOrEqual(8);
  });
});

describe('over gRPC', () => {
  function streams(url: string) {
    const session = connectHttp2(url).on('error', () => {});
    onTestFinished(() => session.destroy());
    const messages: string[] = [];
    const open = (size: number) => {
      const prefix = Buffer.alloc(5);
      prefix.writeUInt32BE(size, 1);
      const stream = session.request({
        ':method': 'POST',
        ':path': `/${NAME}/GPULabel`,
        'content-type': 'application/grpc',
      });
      stream.on('error', () => {}).on('response', (headers) => messages.push(String(headers['grpc-message'])));
      stream.write(prefix);
      return stream;
    };
    return { open, messages };
  }

  test('of 12 unfinished large messages only two are held, and a scale-up passes beside them', async () => {
    const { guard, call } = await guarded();
    const most = Buffer.alloc(6 * MIB);
    const callers = Array.from({ length: 12 }, () => streams(guard.url));
    for (const { open } of callers) open(8 * MIB).write(most);
    const refused = () => callers.filter(({ messages }) => messages[0]?.includes('16 MiB of large requests')).length;
    await expect.poll(refused, PATIENT).toBeGreaterThanOrEqual(10);
    expect(await call('NodeGroupIncreaseSize', { id: GROUP, delta: 1 })).toMatchObject({ code: 0 });
  });

  test('a message in 1-byte frames is refused', async () => {
    const { open, messages } = streams((await guarded()).guard.url);
    const stream = open(3_000_000);
    const answered = once(stream, 'response');
    for (let sent = 0; sent < 5000 && messages.length === 0; sent++) {
      await Promise.race([answered, new Promise((done) => stream.write('a', done))]);
    }
    await answered;
    expect(messages).toEqual([expect.stringContaining('too many tiny pieces')]);
  });
});

describe('a delete of 150,000 instances is refused before the cloud is asked anything', () => {
  const ids = Array.from({ length: 150_000 }, (_, id) => id);

  test('on Azure', async () => {
    const { url, cloud } = await azure();
    const { error } = await send(url, 'POST', `${SET}/delete`, { instanceIds: ids.map(String) });
    expect([error.message, cloud.calls]).toEqual([expect.stringContaining('over 5000 instances'), []]);
  });

  test('on AWS', async () => {
    const { url, cloud } = await awsStage();
    const named = ids.map((id) => `&InstanceIds.member.${id + 1}=${instanceId(id)}`).join('');
    const { text } = await post(url, form('TerminateInstanceInAutoScalingGroup') + named);
    expect([text, cloud.calls]).toEqual([expect.stringContaining('over 2000 parameters'), []]);
  });

  test('on gRPC', async () => {
    const { call, calls } = await guarded();
    const { details } = await call('NodeGroupDeleteNodes', {
      id: GROUP,
      nodes: ids.map((id) => ({ providerId: `${id}` })),
    });
    expect([details, calls]).toEqual([expect.stringContaining('over 5000 instances'), []]);
  });
});
