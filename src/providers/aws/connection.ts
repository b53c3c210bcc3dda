/** The way to one region's Auto Scaling API, on the guard's own credentials. */
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { SignatureV4 } from '@smithy/signature-v4';
import { causeOf } from '../../lib/errors.ts';
import type { Call, Headers, Reply } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { split } from '../../transport/target.ts';
import { Upstream, type UpstreamOptions } from '../../transport/upstream.ts';
import { throwIfThrottled } from '../http.ts';
import { errorCodeOf, isThrottled } from './xml.ts';

/** The SDK would read these as 0 or another number. Without the element it reads no size. */
const UNUSABLE_SIZE = /<DesiredCapacity\b[^>]*\/>|<DesiredCapacity\b[^>]*>(?!\d+<\/).*?<\/DesiredCapacity\s*>/gs;
/** Of the caller's headers only these go on, so that none can change what the checked parameters mean. */
const RELAYED_HEADERS = ['content-type', 'user-agent'];

type Credentials = Awaited<ReturnType<ReturnType<typeof defaultProvider>>>;
type SdkRequest = Parameters<SignatureV4['presign']>[0];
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
  return new AutoScaling({ region }).config.endpointProvider({ Region: region, UseFIPS: false, UseDualStack: false })
    .url;
}

export class Connection {
  readonly upstream: Upstream;
  readonly sdk: AutoScaling;
  private readonly chain: ReturnType<typeof defaultProvider>;

  constructor(
    readonly region: string,
    url: URL | undefined,
    private readonly transport: UpstreamOptions,
  ) {
    // The SDK's version is pinned, so its warning about later versions would only break up the JSON log.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.upstream = new Upstream(url ?? publicEndpoint(region), transport);
    const shared = { region, maxAttempts: 1, requestHandler: { handle: this.handle } };
    this.chain = defaultProvider({ clientConfig: shared });
    this.sdk = new AutoScaling({
      ...shared,
      credentials: this.credentials,
      endpoint: this.upstream.url.origin,
      useFipsEndpoint: false,
      useDualstackEndpoint: false,
    });
  }

  /** Sends the caller's path and body as they came, under the guard's signature. */
  async forward(call: Call): Promise<Reply> {
    const { method, body } = call;
    const { host, hostname, protocol } = this.upstream.url;
    const headers: Record<string, string> = { host };
    for (const name of RELAYED_HEADERS) {
      const value = header(call.headers, name);
      if (value) headers[name] = value;
    }
    const target = split(call.path);
    const query = Object.fromEntries(new URLSearchParams(target.query));
    const credentials = await this.credentials();
    const { region, sdk } = this;
    const signer = new SignatureV4({ service: 'autoscaling', region, credentials, sha256: sdk.config.sha256 });
    const signed = await signer.sign({ method, protocol, hostname, path: target.path, query, headers, body });
    const reply = await this.upstream.send({ method, path: call.path, headers: signed.headers, body });
    return withoutToken(reply, credentials);
  }

  private readonly credentials = (): Promise<Credentials> =>
    this.chain().catch((error: unknown) => {
      throw new CredentialsError(`the guard has no AWS credentials: ${causeOf(error)}`);
    });

  /** Carries the SDK's requests. The credential chain's, to STS, get the same proxy, trust roots and limits. */
  private readonly handle = async (request: SdkRequest, options?: { abortSignal?: unknown }): Promise<SdkResponse> => {
    const { protocol, hostname, port, method, headers, body, query } = request;
    const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}`);
    const pairs = Object.entries(query ?? {}).map(([key, value]): [string, string] => [key, String(value)]);
    const path = request.path + (pairs.length > 0 ? `?${new URLSearchParams(pairs).toString()}` : '');
    const signal = options?.abortSignal instanceof AbortSignal ? options.abortSignal : undefined;
    const upstream = url.origin === this.upstream.url.origin ? this.upstream : new Upstream(url, this.transport);
    try {
      const reply = await upstream.send({ method, path, headers, body: Buffer.from(body ?? '') }, signal);
      throwIfThrottled(reply, isThrottled(reply));
      if (reply.status !== 200) throw new AwsError(reply);
      // The decoder drops a byte order mark, which the SDK cannot read.
      const usable = Buffer.from(new TextDecoder().decode(reply.body).replace(UNUSABLE_SIZE, ''));
      return { response: { statusCode: 200, headers: reply.headers, body: usable } };
    } finally {
      if (upstream !== this.upstream) await upstream.close();
    }
  };
}

/** A complaint about a signature quotes the signed headers, and the caller would log it. */
function withoutToken(reply: Reply, { sessionToken }: Credentials): Reply {
  if (reply.status < 400 || !sessionToken) return reply;
  return { ...reply, body: Buffer.from(reply.body.toString('latin1').replaceAll(sessionToken, '[hidden]'), 'latin1') };
}
