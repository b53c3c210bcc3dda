/** Cluster API's MachineDeployments, MachineSets and MachinePools, through the management cluster's API server. */
import type { Census } from '../../control/facts.ts';
import {
  type Call,
  type Cloud,
  GroupNotFound,
  type Outcome,
  type Provider,
  type Refusal,
  Throttled,
} from '../../engine/provider.ts';
import type { Ask, Reply } from '../../engine/provider.ts';
import { ApiError, statusOf } from '../../kubernetes/access.ts';
import { KubeClient } from '../../kubernetes/client.ts';
import { type ClusterConfig, loadConfig } from '../../kubernetes/config.ts';
import { causeOf } from '../../lib/errors.ts';
import { retryAfterMs } from '../../transport/headers.ts';
import { jsonReply } from '../../transport/json.ts';
import { split } from '../../transport/target.ts';
import { type Adapter, type AdapterOptions, expectNoSocket } from '../adapter.ts';
import { outcomeOfStatus, refusalStatus } from '../http.ts';
import { censusOf } from './census.ts';
import { check } from './check.ts';
import { classify, isScaleRead } from './classify.ts';
import { snapshotOf } from './machines.ts';
import { groupOf, instanceOf, nameOf, resourceOf, scalableOf } from './paths.ts';
import { trim } from './trim.ts';

const REASONS: Record<Refusal['kind'], string> = {
  refused: 'Forbidden',
  unverifiable: 'ServiceUnavailable',
  upstream: 'InternalError',
  'bad-request': 'BadRequest',
};

interface Options extends AdapterOptions {
  readonly kubeconfig: string | undefined;
  readonly upstreamKubeconfig: string | undefined;
}

export function connect(options: Options): Adapter {
  expectNoSocket(options.upstream);
  const client = new KubeClient(configOf(options), { ...options.transport, server: options.upstream });
  /** The API version that the autoscaler uses, for the repair. */
  let lastVersion = '';
  const provider: Provider = {
    classify: (call, ask, sender) => classify(client, call, heeding(ask), sender),
    concerns(call): (group: string) => boolean {
      const resource = resourceOf(call.path);
      return (group) => resource !== undefined && groupOf(resource) === group;
    },
    send: (call) => send(client, call),
    outcome,
    refusal,
    throttling: ({ headers }) => ({ retryAfterMs: retryAfterMs(headers) }),
    // An API server has no quota, but sheds load with a 429.
    budget: { burst: 200, perSecond: 20 },
    auditLog: "the group's managedFields, or the audit log of the management cluster",
    drainsOnDelete: true,
    cloud(call): Cloud {
      const version = (lastVersion = resourceOf(call.path)?.version ?? '');
      return {
        async census(id, ask): Promise<Census> {
          const group = scalableOf(id, version);
          return censusOf(await snapshotOf(client, group, heeding(ask)).catch(explainNotFound), group);
        },
      };
    },
    locate: (providerId) => ({ id: instanceOf(providerId) }),
    nameOf,
    close: () => client.close(),
  };
  return {
    provider,
    upstream: client.url,
    lendsCredentials: true,
    check: () => check(client),
    trim: (order) => trim(client, scalableOf(order.group, lastVersion), order),
  };
}

function configOf({ upstream, upstreamKubeconfig, kubeconfig }: Options): ClusterConfig {
  const file = upstreamKubeconfig === 'in-cluster' ? undefined : (upstreamKubeconfig ?? kubeconfig);
  const config = loadConfig(file, upstreamKubeconfig ? '--upstream-kubeconfig' : '--kubeconfig');
  if (config) return config;
  if (!upstream) throw new Error('cluster-api needs the management cluster: outside a pod, give --upstream-kubeconfig');
  // A server that asks for no credentials, such as `kubectl proxy`.
  return { server: upstream, tls: {}, namespace: 'default', credentials: async () => ({ renewAt: Infinity }) };
}

async function send(client: KubeClient, call: Call): Promise<Reply> {
  // Whatever the caller prefers, the guard must be able to read the size. Every client takes JSON.
  if (isScaleRead(call)) return client.send({ ...call, headers: { ...call.headers, accept: 'application/json' } });
  return call.method === 'GET' ? client.stream(call) : client.send(call);
}

/** A dry run is judged like the real write, but must leave no trace in the ledger. */
function outcome(reply: Reply, call: Call): Outcome {
  const dry = call.method !== 'GET' && new URLSearchParams(split(call.path).query).has('dryRun');
  return dry ? 'rejected' : outcomeOfStatus(reply);
}

/** The client's errors do not say by their type that the API server is throttling. */
function heeding(ask: Ask): Ask {
  const rethrow = (error: unknown): never => {
    throw error instanceof ApiError && error.status === 429 ? new Throttled(error.retryAfterMs ?? 0) : error;
  };
  return (send) => ask((signal) => send(signal).catch(rethrow));
}

/** None has `Retry-After`, which makes client-go send a write again. */
function refusal({ kind, message, group }: Refusal): Reply {
  const [code, reason] = [refusalStatus(kind, 403), REASONS[kind]];
  const about = group === undefined ? undefined : scalableOf(group, '');
  const details = about && { group: about.api, kind: about.plural, name: about.name };
  const status = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, details, code };
  return jsonReply(code, status);
}

function explainNotFound(error: unknown): never {
  throw statusOf(error) === 404 ? new GroupNotFound(causeOf(error)) : error;
}
