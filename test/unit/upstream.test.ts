import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Upstream } from '../../src/transport/upstream.ts';

test('a request that runs out of time while it waits for a connection fails then, and never goes out', async () => {
  const proxy = createServer().listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  const url = new URL(`http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  const upstream = new Upstream(url, { timeoutMs: 200, proxy: url }, () => true);
  onTestFinished(() => upstream.close().then(() => void proxy.close()));

  const asked = once(proxy, 'connect');
  await expect(upstream.send({ method: 'POST', path: '/', headers: {} })).rejects.toThrow(
    'no whole reply within 0.2 s',
  );
  const [, socket] = await asked;
  let received = '';
  socket.on('error', () => {}).on('data', (chunk: Buffer) => (received += chunk.toString()));
  socket.write('HTTP/1.1 200 OK\r\n\r\n');
  await sleep(300);
  socket.destroy();
  expect(received).toBe('');
});
