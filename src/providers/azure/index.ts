/** Azure scale sets and AKS agent pools, through Resource Manager. */
import type { GroupId } from '../../control/facts.ts';
import type { Call, Outcome, Provider, Refusal, Reply } from '../../engine/provider.ts';
import { jsonReply } from '../../transport/json.ts';
import { Upstream } from '../../transport/upstream.ts';
import { type Adapter, type AdapterOptions, expectNoPath } from '../adapter.ts';
import { outcomeOfStatus, REFUSAL_CODES, refusalStatus } from '../http.ts';
import { classify, isRead } from './classify.ts';
import { azureCloud } from './cloud.ts';
import { rewriteLinks } from './links.ts';
import { canonical, locate, nameOf, poolOf } from './paths.ts';
import { openSession } from './session.ts';
import { throttlingOf } from './throttling.ts';

const PUBLIC_CLOUD = 'https://management.azure.com';

export function connect(options: AdapterOptions): Adapter {
  const url = options.upstream ?? new URL(PUBLIC_CLOUD);
  expectNoPath(url, 'Azure');
  const upstream = new Upstream(url, options.transport, isRead);
  const provider: Provider = {
    classify: (call, ask) => classify(call, openSession(upstream, call, ask)),
    concerns(call): (group: GroupId) => boolean {
      const path = `${canonical(call.path)}/`;
      return (group): boolean => path.startsWith(`${poolOf(group) ?? group}/`);
    },
    send: (call) => send(upstream, call),
    outcome,
    refusal,
    throttling: throttlingOf,
    // Two fifths of the reads that Resource Manager allows a principal in a subscription: 250, refilling 25 a second.
    budget: { burst: 100, perSecond: 10 },
    cloud: (call) => azureCloud(upstream, call),
    auditLog: 'the Activity Log of the scale set',
    evictionsShrink: true,
    probeBatch: 1,
    strictIds: true,
    locate,
    nameOf,
    close: () => upstream.close(),
  };
  return { provider, upstream: url, lendsCredentials: false };
}

async function send(upstream: Upstream, call: Call): Promise<Reply> {
  // From 1.35 the autoscaler starts by asking its endpoint for a list of clouds. An empty one leaves its settings alone.
  if (call.method === 'GET' && /^\/+metadata\/endpoints\/?(\?|$)/i.test(call.path) && call.origin.startsWith('http:')) {
    return jsonReply(200, []);
  }
  return rewriteLinks(await upstream.send(call), upstream.url, call.origin);
}

/** Azure carries out every write in the background, so no reply confirms a delete. */
function outcome(reply: Reply, call: Call): Outcome {
  const byStatus = outcomeOfStatus(reply);
  return byStatus === 'accepted' && call.method !== 'GET' ? 'pending' : byStatus;
}

/** None has `Retry-After`: the autoscaler would take it for throttling and pause every set. */
function refusal({ kind, message, call }: Refusal): Reply {
  // After a conditional write, the autoscaler takes a 412 for a lost race and may report success.
  const status = refusalStatus(kind, call?.headers['if-match'] ? 409 : 412);
  return jsonReply(status, { error: { code: REFUSAL_CODES[kind], message } });
}
