import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { publicEndpoint } from '../../src/providers/aws/connection.ts';
import { awsError, awsResult } from '../../src/simulator/aws/auto-scaling.ts';
import { rig, signedHeaders } from '../../src/simulator/aws/index.ts';
import { type Answer, serveHttp } from '../../src/simulator/http.ts';
import { GROUP, scratch, startCloud, startGuard } from '../support/stage.ts';
import { adapterFor, awsStage, form, NAMED, post } from './support.ts';

const DESCRIBE = form('DescribeAutoScalingGroups');

afterEach(() => void vi.unstubAllEnvs());

/** Has the credential chain trade the static test keys for a role, at an STS on loopback. */
async function assumeRoleAt(answer: Answer) {
  const actions: string[] = [];
  const sts = await serveHttp(({ body }) => (actions.push(new URLSearchParams(body).get('Action')!), answer));
  onTestFinished(() => sts.close());
  const file = join(scratch(), 'config');
  writeFileSync(
    file,
    '[profile guard]\nrole_arn = arn:aws:iam::000000000000:role/guard\ncredential_source = Environment\n',
  );
  vi.stubEnv('AWS_CONFIG_FILE', file);
  vi.stubEnv('AWS_PROFILE', 'guard');
  vi.stubEnv('AWS_ENDPOINT_URL_STS', sts.url);
  return actions;
}

test("the body goes on as it came, under the guard's signature for the caller's region", async () => {
  const { url, received } = await awsStage();
  const body = form('SetDesiredCapacity', { DesiredCapacity: '091', ...NAMED }).replace('gpu', '%67pu');
  const headers = {
    ...signedHeaders('caller', 'eu-west-1'),
    'x-amz-security-token': 'theirs',
    'x-amz-target': 'other',
  };
  expect((await post(url, body, headers)).status).toBe(200);
  expect(received).toHaveLength(2);
  expect(received[1]!.body).toBe(body);
  expect(received[1]!.headers.authorization).toContain(
    'SignedHeaders=content-type;host;x-amz-content-sha256;x-amz-date,',
  );
  for (const asked of received) {
    expect(asked.headers.authorization).toMatch(/Credential=simulated\/\d{8}\/eu-west-1\/autoscaling\//);
    expect(JSON.stringify(asked.headers)).not.toMatch(/caller|theirs|x-amz-target/);
  }
});

test('the guard keeps to one region and one service', async () => {
  const { url, scaler, cloud } = await awsStage();
  const refused = async (headers: Record<string, string>) => (await post(url, DESCRIBE, headers)).text;
  const { authorization, ...unsigned } = signedHeaders();
  expect(await refused(unsigned)).toContain('no Signature Version 4 header');
  expect(await refused(signedHeaders('a', 'not.a.region'))).toContain('is not an AWS region');
  const ec2 = { ...unsigned, authorization: authorization!.replace('autoscaling', 'ec2') };
  expect(await refused(ec2)).toContain('other than autoscaling');
  expect(cloud.calls).toEqual([]);
  expect(await scaler.read(GROUP)).toBe(90);
  expect(await refused(signedHeaders('a', 'eu-west-1'))).toContain(
    'signed for eu-west-1, and this guard serves us-east-1',
  );
});

test.each([
  ['us-east-1', 'https://autoscaling.us-east-1.amazonaws.com/'],
  ['cn-north-1', 'https://autoscaling.cn-north-1.amazonaws.com.cn/'],
  ['us-gov-west-1', 'https://autoscaling.us-gov-west-1.amazonaws.com/'],
])('the name of the public endpoint in %s', (region, url) => {
  expect(publicEndpoint(region).href).toBe(url);
});

test('it starts only on loopback, and with an upstream that has no path', async () => {
  const { cloud } = await startCloud(rig);
  const start = (settings: object) => startGuard({ provider: 'aws', ...cloud.settings, ...settings });
  await expect(start({ listen: ':0' })).rejects.toThrow('--listen must be a loopback address');
  await expect(start({ upstream: `${cloud.url}/v1` })).rejects.toThrow('must have no path');
});

test("a role's credentials come from STS once, and its token reaches only the upstream", async () => {
  const { scaler, received, garble, call, logs } = await awsStage();
  const Credentials = {
    AccessKeyId: 'role',
    SecretAccessKey: 'secret',
    SessionToken: 'to/ken+',
    Expiration: '2099-01-01T00:00:00Z',
  };
  const actions = await assumeRoleAt(awsResult('AssumeRole', { Credentials }));
  await scaler.write(GROUP, 91, 90);
  expect(actions).toEqual(['AssumeRole']);
  expect(received.map(({ headers }) => headers['x-amz-security-token'])).toEqual(['to/ken+', 'to/ken+']);

  garble.DescribeAutoScalingGroups = (_, { headers }) =>
    awsError(403, 'SignatureDoesNotMatch', JSON.stringify(headers));
  const replies = [
    await call('DescribeAutoScalingGroups'),
    await call('SetDesiredCapacity', { ...NAMED, DesiredCapacity: 92 }),
  ];
  expect(replies.map(({ code }) => code)).toEqual(['SignatureDoesNotMatch', 'CapacityGuardUnverifiable']);
  expect(JSON.stringify([replies, logs])).not.toContain('to/ken+');
});

test('STS is reached without the upstream proxy only if NO_PROXY covers it', async () => {
  const proxy = await serveHttp(() => ({ status: 502 }));
  onTestFinished(() => proxy.close());
  const { scaler } = await awsStage({ upstreamProxy: proxy.url });
  const actions = await assumeRoleAt(awsError(403, 'AccessDenied', 'No.'));
  vi.stubEnv('NO_PROXY', 'other.test');
  await expect(scaler.read(GROUP)).rejects.toThrow('no AWS credentials');
  expect(actions).toEqual([]);
  vi.stubEnv('NO_PROXY', 'other.test,127.0.0.0/8');
  await expect(scaler.read(GROUP)).rejects.toThrow('AccessDenied');
  expect(actions).toEqual(['AssumeRole']);
});

test('when STS refuses the role, the caller is told and nothing is sent', async () => {
  const { scaler, cloud } = await awsStage();
  await assumeRoleAt(awsError(403, 'AccessDenied', 'No.'));
  await expect(scaler.read(GROUP)).rejects.toThrow('the guard has no AWS credentials: AWS answered 403 AccessDenied');
  await expect(scaler.write(GROUP, 91, 90)).rejects.toMatchObject({ kind: 'unverifiable' });
  expect(cloud.calls).toEqual([]);
});

describe('check', () => {
  async function check(url: string) {
    const checks = await adapterFor(url).check!({ groups: ['unknown'], send: undefined });
    return checks.map(({ item, result }) => `${item} ${result}`).join(', ');
  }

  test.each([
    [[], 'permissions ok'],
    [['DescribeAutoScalingInstances'], 'permissions warn'],
    [['DescribeAutoScalingGroups'], 'permissions fail'],
  ])('a role without %j', async (denied, permissions) => {
    const { cloud, writes } = await awsStage({}, {}, { denied });
    expect(await check(cloud.url)).toBe(`upstream ok, credentials ok, ${permissions}`);
    expect(writes()).toEqual([]);
  });

  test('a rejected key, a server that is not AWS, no role and no region', async () => {
    const { cloud, garble } = await awsStage();
    garble.DescribeAutoScalingGroups = () => awsError(403, 'InvalidClientTokenId', 'No.');
    expect(await check(cloud.url)).toBe('upstream ok, credentials fail');
    garble.DescribeAutoScalingGroups = () => '';
    expect(await check(cloud.url)).toBe('upstream fail');
    await assumeRoleAt(awsError(403, 'AccessDenied', 'No.'));
    expect(await check(cloud.url)).toBe('upstream warn, credentials fail');
    vi.stubEnv('AWS_REGION', '');
    vi.stubEnv('AWS_DEFAULT_REGION', '');
    expect(await check(cloud.url)).toBe('upstream warn, credentials warn');
  });
});
