/** The simulated clouds on loopback, with what a benchmark needs on top: time to answer, and a count of calls. */
import { type Clock, sleep } from '../../../src/lib/clock.ts';
import { paramsIn } from '../../../src/simulator/aws/auto-scaling.ts';
import { AWS_QUOTA, awsAnswers, providerId as awsId } from '../../../src/simulator/aws/index.ts';
import { azureAnswers } from '../../../src/simulator/azure/index.ts';
import { vmId } from '../../../src/simulator/azure/models.ts';
import { AZURE_QUOTAS } from '../../../src/simulator/azure/quotas.ts';
import { ApiServer } from '../../../src/simulator/cluster-api/api-server.ts';
import type { Fleet } from '../../../src/simulator/fleet.ts';
import { providerId as grpcId, serveGrpc } from '../../../src/simulator/grpc/index.ts';
import { pack, unpack } from '../../../src/simulator/grpc/wire.ts';
import { type Answer, type Asked, serveHttp } from '../../../src/simulator/http.ts';
import type { SimulatedCloud } from '../../../src/simulator/rig.ts';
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

function answersOf(provider: Provider, fleet: Fleet, hasQuotas: boolean): (asked: Asked) => Answer {
  if (provider === 'azure') return azureAnswers(fleet, hasQuotas ? { quotas: AZURE_QUOTAS } : {});
  if (provider === 'aws') return awsAnswers(fleet, hasQuotas ? { quota: AWS_QUOTA } : {});
  const api = new ApiServer(fleet);
  return (asked) => api.answer(asked);
}

export class Cloud {
  /** By kind of call. */
  readonly calls: Record<string, number> = {};
  total = 0;
  /** Spent on making replies. */
  busyMs = 0;
  private readonly replies = new Map<string, unknown>();
  private served!: SimulatedCloud;

  private constructor(
    private readonly provider: Provider,
    private readonly clock: Clock | undefined,
  ) {}

  /** With a clock it takes a real cloud's time and has its quotas. Without one it answers at once, and always. */
  static async start(provider: Provider, fleet: Fleet, clock?: Clock): Promise<Cloud> {
    const cloud = new Cloud(provider, clock);
    cloud.served = await (provider === 'grpc' ? cloud.grpc(fleet) : cloud.http(fleet));
    return cloud;
  }

  get url(): string {
    return this.served.url;
  }

  get throttled(): number {
    return this.served.throttled?.length ?? 0;
  }

  count(kind: string, times = 1): void {
    this.calls[kind] = (this.calls[kind] ?? 0) + times;
    this.total += times;
  }

  close(): void {
    void this.served.close();
  }

  private http(fleet: Fleet) {
    const api = answersOf(this.provider, fleet, this.clock !== undefined);
    return serveHttp((asked) => this.take(kindOf(this.provider, asked), asked.url.href + asked.body, () => api(asked)));
  }

  private grpc(fleet: Fleet) {
    return serveGrpc((method, body) =>
      this.take(method, body.toString('latin1'), () => pack(wholeService(fleet, method, unpack(body)))),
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
