/** Any cloud that is served through the autoscaler's `externalgrpc` interface. */
import { ExpiringMap } from '../../transport/expiring-map.ts';
import { causeOf } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import type { GroupId } from '../../control/facts.ts';
import type { Check } from '../../engine/ports.ts';
import type { Ask, Call, Outcome, Provider, Refusal, Reply } from '../../engine/provider.ts';
import { Channel } from '../../transport/grpc-channel.ts';
import { listenGrpc } from '../../transport/grpc-server.ts';
import { type Pems, reloading } from '../../transport/grpc-tls.ts';
import { CODE, codeOf, failure } from '../../transport/grpc.ts';
import { type Adapter, type AdapterOptions, expectNoPath } from '../adapter.ts';
import { classify, concerns, isRead } from './classify.ts';
import { grpcCloud, INCONCLUSIVE, query } from './cloud.ts';
import { Memberships } from './memberships.ts';
import { readDescriptions, SERVICE } from './messages.ts';

type TlsSetting = 'tlsCert' | 'tlsKey' | 'tlsClientCa' | 'upstreamCert' | 'upstreamKey' | 'upstreamCa';
export type GrpcOptions = AdapterOptions & Readonly<Record<TlsSetting, string | undefined>>;

/** Never UNIMPLEMENTED, which the autoscaler takes for an optional feature that is absent. */
const REFUSALS: Record<Refusal['kind'], number> = {
  refused: CODE.failedPrecondition,
  unverifiable: CODE.unavailable,
  upstream: CODE.unavailable,
  'bad-request': CODE.invalidArgument,
};

const CHECK_MS = 5000;
const NODE_GROUPS = ['NodeGroups', new Uint8Array()] as const;

export function connect(options: GrpcOptions): Adapter {
  const { upstream, transport, clock, log } = options;
  if (!upstream) throw new Error("--upstream is required: the provider's address, such as http://127.0.0.1:8086");
  if (upstream.protocol !== 'unix:') expectNoPath(upstream, 'gRPC');
  if (transport.proxy) throw new Error('--upstream-proxy does not work with gRPC');
  const pems = serverPems(options);
  const channel = new Channel(upstream, transport.timeoutMs, clientPems(options, upstream), isRead);
  const memberships = new Memberships(clock);
  const allOrNothing = new ExpiringMap<GroupId, boolean>(clock, { ms: LIMITS.forgetMs, maxSize: LIMITS.groups });
  const timeLeft = ({ deadline = Infinity }: Call): number => deadline - clock.now();
  const askGroups = ({ headers }: Call, ask: Ask): Promise<Buffer> =>
    ask((signal) => query(channel, headers, NODE_GROUPS, { signal }));

  const change = async (call: Call): Promise<Reply> => {
    try {
      return await channel.send(call, { withinMs: timeLeft(call), repeatable: call.path === `${SERVICE}Refresh` });
    } finally {
      memberships.endLoop(call);
    }
  };
  const provider: Provider = {
    classify: (call, ask) => classify(call, { memberships, allOrNothing, askGroups: () => askGroups(call, ask) }),
    concerns,
    send: (call) => (isRead(call) ? channel.send(call, { withinMs: timeLeft(call), repeatable: true }) : change(call)),
    outcome,
    refusal: ({ kind, message }) => failure(REFUSALS[kind], message),
    cloud: (call) => grpcCloud(channel, call.headers, memberships),
    // The interface states no quota. A provider that has one answers RESOURCE_EXHAUSTED.
    budget: { burst: 200, perSecond: 50 },
    auditLog: "the audit log of the provider's cloud",
    evictionsShrink: true,
    // The autoscaler, too, matches a Node to an instance by the whole provider id.
    locate: (providerId) => (providerId ? { id: providerId } : undefined),
    nameOf: (group) => group,
    close: async () => channel.close(),
  };
  return {
    provider,
    upstream,
    lendsCredentials: options.upstreamCert !== undefined && options.tlsClientCa === undefined,
    listen: (address, service) => listenGrpc(address, service, { clock, log, pems }),
    check: () => check(channel),
  };
}

function serverPems({ tlsCert, tlsKey, tlsClientCa, log }: GrpcOptions): (() => Pems) | undefined {
  if ((tlsCert ?? tlsKey ?? tlsClientCa) === undefined) return undefined;
  if ((tlsCert ?? tlsKey) === undefined) throw new Error('--tls-client-ca needs --tls-cert and --tls-key');
  return reloading(
    { cert: ['--tls-cert', tlsCert], key: ['--tls-key', tlsKey], ca: ['--tls-client-ca', tlsClientCa] },
    log,
  );
}

function clientPems({ upstreamCert: cert, upstreamKey: key, upstreamCa: ca, log }: GrpcOptions, url: URL): () => Pems {
  if (url.protocol === 'http:' && (cert ?? key ?? ca) !== undefined) {
    throw new Error('--upstream must start with https:// when --upstream-cert or --upstream-ca is set');
  }
  return reloading({ cert: ['--upstream-cert', cert], key: ['--upstream-key', key], ca: ['--upstream-ca', ca] }, log);
}

function outcome(reply: Reply, call: Call): Outcome {
  const code = codeOf(reply);
  if (code === CODE.ok) return 'accepted';
  if (code === CODE.resourceExhausted) return 'throttled';
  if (INCONCLUSIVE.includes(code)) return 'unknown';
  // Go turns a provider's plain error, such as "out of stock", into UNKNOWN. To a write that is an ordinary no.
  if (!isRead(call)) return 'rejected';
  if (code === CODE.unknown) return 'unknown';
  // An absent feature is an answer worth caching. An absent size is not.
  return code === CODE.unimplemented && call.path !== `${SERVICE}NodeGroupTargetSize` ? 'accepted' : 'rejected';
}

async function check(channel: Channel): Promise<Check[]> {
  try {
    const groups = readDescriptions(await query(channel, {}, NODE_GROUPS, { withinMs: CHECK_MS }));
    return [{ item: 'upstream', result: 'ok', detail: `the provider answers, with ${groups.size} node groups` }];
  } catch (error) {
    const fix = 'Check --upstream and, for TLS, --upstream-ca, --upstream-cert and --upstream-key';
    return [{ item: 'upstream', result: 'fail', detail: causeOf(error), fix }];
  }
}
