/** Tries the guard's credentials and read permissions. Auto Scaling has no dry run, so writes go untried. */
import { causeOf } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import type { Check } from '../../engine/ports.ts';
import { Throttled } from '../../engine/provider.ts';
import { OPTIONAL_READS } from './cloud.ts';
import { AwsError, type Connection, CredentialsError } from './connection.ts';

const ONE = { MaxRecords: 1 };
const FIX_ROLE = "Give the guard's container the autoscaler's role, through IRSA or Pod Identity";

export function notTried(why: string): Check[] {
  const fix = "Set AWS_REGION in the guard's container";
  return (['upstream', 'credentials'] as const).map((item) => ({
    item,
    result: 'warn',
    detail: `not tried: ${why}`,
    fix,
  }));
}

export async function checkAccess({ sdk, region, upstream }: Connection): Promise<Check[]> {
  const options = { abortSignal: AbortSignal.timeout(LIMITS.lookupMs) };
  const reached: Check = { item: 'upstream', result: 'ok', detail: `${upstream.url.origin} answers` };
  const signed: Check = { item: 'credentials', result: 'ok', detail: `AWS accepts the guard's signature in ${region}` };
  try {
    const { AutoScalingGroups } = await sdk.describeAutoScalingGroups(ONE, options);
    if (!AutoScalingGroups) throw new Error('the reply holds no list of groups');
  } catch (error) {
    const detail = causeOf(error);
    const rejected: Check = { item: 'credentials', result: 'fail', detail, fix: FIX_ROLE };
    if (error instanceof CredentialsError) {
      return [{ item: 'upstream', result: 'warn', detail: 'not tried without credentials' }, rejected];
    }
    if (error instanceof AwsError && error.denied) {
      return [reached, signed, lacks('DescribeAutoScalingGroups', 'fail', 'no write can be checked')];
    }
    if (error instanceof AwsError && error.status === 403) return [reached, rejected];
    if (error instanceof Throttled) return [{ item: 'upstream', result: 'warn', detail }];
    return [{ item: 'upstream', result: 'fail', detail, fix: 'Check --upstream, --upstream-proxy and the region' }];
  }
  const optional = await Promise.all([
    tryRead('DescribeAutoScalingInstances', sdk.describeAutoScalingInstances(ONE, options)),
    tryRead('DescribeScalingActivities', sdk.describeScalingActivities(ONE, options)),
  ]);
  const problems = optional.flat();
  const detail = 'the role may read groups, instances and activities';
  return [
    reached,
    signed,
    ...(problems.length > 0 ? problems : [{ item: 'permissions', result: 'ok', detail } as const]),
  ];
}

async function tryRead(action: keyof typeof OPTIONAL_READS, call: Promise<unknown>): Promise<Check[]> {
  try {
    await call;
    return [];
  } catch (error) {
    if (error instanceof AwsError && error.denied) return [lacks(action, 'warn', OPTIONAL_READS[action])];
    return [{ item: 'permissions', result: 'warn', detail: `${action} could not be tried: ${causeOf(error)}` }];
  }
}

function lacks(action: string, result: Check['result'], effect: string): Check {
  const detail = `the role lacks autoscaling:${action}, so ${effect}`;
  return { item: 'permissions', result, detail, fix: `Allow autoscaling:${action} in the role's policy` };
}
