/** A simulated AWS Auto Scaling, and a client that calls it as cluster-autoscaler does. */
import { randomBytes } from 'node:crypto';
import { Buckets, type Rate } from '../buckets.ts';
import type { Fleet } from '../fleet.ts';
import { type Answer, type Asked, serveHttp } from '../http.ts';
import { Rejected, type Rig, type Scaler, type SimulatedCloud } from '../rig.ts';
import { AutoScalingApi, awsError, paramsIn } from './auto-scaling.ts';
import { type AwsOptions, instanceId, REGION } from './models.ts';

export { type AwsOptions, instanceId, providerId, REGION } from './models.ts';

/** AWS does not publish the size of its bucket, so this one is a guess. */
export const AWS_QUOTA: Rate = { size: 100, perSecond: 20 };

/** Stands between a request and the cloud, to watch or to garble. `truth` carries the request out. */
export type Intercept = (asked: Asked, truth: () => Answer) => Answer | Promise<Answer>;

const KINDS: Record<string, Rejected['kind']> = {
  '400 CapacityGuardRefused': 'refused',
  '503 CapacityGuardUnverifiable': 'unverifiable',
};

/** Keeps a guard's credential chain from finding the real credentials of whoever runs the demo. */
const ENV = {
  AWS_ACCESS_KEY_ID: 'simulated',
  AWS_SECRET_ACCESS_KEY: 'simulated',
  AWS_SESSION_TOKEN: '',
  AWS_PROFILE: '',
  AWS_REGION: REGION,
  AWS_EC2_METADATA_DISABLED: 'true',
};

export function awsRig(options: AwsOptions = {}, intercept: Intercept = (_, truth) => truth()): Rig {
  return {
    describes: 'a simulated AWS Auto Scaling group',
    start: (fleet) => start(fleet, options, intercept),
    scaler,
  };
}

export const rig: Rig = awsRig();

/** The cloud's answer to each request, within the quota if there is one. */
export function awsAnswers(fleet: Fleet, options: AwsOptions): (asked: Asked) => Answer {
  const api = new AutoScalingApi(fleet, options);
  const buckets = new Buckets(fleet.now);
  return (asked) =>
    options.quota && buckets.take([['account', options.quota]]) > 0
      ? { ...awsError(400, 'Throttling', 'Rate exceeded'), throttled: true }
      : api.answer(asked);
}

async function start(fleet: Fleet, options: AwsOptions, intercept: Intercept): Promise<SimulatedCloud> {
  const answer = awsAnswers(fleet, options);
  const actionOf = (asked: Asked): string => paramsIn(asked).get('Action') ?? '';
  return { ...(await serveHttp((asked) => intercept(asked, () => answer(asked)), actionOf)), env: ENV };
}

/** In the form of a signed call's, with a new signature each time. */
export function signedHeaders(accessKeyId: string = 'autoscaler', region: string = REGION): Record<string, string> {
  const scope = `${accessKeyId}/20260101/${region}/autoscaling/aws4_request`;
  return {
    authorization: `AWS4-HMAC-SHA256 Credential=${scope}, SignedHeaders=host, Signature=${randomBytes(32).toString('hex')}`,
    'content-type': 'application/x-www-form-urlencoded; charset=utf-8',
  };
}

function first(name: string, xml: string): string {
  return new RegExp(`<${name}>([^<]*)`).exec(xml)?.[1] ?? '';
}

function scaler(url: string, accessKeyId?: string): Scaler {
  const ask = async (Action: string, params: Record<string, string>): Promise<string> => {
    const body = new URLSearchParams({ Action, ...params, Version: '2011-01-01' }).toString();
    const response = await fetch(url, { method: 'POST', headers: signedHeaders(accessKeyId), body });
    const xml = await response.text();
    if (response.ok) return xml;
    throw new Rejected(KINDS[`${response.status} ${first('Code', xml)}`] ?? 'error', first('Message', xml));
  };
  return {
    async read(group: string): Promise<number> {
      const xml = await ask('DescribeAutoScalingGroups', {
        'AutoScalingGroupNames.member.1': group,
        MaxRecords: '100',
      });
      return Number(first('DesiredCapacity', xml));
    },
    async write(group: string, target: number): Promise<void> {
      const params = { AutoScalingGroupName: group, DesiredCapacity: String(target), HonorCooldown: 'false' };
      await ask('SetDesiredCapacity', params);
    },
    async remove(_: string, ids: readonly number[]): Promise<void> {
      for (const id of ids) {
        const params = { InstanceId: instanceId(id), ShouldDecrementDesiredCapacity: 'true' };
        await ask('TerminateInstanceInAutoScalingGroup', params);
      }
    },
    async destroy(group: string): Promise<void> {
      await ask('DeleteAutoScalingGroup', { AutoScalingGroupName: group, ForceDelete: 'true' });
    },
  };
}
