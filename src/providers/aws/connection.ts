/** The way to one region's Auto Scaling API, on the guard's own credentials. */
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { SignatureV4 } from '@smithy/signature-v4';
import { causeOf } from '../../lib/errors.ts';
import type { Call, Headers, Reply } from '../../engine/provider.ts';
import { isExempt, noProxyList, targetOf } from '../../transport/connect-hosts.ts';
import { header } from '../../transport/headers.ts';
import { split } from '../../transport/target.ts';
import { Upstream, type UpstreamOptions } from '../../transport/upstream.ts';
import { throwIfThrottled } from '../http.ts';
import { isRead } from './query.ts';
import { errorCodeOf, isThrottled } from './xml.ts';

/** Of the caller's headers only these go on, so that none can change what the checked parameters mean. */
const RELAYED_HEADERS = ['content-type', 'user-agent'];

type Credentials = Awaited<ReturnType<ReturnType<typeof defaultProvider>>>;
type Request = Pick<Call, 'method' | 'path' | 'headers' | 'body' | 'clearance'>;
type SdkRequest = Parameters<SignatureV4['presign']>[0];
interface SdkOptions {
  readonly abortSignal?: unknown;
}
interface SdkResponse {
  readonly response: { readonly statusCode: number; readonly headers: Headers; readonly body: Buffer };
}

export class AwsError extends Error {
  readonly status: number;
  /** The role lacks the permission, or the endpoint lacks the call. Asking again will not help. */
  readonly denied: boolean;

  constructor(reply: Reply) {
    const code = errorCodeOf(reply);
    super(`AWS answered ${reply.status}${code ? ` ${code}` : ''}`);
    this.status = reply.status;
    this.denied = reply.status === 501 || /^(AccessDenied|InvalidAction$)/.test(code ?? '');
  }
}

export class CredentialsError extends Error {}

/** The SDK knows each partition's domain. */
export function publicEndpoint(region: string): URL {
  const [UseFIPS, UseDualStack] = ['FIPS', 'DUALSTACK'].map(
    (kind) => process.env[`AWS_USE_${kind}_ENDPOINT`]?.toLowerCase() === 'true',
  );
  return new AutoScaling({ region }).config.endpointProvider({ Region: region, UseFIPS, UseDualStack }).url;
}

export class Connection {
  readonly upstream: Upstream;
  sdk: AutoScaling;

  constructor(
    readonly region: string,
    url: URL | undefined,
    private readonly transport: UpstreamOptions,
  ) {
    // The SDK's version is pinned, so its warning about later versions would only break up the JSON log.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.upstream = new Upstream(url ?? publicEndpoint(region), transport, isRead);
    this.sdk = this.signIn();
  }

  /** Sends the caller's path and body as they came, under the guard's signature. */
  async forward(call: Request): Promise<Reply> {
    const reply = await this.sign(call);
    // AWS has not acted on a call whose credentials had expired, so even a write can go again.
    return isExpired(reply) ? this.sign(call) : reply;
  }

  /** A read of the guard's own that is too large for the SDK's parser. */
  async describe(call: Request, signal: AbortSignal): Promise<Reply> {
    return expectOk(await this.sign(call, signal));
  }

  /** A client with a credential chain that has nothing cached. */
  private signIn(): AutoScaling {
    const shared = { region: this.region, maxAttempts: 1 };
    const clientConfig = { ...shared, requestHandler: { handle: this.sendToSts } };
    const chain = defaultProvider({ clientConfig, ignoreCache: true });
    const credentials = (): Promise<Credentials> =>
      chain().catch((error: unknown) => {
        throw new CredentialsError(`the guard has no AWS credentials: ${causeOf(error)}`);
      });
    const endpoint = this.upstream.url.origin;
    const requestHandler = { handle: this.sendToAutoScaling };
    return new AutoScaling({
      ...shared,
      requestHandler,
      credentials,
      endpoint,
      useFipsEndpoint: false,
      useDualstackEndpoint: false,
    });
  }

  private async sign(call: Request, signal?: AbortSignal): Promise<Reply> {
    const { method, body, clearance } = call;
    const { host, hostname, protocol } = this.upstream.url;
    const headers: Record<string, string> = { host };
    for (const name of RELAYED_HEADERS) {
      const value = header(call.headers, name);
      if (value) headers[name] = value;
    }
    const target = split(call.path);
    const query = Object.fromEntries(new URLSearchParams(target.query));
    const { region, sdk } = this;
    const credentials = await sdk.config.credentials();
    const signer = new SignatureV4({ service: 'autoscaling', region, credentials, sha256: sdk.config.sha256 });
    const signed = await signer.sign({ method, protocol, hostname, path: target.path, query, headers, body });
    const reply = await this.upstream.send(
      { method, path: call.path, headers: signed.headers, body, clearance },
      signal,
    );
    if (isExpired(reply)) this.sdk = this.signIn();
    return withoutToken(reply, credentials);
  }

  /** Carries the SDK's requests. They have no clearance, so the upstream lets them only read. */
  private readonly sendToAutoScaling = async (request: SdkRequest, options?: SdkOptions): Promise<SdkResponse> => {
    const reply = await sendSdkRequest(this.upstream, request, options);
    if (isExpired(reply)) this.sdk = this.signIn();
    return asSdkResponse(reply);
  };

  /** Carries the credential chain's requests, with the upstream's trust roots, limits and, unless `NO_PROXY` covers STS, proxy. */
  private readonly sendToSts = async (request: SdkRequest, options?: SdkOptions): Promise<SdkResponse> => {
    const { protocol, hostname, port } = request;
    const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}`);
    const proxy = isExempt(targetOf(url), noProxyList()) ? undefined : this.transport.proxy;
    // Signing in takes a POST, which changes nothing.
    const sts = new Upstream(url, { ...this.transport, proxy }, () => true);
    try {
      return asSdkResponse(await sendSdkRequest(sts, request, options));
    } finally {
      await sts.close();
    }
  };
}

function sendSdkRequest(upstream: Upstream, request: SdkRequest, options: SdkOptions | undefined): Promise<Reply> {
  const { method, headers, body, query } = request;
  const pairs = Object.entries(query ?? {}).map(([key, value]): [string, string] => [key, String(value)]);
  const path = request.path + (pairs.length > 0 ? `?${new URLSearchParams(pairs).toString()}` : '');
  const signal = options?.abortSignal instanceof AbortSignal ? options.abortSignal : undefined;
  return upstream.send({ method, path, headers, body: Buffer.from(body ?? '') }, signal);
}

function asSdkResponse(reply: Reply): SdkResponse {
  const body = Buffer.from(new TextDecoder().decode(expectOk(reply).body));
  return { response: { statusCode: 200, headers: reply.headers, body } };
}

function isExpired(reply: Reply): boolean {
  return reply.status >= 400 && (errorCodeOf(reply) ?? '').startsWith('ExpiredToken');
}

function expectOk(reply: Reply): Reply {
  throwIfThrottled(reply, { throttled: isThrottled(reply) });
  if (reply.status === 200) return reply;
  // An error without a status is asked again, by then with fresh credentials.
  throw isExpired(reply) ? new CredentialsError('AWS says that the credentials have expired') : new AwsError(reply);
}

/** A complaint about a signature quotes the signed headers, and the caller would log it. */
function withoutToken(reply: Reply, { sessionToken }: Credentials): Reply {
  if (reply.status < 400 || !sessionToken) return reply;
  return { ...reply, body: Buffer.from(reply.body.toString('latin1').replaceAll(sessionToken, '[hidden]'), 'latin1') };
}
