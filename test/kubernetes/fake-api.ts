/** An API server that can misbehave on demand: Nodes with list and watch, pods, one ConfigMap, events and reviews. */
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { KubeClient } from '../../src/kubernetes/client.ts';
import { loadConfig } from '../../src/kubernetes/config.ts';
import { scratch } from '../support/stage.ts';

export const PATIENT = { timeout: 30_000 };

export function writeKubeconfig(cluster: object, user: object, folder = scratch()) {
  const file = join(folder, 'kubeconfig');
  const contexts = [{ name: 'c', context: { cluster: 'k', user: 'u' } }];
  const config = { 'current-context': 'c', contexts, clusters: [{ name: 'k', cluster }], users: [{ name: 'u', user }] };
  writeFileSync(file, JSON.stringify(config));
  return file;
}

export function clientFor(kubeconfig: string) {
  const client = new KubeClient(loadConfig(kubeconfig)!, { timeoutMs: 30_000 });
  onTestFinished(() => client.close());
  return client;
}

export async function fakeApi() {
  let version = 1;
  const nodes = new Map<string, any>();
  const history: { version: number; line: string }[] = [];
  const watches = new Set<ServerResponse>();
  const publish = (type: string, object: any) => {
    const stamped = { ...object, metadata: { ...object.metadata, resourceVersion: String(++version) } };
    history.push({ version, line: `${JSON.stringify({ type, object: stamped })}\n` });
    for (const watch of watches) watch.write(history.at(-1)!.line);
  };

  const api = {
    requests: [] as { method: string; url: URL; headers: IncomingMessage['headers'] }[],
    events: [] as any[],
    pods: [] as any[],
    nodes,
    configMap: undefined as any,
    /** Returns a status to answer with, `hang` to never answer, or `silent` for headers alone. */
    fault: (_method: string, _url: URL, _request: IncomingMessage): number | 'hang' | 'silent' | void => {},
    watches,
    put(node: any) {
      nodes.set(node.metadata.name, node);
      publish('MODIFIED', node);
    },
    remove(name: string) {
      publish('DELETED', nodes.get(name));
      nodes.delete(name);
    },
    bookmark: () => publish('BOOKMARK', {}),
    count: (method: string, part: string) =>
      api.requests.filter((each) => each.method === method && each.url.href.includes(part)).length,
  };

  const server = createServer(async (request, response) => {
    const [method, url] = [request.method!, new URL(request.url!, 'http://api')];
    const body = JSON.parse((await text(request).catch(() => '')) || 'null');
    const answer = (status: number, value: object = {}) => void response.writeHead(status).end(JSON.stringify(value));
    api.requests.push({ method, url, headers: request.headers });
    const fault = api.fault(method, url, request);
    if (fault === 'silent') response.flushHeaders();
    if (fault) return typeof fault === 'number' ? answer(fault, { message: 'injected' }) : undefined;

    const number = (key: string) => Number(url.searchParams.get(key));
    if (url.searchParams.has('watch')) {
      response.flushHeaders();
      for (const past of history) if (past.version > number('resourceVersion')) response.write(past.line);
      watches.add(response);
      const end = () => watches.delete(response) && response.end();
      const timer = setTimeout(end, number('timeoutSeconds') * 1000);
      response.on('close', () => (clearTimeout(timer), watches.delete(response)));
    } else if (url.pathname.endsWith('/nodes')) {
      const end = number('continue') + number('limit');
      const metadata = { resourceVersion: String(version), continue: end < nodes.size ? String(end) : undefined };
      answer(200, { metadata, items: [...nodes.values()].slice(number('continue'), end) });
    } else if (url.pathname.includes('/nodes/')) {
      const node = nodes.get(decodeURIComponent(url.pathname.split('/').at(-1)!));
      answer(node ? 200 : 404, node);
    } else if (url.pathname.endsWith('/pods')) {
      const selector = url.searchParams.get('fieldSelector');
      answer(200, { items: api.pods.filter((pod) => selector === `spec.nodeName=${pod.spec.nodeName}`) });
    } else if (url.pathname.includes('/configmaps')) {
      if (method === 'GET') return answer(api.configMap ? 200 : 404, api.configMap);
      if (body.metadata.resourceVersion !== api.configMap?.metadata.resourceVersion) return answer(409);
      api.configMap = { ...body, metadata: { ...body.metadata, resourceVersion: `${++version}` } };
      answer(200, api.configMap);
    } else if (url.pathname.endsWith('/events')) answer(201, { count: api.events.push(body) });
    else if (url.pathname.endsWith('reviews')) answer(201, { status: { allowed: true } });
    else answer(404);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return Object.assign(api, { url, kubeconfig: writeKubeconfig({ server: url }, { token: 'guard-token' }) });
}
