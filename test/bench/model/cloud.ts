/** The simulated clouds on loopback, with what a benchmark needs on top: time to answer, and a count of calls. */
import { once } from 'node:events';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { type Clock, sleep } from '../../../src/lib/clock.ts';
import { AutoScalingApi, awsError, paramsIn } from '../../../src/simulator/aws/auto-scaling.ts';
import { AWS_QUOTA, providerId as awsId } from '../../../src/simulator/aws/index.ts';
import { vmId } from '../../../src/simulator/azure/models.ts';
import { AZURE_QUOTAS, metered } from '../../../src/simulator/azure/quotas.ts';
import { ResourceManager } from '../../../src/simulator/azure/resource-manager.ts';
import { Buckets } from '../../../src/simulator/buckets.ts';
import { ApiServer } from '../../../src/simulator/cluster-api/api-server.ts';
import type { Fleet } from '../../../src/simulator/fleet.ts';
import { providerId as grpcId, Status } from '../../../src/simulator/grpc/service.ts';
import { pack, SERVICE, unpack } from '../../../src/simulator/grpc/wire.ts';
import type { Answer, Asked } from '../../../src/simulator/http.ts';
import { wholeService } from '../../support/grpc-service.ts';

export const PROVIDERS = ['azure', 'aws', 'grpc', 'cluster-api'] as const;
export type Provider = (typeof PROVIDERS)[number];

/** The `spec.providerID` of an instance's Node. */
export const PROVIDER_IDS: Record<Provider, (group: string, id: number) => string> = {
  azure: (group, id) => `azure://${vmId(group, id, {})}`,
  aws: (_, id) => awsId(id),
  grpc: grpcId,
  'cluster-api': (group, id) => `simulated://${group}-${id}`,
};

/** Assumed, in milliseconds. A gRPC provider answers all reads but the list of instances from memory. */
function latencyOf(provider: Provider, kind: string): number {
  if (provider === 'azure') return kind.startsWith('GET') ? 200 : 1000;
  if (provider === 'aws') return kind.startsWith('Describe') ? 150 : 300;
  if (provider === 'grpc') return /Increase|Decrease|Delete/.test(kind) ? 1000 : kind === 'NodeGroupNodes' ? 200 : 0;
  return 20;
}

function kindOf(provider: Provider, asked: Asked): string {
  if (provider === 'aws') return paramsIn(asked).get('Action') ?? '';
  const path = asked.url.pathname.replace(/^.*\/(microsoft\.compute|namespaces\/default)\//i, '').toLowerCase();
  return `${asked.method} ${path.replace(/([^/]+)\/[^/]+/g, '$1/*')}`;
}

function answersOf(provider: Provider, fleet: Fleet, buckets: Buckets | undefined): (asked: Asked) => Answer {
  if (provider === 'azure') {
    const api = new ResourceManager(fleet, {});
    return (asked) => (buckets ? metered(asked, AZURE_QUOTAS, buckets, () => api.answer(asked)) : api.answer(asked));
  }
  if (provider === 'aws') {
    const api = new AutoScalingApi(fleet, {});
    const throttled = { ...awsError(400, 'Throttling', 'Rate exceeded'), throttled: true };
    return (asked) => (buckets?.take([['account', AWS_QUOTA]]) ? throttled : api.answer(asked));
  }
  const api = new ApiServer(fleet);
  return (asked) => api.answer(asked);
}

export function bodyOf(stream: NodeJS.ReadableStream): Promise<Buffer> {
  const chunks: Buffer[] = [];
  return new Promise((resolve) =>
    stream.on('data', (chunk: Buffer) => chunks.push(chunk)).on('end', () => resolve(Buffer.concat(chunks))),
  );
}

export async function listen(server: http.Server | http2.Http2Server): Promise<string> {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

type HttpAnswer = Omit<Answer, 'body'> & { readonly body?: string | Buffer };

/** It keeps idle connections, so that no call meets one that is closing. */
export function serveCalls(respond: (asked: Asked) => HttpAnswer | Promise<HttpAnswer>) {
  return http.createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const { method = '', url, headers } = request;
    const body = String(await bodyOf(request));
    const reply = await respond({ method, url: new URL(`http://${headers.host}${url}`), headers, body });
    response.writeHead(reply.status, reply.headers).end(reply.body);
  });
}

export interface GrpcAnswer {
  readonly code: number;
  readonly body?: Buffer;
}

export function serveGrpc(respond: (method: string, body: Buffer) => GrpcAnswer | Promise<GrpcAnswer>) {
  return http2.createServer({ maxSessionMemory: 1000 }).on('stream', async (stream: any, headers: any) => {
    const request = await bodyOf(stream.on('error', () => {}));
    const { code, body } = await respond(headers[':path'].replace(SERVICE, ''), request);
    if (stream.closed || stream.destroyed) return;
    const type = { 'content-type': 'application/grpc' };
    if (!body) return stream.respond({ ...type, 'grpc-status': code }, { endStream: true });
    stream.respond(type, { waitForTrailers: true });
    stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': code })).end(body);
  });
}

export class Cloud {
  url = '';
  /** By kind of call. */
  readonly calls: Record<string, number> = {};
  total = 0;
  throttled = 0;
  /** Spent on making replies. */
  busyMs = 0;
  private readonly provider: Provider;
  private readonly clock: Clock | undefined;
  private readonly replies = new Map<string, unknown>();
  private server!: http.Server | http2.Http2Server;

  /** With a clock it takes a real cloud's time and has its quotas. Without one it answers at once, and always. */
  private constructor(provider: Provider, clock: Clock | undefined) {
    this.provider = provider;
    this.clock = clock;
  }

  static async start(provider: Provider, fleet: Fleet, clock?: Clock): Promise<Cloud> {
    const cloud = new Cloud(provider, clock);
    cloud.server = provider === 'grpc' ? cloud.grpc(fleet) : cloud.http(fleet);
    cloud.url = await listen(cloud.server);
    return cloud;
  }

  count(kind: string, times = 1): void {
    this.calls[kind] = (this.calls[kind] ?? 0) + times;
    this.total += times;
  }

  close(): void {
    this.server.close();
  }

  private http(fleet: Fleet) {
    const api = answersOf(this.provider, fleet, this.clock && new Buckets(this.clock.now));
    return serveCalls(async (asked) => {
      const reply = await this.take(kindOf(this.provider, asked), asked.url.href + asked.body, () => api(asked));
      if (reply.throttled) this.throttled++;
      return reply;
    });
  }

  private grpc(fleet: Fleet) {
    return serveGrpc((method, body) =>
      this.take(method, body.toString('latin1'), () => {
        try {
          return { code: 0, body: pack(wholeService(fleet, method, unpack(body))) };
        } catch (error) {
          if (error instanceof Status) return { code: error.code };
          throw error;
        }
      }),
    );
  }

  /** The cloud acts half-way through a call. */
  private async take<T>(kind: string, request: string, act: () => T): Promise<T> {
    const half = this.clock ? latencyOf(this.provider, kind) / 2 : 0;
    this.count(kind);
    if (half) await sleep(this.clock!, half);
    const began = performance.now();
    const reply = this.clock ? act() : this.recalled(kind, request, act);
    this.busyMs += performance.now() - began;
    if (half) await sleep(this.clock!, half);
    return reply;
  }

  /** Where nothing takes time, only a write changes a reply. Making a large one is slow. */
  private recalled<T>(kind: string, request: string, act: () => T): T {
    if (!/^(GET|Describe|Refresh|NodeGroup(Nodes|TargetSize))/.test(kind)) return (this.replies.clear(), act());
    if (!this.replies.has(kind + request)) this.replies.set(kind + request, act());
    return this.replies.get(kind + request) as T;
  }

  /** For after a change to the fleet that no call made. */
  forget(): void {
    this.replies.clear();
  }
}
