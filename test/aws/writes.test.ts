import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { paramsOf } from '../../src/providers/aws/query.ts';
import { instanceId, signedHeaders } from '../../src/simulator/aws/index.ts';
import { GROUP } from '../support/stage.ts';
import { awsStage, form, NAMED, post } from './support.ts';

const TERMINATE = 'TerminateInstanceInAutoScalingGroup';

describe('size writes', () => {
  test.each([
    ['UpdateAutoScalingGroup', { MaxSize: 10 }, 80],
    ['UpdateAutoScalingGroup', { DesiredCapacity: 10 }, 80],
    ['UpdateAutoScalingGroup', { DesiredCapacity: 89, MinSize: 0, MaxSize: 500 }, 1],
    ['DeleteAutoScalingGroup', { ForceDelete: true }, 90],
  ])('%s with %j is refused, and without the guard loses %i', async (action, params, lost) => {
    const { call, callDirect, pool } = await awsStage();
    const refusal = await call(action, { ...NAMED, ...params });
    expect(refusal).toMatchObject({ status: 400, code: 'CapacityGuardRefused' });
    expect(refusal.text).toContain(`so ${lost} would be deleted`);
    expect(pool.running()).toHaveLength(90);
    await callDirect(action, { ...NAMED, ...params });
    expect(pool.lost).toBe(lost);
  });

  test('a MaxSize that the group fits under passes, and is not taken for a target', async () => {
    const { call, scaler, pool } = await awsStage();
    for (const MaxSize of [90, 500]) {
      expect((await call('UpdateAutoScalingGroup', { ...NAMED, MaxSize })).status).toBe(200);
      expect(await scaler.read(GROUP)).toBe(90);
    }
    expect((await call('UpdateAutoScalingGroup', { ...NAMED, MinSize: 92 })).status).toBe(200);
    expect([pool.running().length, pool.lost]).toEqual([92, 0]);
  });

  test('a desired capacity does not excuse a lower MaxSize beside it', async () => {
    const { call, writes } = await awsStage();
    const reply = await call('UpdateAutoScalingGroup', { ...NAMED, DesiredCapacity: 90, MaxSize: 10 });
    expect([reply.code, writes()]).toEqual(['CapacityGuardRefused', []]);
  });

  test.each([
    ['standby instances', (body: string) => body.replaceAll('InService', 'Standby'), 2],
    ['a warm pool', (body: string) => body.replace('<Tags>', '<WarmPoolSize>2</WarmPoolSize><Tags>'), 0],
  ])('a group at 0 with %s may not be deleted', async (_, rewrite, instances) => {
    const { scaler, garble, pool, writes } = await awsStage({}, { instances });
    pool.lies.reading = 0;
    garble.DescribeAutoScalingGroups = rewrite;
    await expect(scaler.destroy!(GROUP)).rejects.toThrow('would also end standby, retained or warm instances');
    expect(writes()).toEqual([]);
  });

  test('deleting a group is unverifiable while the group cannot be looked up', async () => {
    const { scaler, pool, writes, metric } = await awsStage({}, { instances: 0 });
    pool.lies.throttled = true;
    await expect(scaler.destroy!(GROUP)).rejects.toMatchObject({ kind: 'unverifiable' });
    expect([writes(), await metric(`writes_total{group="${GROUP}",outcome="unverifiable"}`)]).toEqual([[], 1]);
  });

  test('a name with markup and letters beyond ASCII stays text', async () => {
    const { fleet, scaler, call } = await awsStage();
    const name = 'a <b> & ü+😀';
    const pool = fleet.add(name, 5);
    pool.lies.reading = 0;
    expect(await scaler.read(name)).toBe(5);
    const { text } = await call('SetDesiredCapacity', { AutoScalingGroupName: name, DesiredCapacity: 1 });
    expect(text).toContain('set a &#60;b&#62; &#38; ü+😀 to 1');
    await scaler.write(name, 6, 5);
    expect(pool.running()).toHaveLength(6);
  });
});

describe('named deletes', () => {
  test('a repeated one counts once', async () => {
    const { scaler, pool } = await awsStage({}, { delays: { delete: 60_000 } });
    await scaler.remove(GROUP, [5, 5, 5]);
    await expect(scaler.write(GROUP, 88, 89)).rejects.toMatchObject({ kind: 'refused' });
    pool.lies = { reading: 0, listed: 0 };
    expect(await scaler.read(GROUP)).toBe(89);
    expect([pool.running().length, pool.lost]).toEqual([89, 0]);
  });

  test('one without a decrement leaves the target', async () => {
    const { scaler, call, pool } = await awsStage();
    await scaler.read(GROUP);
    const reply = await call(TERMINATE, { InstanceId: instanceId(5), ShouldDecrementDesiredCapacity: false });
    expect(reply.text).toContain(`Terminating EC2 instance: ${instanceId(5)}`);
    pool.lies.reading = 0;
    expect(await scaler.read(GROUP)).toBe(90);
    await expect(scaler.write(GROUP, 89, 90)).rejects.toMatchObject({ kind: 'refused' });
  });

  test('a batch counts each of its instances', async () => {
    const { scaler, call, guard } = await awsStage();
    await scaler.read(GROUP);
    const ids = { 'InstanceIds.member.1': instanceId(1), 'InstanceIds.member.2': instanceId(2) };
    await call(TERMINATE, { ...NAMED, ...ids, ShouldDecrementDesiredCapacity: true });
    expect(guard.find(GROUP)).toMatchObject({ trusted: 88, instances: 88 });
  });

  test('one passes while reads are throttled, and AWS answers for an unknown id', async () => {
    const { scaler, call, pool } = await awsStage();
    pool.lies.throttled = true;
    await scaler.remove(GROUP, [5]);
    expect(pool.running()).toHaveLength(89);
    const unknown = await call(TERMINATE, { InstanceId: 'i-fff', ShouldDecrementDesiredCapacity: true });
    expect(unknown.code).toBe('ValidationError');
  });

  test('a blank 200 confirms none', async () => {
    const { scaler, garble, guard } = await awsStage();
    await scaler.read(GROUP);
    garble[TERMINATE] = () => '';
    await scaler.remove(GROUP, [5]);
    expect(guard.find(GROUP)).toMatchObject({ trusted: 90, pendingDeletes: [instanceId(5)] });
  });
});

describe('calls that the guard does not check', () => {
  const POLICY = { ...NAMED, PolicyName: 'down' };
  const TEMPLATE = { ...NAMED, 'LaunchTemplate.Version': 2 };

  test('only a Describe passes', async () => {
    const { call, writes } = await awsStage();
    expect((await call('ExecutePolicy', POLICY)).code).toBe('CapacityGuardRefused');
    expect((await call('UpdateAutoScalingGroup', TEMPLATE)).code).toBe('CapacityGuardRefused');
    expect((await call('DescribeScalingActivities', NAMED)).status).toBe(200);
    expect(writes()).toEqual([]);
  });

  test('passthrough lets them by, but never with a size', async () => {
    const { call, writes } = await awsStage({ passthrough: 'Execute*,UpdateAutoScalingGroup' });
    await call('ExecutePolicy', POLICY);
    await call('UpdateAutoScalingGroup', TEMPLATE);
    for (const size of [{ MaxSize: 1 }, { maxsize: 1 }, { DesiredCapacity: 90 }]) {
      expect((await call('UpdateAutoScalingGroup', { ...TEMPLATE, ...size })).code).toBe('CapacityGuardRefused');
    }
    expect(writes()).toEqual(['ExecutePolicy', 'UpdateAutoScalingGroup']);
  });
});

describe('requests with no certain meaning', () => {
  const SET = form('SetDesiredCapacity', NAMED);
  const GROW = `${SET}&DesiredCapacity=91`;

  test('each is refused with its cause, and none reaches the cloud', async () => {
    const { url, cloud } = await awsStage();
    const cases: [body: string, cause: string, path?: string, headers?: Record<string, string>][] = [
      [SET, 'DesiredCapacity is missing'],
      ...['', '-1', '1.5', '1e2', '0x5b', '+91', 'abc', '2147483648'].map((size): [string, string] => [
        `${SET}&DesiredCapacity=${size}`,
        'not a whole number',
      ]),
      [`${GROW}&DesiredCapacity=1`, 'DesiredCapacity is given more than once'],
      [`${GROW}&desiredcapacity=1`, 'given more than once'],
      [`${GROW}&Action=DescribeTags`, 'Action is given more than once'],
      [`${GROW}&Desired%43apacity=1`, 'more than one way'],
      [`${GROW}&HonorCooldown=false;DesiredCapacity=1`, 'more than one way'],
      [`${form('DescribeTags')}&Operation=SetDesiredCapacity`, 'more than one way'],
      [`${GROW}&HonorCooldown=%ff`, 'not valid percent-encoded'],
      [`${GROW}&Force=true`, 'cannot tell what Force does'],
      [GROW.replace(GROUP, ''), 'AutoScalingGroupName is missing'],
      [GROW.replace('2011', '2009'), 'Version'],
      ['', 'names no Action'],
      [form(TERMINATE, { InstanceId: '*', ShouldDecrementDesiredCapacity: true }), 'not an instance id'],
      [form(TERMINATE, { InstanceId: 'i-1' }), 'neither true nor false'],
      [GROW, 'not both', '/?DesiredCapacity=1'],
      [GROW, 'GET or POST of /', '/other'],
      [GROW, 'plain UTF-8 form', '/', { 'content-type': 'application/json' }],
      [GROW, 'plain UTF-8 form', '/', { 'content-encoding': 'gzip' }],
    ];
    for (const [body, cause, path = '/', headers] of cases) {
      const reply = await post(url + path, body, { ...signedHeaders(), ...headers });
      expect(reply, body).toMatchObject({ code: 'CapacityGuardRefused', text: expect.stringContaining(cause) });
    }
    expect(cloud.calls).toEqual([]);
  });

  test('parameters in the URL are checked too', async () => {
    const { url, pool } = await awsStage();
    const get = (size: number) => fetch(`${url}/?${SET}&DesiredCapacity=${size}`, { headers: signedHeaders() });
    expect([(await get(1)).status, (await get(91)).status]).toEqual([400, 200]);
    expect([pool.running().length, pool.lost]).toEqual([91, 0]);
  });

  test('observe mode forwards them as they came', async () => {
    const { url, received } = await awsStage({ mode: 'observe' });
    await post(url, `${GROW}&DesiredCapacity=91`);
    expect(received.map(({ body }) => body)).toEqual([`${GROW}&DesiredCapacity=91`]);
  });

  test('whatever is accepted reads the same to another form parser', () => {
    const piece = fc.constantFrom(...'&&==+;#a. é'.split(''), '&A=', '&a=', '&B=', '%', '%26', '%C3%A9', '%ff');
    let accepted = 0;
    const property = fc.property(fc.array(piece, { maxLength: 6 }), (pieces) => {
      const body = `${GROW}&X=${pieces.join('')}`;
      const call = { method: 'POST', path: '/', headers: signedHeaders(), body: Buffer.from(body) };
      let params;
      try {
        params = paramsOf({ ...call, origin: '', gone: () => false });
      } catch {
        return;
      }
      accepted += 1;
      expect([...params]).toEqual([...new URLSearchParams(body)]);
    });
    fc.assert(property, { seed: 3, numRuns: 2000 });
    expect(accepted).toBeGreaterThan(200);
  });
});
