/** The guard's own way to AWS: its credentials, and the endpoint that it picks. */
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectProvider } from '../../src/cli/providers.ts';
import { loadSettings } from '../../src/cli/settings.ts';
import { awsError } from '../../src/simulator/aws/auto-scaling.ts';
import { signedHeaders } from '../../src/simulator/aws/index.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { form } from '../aws/support.ts';
import { GROUP } from '../support/stage.ts';
import { addOne, outcomeOf, scene, tally } from './support.ts';

afterEach(() => void vi.unstubAllEnvs());

describe.for([400, 403])('when AWS answers ExpiredToken with a %i', (status) => {
  async function expired(source: 'renewed' | 'stale') {
    const staged = await scene('AWS');
    await staged.scaler.read(GROUP);
    if (source === 'renewed') vi.stubEnv('AWS_ACCESS_KEY_ID', 'renewed');
    staged.front.hook = ({ headers }, truth) =>
      headers.authorization?.includes('Credential=renewed/')
        ? truth()
        : awsError(status, 'ExpiredToken', 'The security token included in the request is expired');
    return staged;
  }

  test('to a census, fresh credentials are fetched and the scale-up passes', async () => {
    const { scaler, pool } = await expired('renewed');
    const outcome = await outcomeOf(scaler.write(GROUP, 91, 90));
    expect({ outcome, ...tally(pool) }).toEqual({ outcome: 'passes', running: 91, lost: 0 });
  });

  test("to the autoscaler's read, its next one passes", async () => {
    const { scaler } = await expired('renewed');
    expect(await scaler.read(GROUP).catch(() => scaler.read(GROUP))).toBe(90);
  });

  test('to the fresh credentials too, the write stays unverified after a few calls', async () => {
    const { scaler, pool, front } = await expired('stale');
    const before = front.received.length;
    expect([await outcomeOf(scaler.write(GROUP, 1, 90)), pool.lost]).toEqual(['unverifiable', 0]);
    expect(front.received.length - before).toBeLessThanOrEqual(10);
  });
});

describe('the endpoint', () => {
  const [FIPS, DUAL] = ['AWS_USE_FIPS_ENDPOINT', 'AWS_USE_DUALSTACK_ENDPOINT'];

  test.for([
    [{}, 'autoscaling.us-east-1.amazonaws.com'],
    [{ [FIPS]: 'false', [DUAL]: 'false' }, 'autoscaling.us-east-1.amazonaws.com'],
    [{ [FIPS]: 'true' }, 'autoscaling-fips.us-east-1.amazonaws.com'],
    [{ [DUAL]: 'true' }, 'autoscaling.us-east-1.api.aws'],
    [{ [FIPS]: 'true', [DUAL]: 'true' }, 'autoscaling-fips.us-east-1.api.aws'],
  ] as [Record<string, string>, string][])('with %j is %s', async ([env, host]) => {
    for (const name of [FIPS, DUAL]) vi.stubEnv(name, env[name]);
    const adapter = await connectProvider(loadSettings({ provider: 'aws' }, env), createLog('silent'));
    onTestFinished(() => adapter.provider.close());
    // Telling what a call means fixes the region, and sends nothing.
    const body = Buffer.from(form('DescribeAutoScalingGroups'));
    const call = { method: 'POST', path: '/', headers: signedHeaders(), body, origin: '', gone: () => false };
    await adapter.provider.classify(call);
    expect(adapter.upstream?.origin).toBe(`https://${host}`);
  });

  test('is the one that --upstream names, whatever those say', async () => {
    for (const name of [FIPS, DUAL]) vi.stubEnv(name, 'true');
    const { scaler, pool } = await scene('AWS');
    await addOne(scaler);
    expect(tally(pool)).toEqual({ running: 91, lost: 0 });
  });
});
