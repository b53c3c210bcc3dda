/** AWS quotes the names of alarms, policies and scheduled actions in a cause, and they must not sway it. */
import { expect, test } from 'vitest';
import { endsIn } from '../../src/providers/aws/causes.ts';
import { Zones } from '../../src/providers/aws/instances.ts';
import { describedIn } from '../../src/providers/aws/replies.ts';

const AT = 'At 2026-01-01T00:00:00Z';
const LOWERS = 'changing the desired capacity from 90 to 10';
const TAKEN = `${AT} an instance was taken out of service in response to`;
const SCALE_IN = `${TAKEN} a difference between desired and actual capacity, shrinking the capacity from 90 to 10.`;
const alarm = (name: string, policy = 'down') =>
  `${AT} a monitor alarm ${name} in state ALARM triggered policy ${policy}`;

test.for([
  [`${alarm('api-health-check-idle')} ${LOWERS}.  ${SCALE_IN}`, 'outside-resize'],
  [`${alarm('idle', 'after an instance refresh')} ${LOWERS}.  ${SCALE_IN}`, 'outside-resize'],
  [`${alarm('Spot Instance interruption rate')} ${LOWERS}.  ${SCALE_IN}`, 'outside-resize'],
  [`${AT} a user request executed policy health-check ${LOWERS}.  ${SCALE_IN}`, 'outside-resize'],
  [
    `${AT} a scheduled action update of AutoScalingGroup constraints to min: 0, max: 90, desired: 10 ${LOWERS}.  ${AT} the scheduled action health-check executed. Setting desired capacity from 90 to 10.  ${SCALE_IN}`,
    'outside-resize',
  ],
  [`${TAKEN} an EC2 health check indicating it has been terminated or stopped.`, 'replaced'],
  [`${TAKEN} an instance refresh.`, 'replaced'],
  [`${TAKEN} an EC2 Spot Instance interruption notice.`, 'evicted'],
] as const)('%s', ([Cause, cause]) => {
  const activity: any = { Description: 'Terminating EC2 instance: i-0a', Cause, StatusCode: 'Successful' };
  expect(endsIn([activity]).get('i-0a')?.cause).toBe(cause);
});

test.for([
  ['<Status>Delete in progress</Status>', true],
  ['<WarmPoolConfiguration><Status>PendingDelete</Status></WarmPoolConfiguration>', undefined],
] as const)('a group with %s is being deleted: %s', ([status, beingDeleted]) => {
  const group = `<AutoScalingGroupName>g</AutoScalingGroupName><DesiredCapacity>0</DesiredCapacity><Instances/>${status}`;
  const result = `<DescribeAutoScalingGroupsResult><AutoScalingGroups><member>${group}</member></AutoScalingGroups></DescribeAutoScalingGroupsResult>`;
  const body = Buffer.from(`<DescribeAutoScalingGroupsResponse>${result}</DescribeAutoScalingGroupsResponse>`);
  expect(describedIn(body, new Zones()).groups).toMatchObject([{ census: { beingDeleted } }]);
});
