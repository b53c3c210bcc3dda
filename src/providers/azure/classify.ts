/** What a Resource Manager request means. */
import type { GroupId } from '../../control/facts.ts';
import type { Call, Intent, ReadIntent } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { notForPassthrough } from '../fields.ts';
import { bodyOf, bodyWithin, field, fold, namesOf, type Shape, sizeOf, withFewerNames } from './body.ts';
import { canonical, instanceIn, isSet, queryOf, ROUTES } from './paths.ts';
import { classifyPoolWrite } from './pool-writes.ts';
import { readPool, readPools, readSet, readSets, readVms } from './replies.ts';
import type { Session } from './session.ts';

const READ_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);
const METHOD_OVERRIDES = ['x-http-method-override', 'x-http-method', 'x-method-override'];
/** These stop or wipe VMs, and take all of a set's when they name none. */
const STOPS = new Set(['deallocate', 'poweroff', 'reimage', 'reimageall', 'redeploy', 'restart']);
/** All that autoscalers 1.28 to 1.36 send to resize a set. */
const RESIZE: Shape = {
  name: true,
  location: true,
  sku: { name: true, tier: true, capacity: true },
  extendedlocation: { name: true, type: true },
};
/** What an unknown call must not hold, and why. Each pattern is tried on `METHOD /path` and on the body as JSON. */
const NEVER_PASSED: readonly (readonly [RegExp, string])[] = [
  [/"(\w*capacity|\w*count|scale)":/, 'carries a size'],
  [/"(\w*instanceids?|machinenames)":|\/(virtualmachines|machines)\/[^/]/, 'names an instance'],
  [/^delete .*\/(resourcegroups|managedclusters|agentpools)\/[^/]+$|"mode":"complete"/, 'deletes whole groups'],
  [/^\w+ \/batch$|"(templatelink|parameterslink)":/, 'stands for other calls that the guard cannot see'],
];
/** Query keys that leave a VM list whole. Any other may page or narrow it. */
const WHOLE_LIST_KEYS = new Set(['api-version', '$expand']);
const FLEXIBLE_FILTER = /^\s*'?virtualMachineScaleSet\/id'?\s+eq\s+'([^']+)'\s*$/i;

export function classify(call: Call, session: Session): Intent | Promise<Intent> {
  const override = METHOD_OVERRIDES.find((name) => name in call.headers);
  if (override) throw new Error(`the ${override} header hides its method`);
  const path = canonical(call.path);
  if (READ_METHODS.has(call.method)) {
    const parse = call.method === 'GET' && path !== undefined ? parserFor(path, call.path) : undefined;
    return parse ? { kind: 'read', cacheKey: cacheKeyOf(call), parse } : { kind: 'pass' };
  }
  if (path === undefined) throw new Error('its path can be read in more than one way');
  const [, pool, action] = ROUTES.pool.exec(path) ?? [];
  if (pool !== undefined)
    return classifyPoolWrite(call, pool, action, session).then((intent) => intent ?? unknown(call, path));
  return classifyWrite(call, path) ?? unknown(call, path);
}

export function isRead({ method, headers }: Pick<Call, 'method' | 'headers'>): boolean {
  return READ_METHODS.has(method) && !METHOD_OVERRIDES.some((name) => name in headers);
}

function unknown(call: Call, path: string): Intent {
  const name = `${call.method} ${path}`;
  if ('target-count' in call.headers) throw notForPassthrough(name, 'carries a size');
  const texts = [fold(name), fold(JSON.stringify(bodyOf(call)))];
  const [, why] = NEVER_PASSED.find(([pattern]) => texts.some((text) => pattern.test(text))) ?? [];
  if (why) throw notForPassthrough(name, why);
  return { kind: 'unknown', name };
}

function cacheKeyOf({ origin, path, headers }: Call): string | undefined {
  if (headers['if-none-match'] || headers['if-match'] || headers['if-modified-since']) return undefined;
  return `${origin} ${path}\n${header(headers, 'authorization')}\n${header(headers, 'x-ms-authorization-auxiliary')}`;
}

function parserFor(path: string, target: string): ReadIntent['parse'] | undefined {
  if (ROUTES.sets.test(path)) return readSets;
  const [, set, child] = ROUTES.set.exec(path) ?? [];
  if (set !== undefined && child === undefined) return (reply) => readSet(reply, set);
  if (ROUTES.pools.test(path)) return (reply) => readPools(reply, path);
  if (ROUTES.pool.exec(path)?.[1] === path) return (reply) => readPool(reply, path);
  if (child !== 'virtualmachines' && !ROUTES.vms.test(path)) return undefined;

  const query = queryOf(target);
  const filtered = FLEXIBLE_FILTER.exec(query.get('$filter') ?? '')?.[1]?.toLowerCase() ?? '';
  // These leave out `provisioningState`, so a VM that is being deleted would look like any other.
  const stateless = query.has('$select') || query.has('statusonly');
  const group = stateless ? undefined : (set ?? (isSet(filtered) ? filtered : undefined));
  const whole = [...query.keys()].every((key) => WHOLE_LIST_KEYS.has(key) || (key === '$filter' && !set));
  return (reply) => readVms(reply, group, whole);
}

function classifyWrite(call: Call, path: string): Intent | undefined {
  const { method } = call;
  const [, set, action] = ROUTES.set.exec(path) ?? [];
  if (set !== undefined) return action === undefined ? writeToSet(call, set) : actOnSet(call, set, action);

  const [, owner, name = '', memberAction] = ROUTES.setVm.exec(path) ?? [];
  const [, standalone, vmAction = memberAction] = ROUTES.vm.exec(path) ?? [];
  const id = owner === undefined ? standalone : instanceIn(owner, name);
  if (id === undefined) return undefined;
  bodyWithin({}, call);
  if (method === 'DELETE' && vmAction === undefined)
    return { kind: 'delete', group: owner, ids: [id], lowers: 'per-instance' };
  if (method !== 'POST' || vmAction === undefined) return undefined;
  if (vmAction === 'start') return { kind: 'harmless' };
  return STOPS.has(vmAction) || vmAction === 'simulateeviction' ? { kind: 'pick', group: owner, ids: [id] } : undefined;
}

function writeToSet(call: Call, group: GroupId): Intent | undefined {
  if (call.method === 'DELETE') return { kind: 'set', group, size: 0 };
  if (call.method !== 'PUT' && call.method !== 'PATCH') return undefined;
  const capacity = field(bodyOf(call), 'sku', 'capacity');
  // Any other change, such as a new image, may replace every VM.
  if (capacity === undefined && call.method === 'PATCH') return undefined;
  const size = sizeOf(capacity, 'sku.capacity');
  bodyWithin(RESIZE, call);
  return { kind: 'set', group, size };
}

function actOnSet(call: Call, group: GroupId, action: string): Intent | undefined {
  if (call.method !== 'POST' || !(action === 'start' || action === 'delete' || STOPS.has(action))) return undefined;
  const names = namesOf(field(bodyWithin({ instanceids: true }, call), 'instanceIds'), 'instanceIds');
  if (action === 'start') return { kind: 'harmless' };
  if (names.length === 0) return { kind: 'set', group, size: 0 };
  const ids = names.map((name) => instanceIn(group, name));
  // A stopped VM loses its work but keeps its slot, so only a delete lowers the capacity.
  if (action !== 'delete') return { kind: 'pick', group, ids };
  return {
    kind: 'delete',
    group,
    ids,
    lowers: 'per-instance',
    rewrite: withFewerNames(call, 'instanceIds', names, ids),
  };
}
