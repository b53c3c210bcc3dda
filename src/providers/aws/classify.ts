/** What an Auto Scaling request means. */
import type { GroupId } from '../../control/facts.ts';
import type { Call, Intent } from '../../engine/provider.ts';
import { requireSize } from '../sizes.ts';
import type { Zones } from './instances.ts';
import { callerOf, type Params, paramsOf, sizeIn, withParams } from './query.ts';
import { readGroups } from './replies.ts';

/** What an update can change without replacing or removing an instance, given that its sizes are checked. */
const HARMLESS_UPDATES =
  /^(DesiredCapacity|MaxSize|MinSize|DefaultCooldown|DefaultInstanceWarmup|NewInstancesProtectedFromScaleIn|TerminationPolicies\.member\.\d+)$/;

export function classify(call: Call, zones: Zones): Intent {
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
      return { kind: 'set', group: groupOf(params), size: sizeOf(params, 'DesiredCapacity') };
    case 'UpdateAutoScalingGroup':
      return update(params) ?? { kind: 'unknown', name };
    case 'TerminateInstanceInAutoScalingGroup':
      return terminate(call, params);
    case 'DeleteAutoScalingGroup':
      expectOnly(params, /^ForceDelete$/);
      return { kind: 'set', group: groupOf(params), size: 0, deletesGroup: true };
    default:
      return name.startsWith('Describe') ? { kind: 'pass' } : { kind: 'unknown', name };
  }
}

/** An update that holds a size is never `unknown`, so that `passthrough` cannot carry a size past the check. */
function update(params: Params): Intent | undefined {
  if (![...params.keys()].some((key) => /^(DesiredCapacity|MaxSize)$/i.test(key))) {
    return strayIn(params, HARMLESS_UPDATES) === undefined ? { kind: 'harmless' } : undefined;
  }
  expectOnly(params, HARMLESS_UPDATES);
  const atMost = params.has('MaxSize') ? sizeOf(params, 'MaxSize') : Infinity;
  if (!params.has('DesiredCapacity')) return { kind: 'cap', group: groupOf(params), size: atMost };
  return { kind: 'set', group: groupOf(params), size: Math.min(sizeOf(params, 'DesiredCapacity'), atMost) };
}

function terminate(call: Call, params: Params): Intent {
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
  const rewrite = (): Call =>
    withParams(call, { ...Object.fromEntries(params), ShouldDecrementDesiredCapacity: 'false' });
  return { kind: 'delete', group, ids, lowers: decrement === 'true' ? 'per-name' : 'never', rewrite };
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
