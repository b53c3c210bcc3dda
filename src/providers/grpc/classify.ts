/** What each of the 15 calls means to the guard. */
import { hash } from 'node:crypto';
import type { ExpiringMap } from '../../transport/expiring-map.ts';
import type { GroupId, Write } from '../../control/facts.ts';
import type { Call, Intent, ReadIntent, Readings, Reply } from '../../engine/provider.ts';
import { CODE, codeOf, frame, messageOf, success } from '../../transport/grpc.ts';
import { notForPassthrough } from '../fields.ts';
import type { Memberships } from './memberships.ts';
import { readDelete, readGroupId, readInstances, readNode, readResize, readSize } from './messages.ts';
import { readAllOrNothing, readTexts, SERVICE, withNumber, withOnlyNodes } from './messages.ts';

/** A larger change is refused: it could overflow the provider's int32 and come out as a small target. */
const MAX_DELTA = 1_000_000;
/** Metadata that differs from call to call and cannot change a reply. All other metadata may be a credential. */
const INCIDENTAL = /^(?::|grpc-|x-b3-|x-envoy-|(?:content-length|traceparent|tracestate|b3|x-request-id)$)/;

export interface Helpers {
  readonly memberships: Memberships;
  /** What the provider last said of each group's `zeroOrMaxNodeScaling`. */
  readonly allOrNothing: ExpiringMap<GroupId, boolean>;
  askGroups(): Promise<Buffer>;
}

type Classifier = (call: Call, request: Buffer, helpers: Helpers) => Intent;

const READS: Record<string, Classifier> = {
  NodeGroups: groups,
  NodeGroupForNode: groupForNode,
  NodeGroupTargetSize: targetSize,
  NodeGroupNodes: nodes,
  NodeGroupTemplateNodeInfo: opaque,
  NodeGroupGetOptions: options,
  GPULabel: opaque,
  GetAvailableGPUTypes: opaque,
  PricingNodePrice: opaque,
  PricingPodPrice: opaque,
};

const OTHERS: Record<string, Classifier> = {
  Refresh: withoutArguments,
  Cleanup: withoutArguments,
  NodeGroupIncreaseSize: (call, request) => resize(call, request, 1),
  NodeGroupDecreaseTargetSize: (call, request) => resize(call, request, -1),
  NodeGroupDeleteNodes: deleteNodes,
};

const HEALTH = '/grpc.health.v1.Health/Check';
const BY_PATH = new Map(Object.entries({ ...READS, ...OTHERS }).map(([method, each]) => [SERVICE + method, each]));
const READ_PATHS = new Set([HEALTH, ...Object.keys(READS).map((method) => SERVICE + method)]);

export function isRead({ path }: Pick<Call, 'path'>): boolean {
  return READ_PATHS.has(path);
}

export function classify(call: Call, helpers: Helpers): Intent {
  if (call.path === HEALTH) return { kind: 'pass' };
  return (BY_PATH.get(call.path) ?? unknown)(call, messageOf(call), helpers);
}

/** Without a schema, any number in the request may be a size. */
function unknown({ path }: Call, request: Buffer, { memberships }: Helpers): Intent {
  const texts = readTexts(request);
  if (!texts) throw notForPassthrough(path, 'holds more than plain names, and so may carry a size');
  if (texts.some((text) => text.includes('://') || memberships.isListed(text))) {
    throw notForPassthrough(path, 'names an instance');
  }
  return { kind: 'unknown', name: path };
}

function withoutArguments(call: Call, request: Buffer, helpers: Helpers): Intent {
  return request.length === 0 ? { kind: 'harmless' } : unknown(call, request, helpers);
}

export function concerns(call: Call): (group: GroupId) => boolean {
  const read = call.path === `${SERVICE}NodeGroupDeleteNodes` ? readDelete : readResize;
  const named = BY_PATH.has(call.path) && read(messageOf(call)).group;
  return (group) => group === named;
}

/** A read that is kept until the next `Refresh` or write. UNIMPLEMENTED is kept as well, and says nothing. */
function lasting(cacheKey: string, parse: (reply: Reply) => Readings | void): ReadIntent {
  return { kind: 'read', lasting: true, cacheKey, parse: (reply) => (codeOf(reply) === CODE.ok && parse(reply)) || {} };
}

/** A digest, so that the cache holds neither credentials nor large requests. */
function keyOf({ path, headers }: Call, request: string): string {
  let key = path;
  for (const name in headers) if (!INCIDENTAL.test(name)) key += `\n${name}:${String(headers[name])}`;
  return hash('sha256', `${key}\n\n${request}`, 'base64');
}

function opaque(call: Call, request: Buffer): Intent {
  return lasting(keyOf(call, request.toString('latin1')), () => {});
}

function options(call: Call, request: Buffer, { allOrNothing }: Helpers): Intent {
  return lasting(keyOf(call, request.toString('latin1')), (reply) => {
    allOrNothing.set(readGroupId(request), readAllOrNothing(messageOf(reply)));
  });
}

function groups(call: Call, request: Buffer, { memberships }: Helpers): Intent {
  const loop = memberships.loop();
  return lasting(keyOf(call, request.toString('latin1')), (reply) => {
    loop.groups = messageOf(reply);
  });
}

function groupForNode(call: Call, request: Buffer, { memberships, askGroups }: Helpers): Intent {
  const { providerId, fingerprint } = readNode(request);
  const key = keyOf(call, fingerprint);
  return {
    ...lasting(key, (reply) => memberships.remember(key, providerId, reply)),
    recall: () => memberships.recall(key, providerId, askGroups),
  };
}

function targetSize(call: Call, request: Buffer): Intent {
  const group = readGroupId(request);
  const intent = lasting(keyOf(call, group), (reply) => ({
    readings: [{ group, size: readSize(messageOf(reply)) }],
    quote: (): string => `targetSize: ${readSize(messageOf(reply)) ?? 'negative'}`,
    patch(corrections): Reply {
      const size = corrections.get(group)?.size;
      return size === undefined ? reply : { ...reply, body: frame(withNumber(messageOf(reply), size)) };
    },
  }));
  return { ...intent, fallback: { group, reply: (size) => success(withNumber(Buffer.alloc(0), size)) } };
}

function nodes(call: Call, request: Buffer, { memberships }: Helpers): Intent {
  const group = readGroupId(request);
  return lasting(keyOf(call, group), (reply) => {
    const instances = readInstances(messageOf(reply));
    memberships.listed(group, instances);
    return { listings: [{ group, instances }] };
  });
}

function resize(call: Call, request: Buffer, sign: 1 | -1): Intent {
  const { group, delta } = readResize(request);
  // Providers disagree on what a delta of the wrong sign means.
  if (delta * sign < 0 || delta * sign > MAX_DELTA) {
    throw new Error(`its delta is ${delta}, and must be between 0 and ${sign * MAX_DELTA}`);
  }
  const rewrite = (cut: Write): Call => ({ ...call, body: frame(withNumber(request, 'delta' in cut ? cut.delta : 0)) });
  return { kind: 'add', group: named(group), delta, rewrite };
}

function deleteNodes(call: Call, request: Buffer, { memberships, allOrNothing }: Helpers): Intent {
  const { group, ids } = readDelete(request);
  // To some clouds an empty list of instances means all of them.
  if (ids.length === 0) throw new Error('it names no node to delete');
  memberships.deleting(call, group, ids);
  const rewrite = (cut: Write): Call => ({ ...call, body: frame(withOnlyNodes(request, 'ids' in cut ? cut.ids : [])) });
  return {
    kind: 'delete',
    group: named(group),
    ids,
    lowers: 'from-reading',
    allOrNothing: allOrNothing.get(group),
    rewrite,
  };
}

function named(group: GroupId): GroupId {
  if (group === '') throw new Error('it names no node group');
  return group;
}
