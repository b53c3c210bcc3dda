/** What `check` says of the groups themselves: whether AWS may rebalance them, and whether they can be shielded. */
import type { AutoScalingGroup } from '@aws-sdk/client-auto-scaling';
import type { Check } from '../../engine/ports.ts';
import type { Reply } from '../../engine/provider.ts';
import { someOf } from '../../engine/words.ts';
import { causeOf } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import type { GroupId } from '../../control/facts.ts';
import type { Connection } from './connection.ts';
import { errorCodeOf } from './xml.ts';

/** One page. Further groups are not looked at. */
const GROUPS_CHECKED = 50;
/** Without traffic, these are taken for the autoscaler's groups. */
const DISCOVERED = [{ Name: 'tag-key', Values: ['k8s.io/cluster-autoscaler/enabled'] }];

/** `trial` asks to protect `NO_INSTANCE` in a group. It is undefined while the shield is not in use. */
export async function checkGroups(
  { sdk }: Connection,
  known: readonly GroupId[],
  trial: ((group: GroupId) => Promise<Reply>) | undefined,
): Promise<Check[]> {
  const which = known.length > 0 ? { AutoScalingGroupNames: known.slice(0, GROUPS_CHECKED) } : { Filters: DISCOVERED };
  const input = { ...which, IncludeInstances: false, MaxRecords: GROUPS_CHECKED };
  try {
    const reply = await sdk.describeAutoScalingGroups(input, { abortSignal: AbortSignal.timeout(LIMITS.lookupMs) });
    const groups = reply.AutoScalingGroups ?? [];
    return [...rebalanced(groups), ...(trial ? [await tryShield(groups[0]?.AutoScalingGroupName, trial)] : [])];
  } catch (error) {
    return trial ? [{ item: 'shield', result: 'warn', detail: `not tried: ${causeOf(error)}` }] : [];
  }
}

function rebalanced(groups: readonly AutoScalingGroup[]): Check[] {
  const names = groups
    .filter(({ AvailabilityZones = [] }) => AvailabilityZones.length > 1)
    .filter(
      ({ SuspendedProcesses = [] }) => !SuspendedProcesses.some(({ ProcessName }) => ProcessName === 'AZRebalance'),
    )
    .map(({ AutoScalingGroupName = '' }) => AutoScalingGroupName);
  const detail = `AZRebalance can end undrained nodes in a group that spans several zones: ${someOf(names)}`;
  const fix = 'Suspend the process AZRebalance there, or use one group for each zone.';
  return names.length > 0 ? [{ item: 'groups', result: 'warn', detail, fix }] : [];
}

async function tryShield(group: GroupId | undefined, trial: (group: GroupId) => Promise<Reply>): Promise<Check> {
  if (group === undefined) throw new Error('no group of the autoscaler is known yet');
  const reply = await trial(group);
  if (reply.status === 403) {
    const detail = 'the role lacks autoscaling:SetInstanceProtection, so the shield is off';
    return {
      item: 'shield',
      result: 'fail',
      detail,
      fix: "Allow autoscaling:SetInstanceProtection in the role's policy",
    };
  }
  const code = reply.status === 200 ? undefined : errorCodeOf(reply);
  if (reply.status !== 200 && code !== 'ValidationError') throw new Error(`AWS answered ${reply.status} ${code ?? ''}`);
  return { item: 'shield', result: 'ok', detail: `the role may protect the instances of ${causeOf(group)}` };
}
