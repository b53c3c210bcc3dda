import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { workOn } from '../../src/kubernetes/workloads.ts';
import { clientFor, writeKubeconfig } from './fake-api.ts';

type Answer = string[] | number | 'hangs';

/** An API server that answers each way of listing a Node's pods as told: with these pods, a status, or never. */
async function lookWith(answers: { currentCache: Answer; anyCache: Answer; etcd: Answer }, ms = 20_000) {
  const server = createServer((request, response) => {
    const query = new URL(request.url!, 'http://api').searchParams;
    const version = query.get('resourceVersion');
    const current = version === '7' && query.get('resourceVersionMatch') === 'NotOlderThan';
    const fromCache = version !== null && !query.has('limit');
    const ofNode = answers[fromCache ? (current ? 'currentCache' : 'anyCache') : 'etcd'];
    const answer = query.get('fieldSelector') === 'spec.nodeName=n0' ? ofNode : [];
    if (answer === 'hangs') return;
    if (typeof answer === 'number') return void response.writeHead(answer).end('{}');
    const items = answer.map((name) => ({ metadata: { namespace: 'ml', name } }));
    response.end(JSON.stringify({ metadata: { resourceVersion: '7' }, items }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return workOn(clientFor(writeKubeconfig({ server: url }, { token: 't' })), 'n0', AbortSignal.timeout(ms));
}

test('a current cache answers without etcd, for a busy Node and an empty one', async () => {
  expect(await lookWith({ currentCache: ['job'], anyCache: [], etcd: 'hangs' })).toEqual(['ml/job']);
  expect(await lookWith({ currentCache: [], anyCache: [], etcd: 'hangs' })).toEqual([]);
});

test.each(['hangs', 429, 504] as const)('when the wait for a current cache gives %s', async (currentCache) => {
  expect(await lookWith({ currentCache, anyCache: ['job'], etcd: 'hangs' })).toEqual(['ml/job']);
  expect(await lookWith({ currentCache, anyCache: [], etcd: ['just-landed'] })).toEqual(['ml/just-landed']);
  expect(await lookWith({ currentCache, anyCache: [], etcd: [] })).toEqual([]);
});

test('a cache that may be behind never shows a Node to be empty', async () => {
  await expect(lookWith({ currentCache: 'hangs', anyCache: [], etcd: 'hangs' }, 600)).rejects.toThrow(
    /cancelled|aborted/,
  );
  await expect(lookWith({ currentCache: 504, anyCache: [], etcd: 429 })).rejects.toThrow('cannot list pods: 429');
});
