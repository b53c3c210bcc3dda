/** A cluster's Nodes, and enough of an API server for the guard's witness to list and watch them. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Clock } from '../../../src/lib/clock.ts';
import { bodyOf, listen, type Provider, PROVIDER_IDS } from './cloud.ts';

export interface Node {
  readonly group: string;
  /** Its instance's. */
  readonly id: number;
  ready: boolean;
  tainted: boolean;
}

export class Cluster {
  private readonly groups = new Map<string, Map<number, Node>>();
  private readonly provider: Provider;
  private readonly clock: Clock;
  /** One line for each change since the API server started. A version is an index into it. */
  private history: string[] | undefined;
  private readonly watches = new Set<ServerResponse>();

  constructor(provider: Provider, clock: Clock) {
    this.provider = provider;
    this.clock = clock;
  }

  /** By the id of their instance. */
  nodes(group: string): Map<number, Node> {
    if (!this.groups.has(group)) this.groups.set(group, new Map());
    return this.groups.get(group)!;
  }

  join(group: string, id: number): void {
    const node = { group, id, ready: true, tainted: false };
    this.nodes(group).set(id, node);
    this.publish('ADDED', node);
  }

  change(node: Node, change: Partial<Node>): void {
    if (this.nodes(node.group).has(node.id)) this.publish('MODIFIED', Object.assign(node, change));
  }

  remove(node: Node): void {
    if (this.nodes(node.group).delete(node.id)) this.publish('DELETED', node);
  }

  async serve() {
    this.history = [];
    const server = createServer({ keepAliveTimeout: 0 }, (request, response) => void this.answer(request, response));
    const clusters = [{ name: 'bench', cluster: { server: await listen(server) } }];
    const contexts = [{ name: 'bench', context: { cluster: 'bench' } }];
    const folder = mkdtempSync(join(tmpdir(), 'capacity-guard-bench-'));
    const kubeconfig = join(folder, 'kubeconfig');
    writeFileSync(kubeconfig, JSON.stringify({ clusters, contexts, 'current-context': 'bench' }));
    const close = () => (server.close().closeAllConnections(), rmSync(folder, { recursive: true, force: true }));
    return { kubeconfig, folder, close };
  }

  private publish(type: string, node: Node): void {
    if (!this.history) return;
    const line = `${JSON.stringify({ type, object: this.model(node, this.history.length + 1) })}\n`;
    this.history.push(line);
    for (const watch of this.watches) watch.write(line);
  }

  private model({ group, id, ready, tainted }: Node, version: number) {
    const taints = tainted ? [{ key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' }] : [];
    return {
      metadata: { name: `${group}-${id}`, resourceVersion: String(version) },
      spec: { providerID: PROVIDER_IDS[this.provider](group, id), taints },
      status: { conditions: [{ type: 'Ready', status: ready ? 'True' : 'Unknown' }] },
    };
  }

  private async answer(request: IncomingMessage, response: ServerResponse) {
    await bodyOf(request);
    const { pathname, searchParams } = new URL(request.url!, 'http://api');
    const number = (key: string) => Number(searchParams.get(key));
    const send = (status: number, value: object) => void response.writeHead(status).end(JSON.stringify(value));
    const history = this.history!;
    const all = () => [...this.groups.values()].flatMap((nodes) => [...nodes.values()]);

    if (pathname === '/api/v1/nodes' && searchParams.has('watch')) {
      response.flushHeaders();
      for (const line of history.slice(number('resourceVersion'))) response.write(line);
      this.watches.add(response);
      const end = () => (this.watches.delete(response), response.end());
      const cancel = this.clock.after(number('timeoutSeconds') * 1000, end);
      response.on('close', () => (cancel(), this.watches.delete(response)));
    } else if (pathname === '/api/v1/nodes') {
      const [nodes, to] = [all(), number('continue') + number('limit')];
      const metadata = { resourceVersion: String(history.length), continue: to < nodes.length ? `${to}` : undefined };
      send(200, { metadata, items: nodes.slice(number('continue'), to).map((node) => this.model(node, 0)) });
    } else if (pathname.startsWith('/api/v1/nodes/')) {
      const node = all().find(({ group, id }) => pathname.endsWith(`/${group}-${id}`));
      send(node ? 200 : 404, node ? this.model(node, history.length) : {});
    } else if (pathname === '/api/v1/pods') send(200, { metadata: {}, items: [] });
    else if (request.method === 'POST') send(201, { status: { allowed: true } });
    else send(404, {});
  }
}
