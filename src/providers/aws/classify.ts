/** What an Auto Scaling request means. */
import type { GroupId } from '../../policy/model.ts';
import type { Call, Intent } from '../../engine/provider.ts';
import { answered } from '../adapter.ts';
import { requireSize } from '../sizes.ts';
import type { Zones } from './instances.ts';
import { callerOf, type Params, paramsOf, sizeIn } from './query.ts';
import { readGroups } from './replies.ts';

/** What an update can change without replacing or removing an instance, given that its sizes are checked. */
const HARMLESS_UPDATES =
  /^(DesiredCapacity|MaxSize|MinSize|DefaultCooldown|DefaultInstanceWarmup|NewInstancesProtectedFromScaleIn|TerminationPolicies\.member\.\d+)$/;

export interface Lookups {
  readonly zones: Zones;
  /** How many of a group's instances exist without holding a slot: on standby, retained or in its warm pool. */
  parked(group: GroupId): Promise<number>;
}

export async function classify(call: Call, { zones, parked }: Lookups): Promise<Intent> {
  const params = paramsOf(call);
  const name = params.get('Action') ?? '';
  switch (name) {
    case 'DescribeAutoScalingGroups': {
      const listed = params.get('IncludeInstances')?.toLowerCase() !== 'false';
      const cacheKey = `${callerOf(call).accessKeyId} ${call.path}\n${call.body.toString('latin1')}`;
      return { kind: 'read', cacheKey, parse: (reply) => readGroups(reply, listed, zones) };
    }
    case 'SetDesiredCapacity':
      expectOnly(params, /^(DesiredCapacity|HonorCooldown)$/);
      return { kind: 'resize', group: groupOf(params), size: { to: sizeOf(params, 'DesiredCapacity') } };
    case 'UpdateAutoScalingGroup':
      return update(params) ?? { kind: 'unknown', name };
    case 'TerminateInstanceInAutoScalingGroup':
      return terminate(params);
    case 'DeleteAutoScalingGroup': {
      expectOnly(params, /^ForceDelete$/);
      const group = groupOf(params);
      // No floor counts these instances, yet they would go with the group.
      const count = await answered(parked(group));
      if (count > 0) throw new Error(`deleting ${group} would also end ${count} standby, retained or warm instances`);
      return { kind: 'resize', group, size: { to: 0 } };
    }
    default:
      return name.startsWith('Describe') ? { kind: 'pass' } : { kind: 'unknown', name };
  }
}

/** An update that holds a size is never `unknown`, so that `passthrough` cannot carry a size past the check. */
function update(params: Params): Intent | undefined {
  if (![...params.keys()].some((key) => /^(DesiredCapacity|MaxSize)$/i.test(key))) {
    return strayIn(params, HARMLESS_UPDATES) === undefined ? { kind: 'mutate' } : undefined;
  }
  expectOnly(params, HARMLESS_UPDATES);
  const atMost = params.has('MaxSize') ? sizeOf(params, 'MaxSize') : Infinity;
  const size = params.has('DesiredCapacity') ? { to: Math.min(sizeOf(params, 'DesiredCapacity'), atMost) } : { atMost };
  return { kind: 'resize', group: groupOf(params), size };
}

function terminate(params: Params): Intent {
  expectOnly(params, /^(InstanceId|InstanceIds\.member\.\d+|ShouldDecrementDesiredCapacity)$/);
  const ids = [...params].filter(([key]) => key.startsWith('InstanceId')).map(([, id]) => id);
  if (ids.length === 0 || !ids.every((id) => /^i-[\da-z]{1,32}$/.test(id))) {
    throw new Error('InstanceId is missing or is not an instance id');
  }
  const decrement = params.get('ShouldDecrementDesiredCapacity')?.toLowerCase();
  if (decrement !== 'true' && decrement !== 'false') {
    throw new Error('ShouldDecrementDesiredCapacity is neither true nor false');
  }
  const group = params.has('AutoScalingGroupName') ? groupOf(params) : undefined;
  return { kind: 'delete', group, ids, shrinks: decrement === 'true' };
}

function strayIn(params: Params, known: RegExp): string | undefined {
  return [...params.keys()].find((key) => !known.test(key) && !/^(Action|Version|AutoScalingGroupName)$/.test(key));
}

function expectOnly(params: Params, known: RegExp): void {
  const stray = strayIn(params, known);
  if (stray !== undefined) throw new Error(`it cannot tell what ${stray} does to the instances in this call`);
}

function groupOf(params: Params): GroupId {
  const name = params.get('AutoScalingGroupName') ?? '';
  if (!/^\P{Cc}{1,255}$/u.test(name)) throw new Error('AutoScalingGroupName is missing or is not a name');
  return name;
}

function sizeOf(params: Params, key: string): number {
  return requireSize(key, params.get(key), sizeIn(params.get(key)));
}
