/** Requests to one API server, with the guard's own credentials. */
import type { Readable } from 'node:stream';
import { LRUCache } from 'lru-cache';
import type { Ask, Reply } from '../engine/provider.ts';
import { endToEnd, retryAfterMs } from '../transport/headers.ts';
import { at, parseJson, textAt } from '../transport/json.ts';
import { Pages } from '../transport/pages.ts';
import { split } from '../transport/target.ts';
import { type Request, Upstream, type UpstreamOptions } from '../transport/upstream.ts';
import { type Access, accessOf, ApiError, detailOf } from './access.ts';
import type { ClusterConfig } from './config.ts';
import type { Credential } from './credentials.ts';

const REVIEWS = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
const REVIEW_MS = 5000;
const OWN_HEADERS = { accept: 'application/json', 'user-agent': 'capacity-guard' };

/**
 * The only writes that need no clearance, since none of them can end an instance. The same API server may hold
 * Cluster API's Machines, so a client for the workload cluster must not be free to write anything else.
 */
const OWN_WRITES = [
  /^POST \/apis\/authorization\.k8s\.io\/v1\/selfsubjectaccessreviews$/,
  /^POST \/api\/v1\/namespaces\/[\w-]+\/(events|configmaps)$/,
  /^PUT \/api\/v1\/namespaces\/[\w-]+\/configmaps\/\w[\w.-]*$/,
  /^PATCH \/api\/v1\/namespaces\/[\w-]+\/pods\/\w[\w.-]*$/,
  /^(PUT|PATCH) \/api\/v1\/nodes\/\w[\w.-]*$/,
];

export interface ClientOptions extends UpstreamOptions {
  /** In place of the config's server. `proxy` replaces the config's too, and `tls.ca` adds to its roots. */
  readonly server?: URL | undefined;
  /** Told whether RBAC allowed each of the guard's own requests. Relayed ones are left out. */
  readonly onAccess?: (access: Access, allowed: boolean) => void;
}

export interface JsonOptions {
  readonly body?: object;
  /** For a patch. */
  readonly contentType?: string;
  readonly signal?: AbortSignal | undefined;
}

export class KubeClient {
  readonly url: URL;
  /** Of the kubeconfig's context, or of the pod. */
  readonly namespace: string;
  private credential: Credential | undefined;
  private renewal: Promise<Credential> | undefined;
  /** By client certificate. The one before the current keeps its connections, as requests may be running on them. */
  private readonly upstreams = new LRUCache<string, Upstream>({
    max: 2,
    dispose: (upstream): void => void upstream.close(),
  });
  private closed = false;

  constructor(
    private readonly config: ClusterConfig,
    private readonly options: ClientOptions,
  ) {
    this.url = options.server ?? config.server;
    this.namespace = config.namespace;
  }

  /** Relays a request, with the guard's credentials in place of the caller's. Resolves whatever the status. */
  send(request: Request, signal?: AbortSignal): Promise<Reply> {
    return this.exchange('send', request, signal);
  }

  /** As `send`, but resolves once the headers are in. Destroy the reply's stream to hang up. */
  stream(request: Request, signal?: AbortSignal): Promise<Reply> {
    return this.exchange('stream', request, signal);
  }

  /** One request of the guard's own. Throws `ApiError` on any status but 2xx. */
  async json(method: string, path: string, { body, contentType, signal }: JsonOptions = {}): Promise<unknown> {
    const headers = { ...OWN_HEADERS, ...(body && { 'content-type': contentType ?? 'application/json' }) };
    const reply = await this.send({ method, path, headers, body: body && Buffer.from(JSON.stringify(body)) }, signal);
    this.expectSuccess(accessOf(method, path), reply);
    return parseJson(reply.body, "the API server's reply");
  }

  /** Every page, with each object reduced at once; undefined leaves one out. `path` may have a query. */
  async list<T>(
    path: string,
    reduce: (object: unknown) => T | undefined,
    ask: Ask,
    pageSize: number = 100,
  ): Promise<{ items: T[]; version: string | undefined }> {
    const items: T[] = [];
    // A function of its own, so that no variable holds one page in memory while the next is read.
    const take = (page: unknown): { next: string | undefined; version: string | undefined } => {
      const objects = at(page, 'items');
      if (!Array.isArray(objects)) throw new Error(`the reply for ${path} is not a list`);
      for (const item of objects.map((object) => reduce(object))) if (item !== undefined) items.push(item);
      return { next: textAt(page, 'metadata', 'continue'), version: textAt(page, 'metadata', 'resourceVersion') };
    };
    const pages = new Pages();
    for (let token: string | undefined; ; pages.follow(token)) {
      const query = { limit: String(pageSize), ...(token && { continue: token }) };
      const { next, version } = await ask((signal) => this.json('GET', withQuery(path, query), { signal })).then(take);
      if (!next) return { items, version };
      token = next;
    }
  }

  /** Opens a watch of the guard's own. Throws `ApiError` on any status but 2xx. */
  async watch(path: string, query: Record<string, string>, signal: AbortSignal): Promise<Readable> {
    const full = withQuery(path, { watch: 'true', ...query });
    const reply = await this.stream({ method: 'GET', path: full, headers: OWN_HEADERS }, signal);
    if (reply.status >= 300) hangUp(reply);
    this.expectSuccess(accessOf('GET', full), reply);
    if (!reply.stream) throw new Error('the watch has no stream');
    return reply.stream;
  }

  /** Whether RBAC allows a request with these resource attributes. */
  async may(resourceAttributes: object): Promise<boolean> {
    const options = { body: { spec: { resourceAttributes } }, signal: AbortSignal.timeout(REVIEW_MS) };
    const allowed = at(await this.json('POST', REVIEWS, options), 'status', 'allowed');
    if (typeof allowed !== 'boolean') throw new Error('the access review has no verdict');
    return allowed;
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.upstreams.values()].map((upstream) => upstream.close()));
  }

  private expectSuccess(access: Access, reply: Reply): void {
    const { status } = reply;
    if (status < 300 || status === 403 || status === 404) this.options.onAccess?.(access, status !== 403);
    if (status >= 300) throw new ApiError(access, status, detailOf(reply), retryAfterMs(reply.headers));
  }

  /** A 401 renews the credential. Only a read is then sent again. */
  private async exchange(how: 'send' | 'stream', request: Request, signal: AbortSignal | undefined): Promise<Reply> {
    for (let mayRetry = request.method === 'GET'; ; mayRetry = false) {
      const credential = await this.currentCredential();
      const headers = endToEnd(request.headers, 'authorization');
      if (credential.token) headers.authorization = `Bearer ${credential.token}`;
      const reply = await this.upstreamFor(credential)[how]({ ...request, headers }, signal);
      if (reply.status !== 401) return reply;
      if (this.credential === credential) this.credential = undefined;
      if (!mayRetry) return reply;
      hangUp(reply);
    }
  }

  private async currentCredential(): Promise<Credential> {
    if (this.credential && Date.now() < this.credential.renewAt) return this.credential;
    this.renewal ??= this.config.credentials().finally(() => (this.renewal = undefined));
    return (this.credential = await this.renewal);
  }

  private upstreamFor({ cert = '', key }: Credential): Upstream {
    if (this.closed) throw new Error('the guard is stopping');
    const known = this.upstreams.get(cert);
    if (known) return known;
    const { config, options } = this;
    const ca = [config.tls.ca ?? [], options.tls?.ca ?? []].flat();
    const tls = { ...config.tls, ...(ca.length > 0 && { ca }), ...(cert && { cert, key }) };
    const transport = { timeoutMs: options.timeoutMs, proxy: options.proxy ?? config.proxy, tls };
    const upstream = new Upstream(this.url, transport, cannotChangeCloud);
    this.upstreams.set(cert, upstream);
    return upstream;
  }
}

function cannotChangeCloud({ method, path }: Request): boolean {
  const line = `${method} ${split(path).path}`;
  return method === 'GET' || method === 'HEAD' || OWN_WRITES.some((pattern) => pattern.test(line));
}

function withQuery(path: string, query: Record<string, string>): string {
  return `${path}${path.includes('?') ? '&' : '?'}${new URLSearchParams(query).toString()}`;
}

function hangUp({ stream }: Reply): void {
  stream?.on('error', () => {}).destroy();
}
