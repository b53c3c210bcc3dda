/** A refused scale-up costs its group five minutes, so the guard repeats its own reads. It never repeats a write. */
import { describe, expect, test } from 'vitest';
import { awsError } from '../../src/simulator/aws/auto-scaling.ts';
import { armError } from '../../src/simulator/azure/arm.ts';
import { type Answer, json } from '../../src/simulator/http.ts';
import { status } from '../grpc/peers.ts';
import { GROUP } from '../support/stage.ts';
import { grpcScene, OK, REFUSED, UNVERIFIABLE } from './grpc.ts';
import { isRead, outcomeOf, scene, tally } from './support.ts';

const IN_A_SECOND = { 'retry-after': '1' };
const kubeError = (code: number, reason: string, headers = {}) =>
  json(code, { kind: 'Status', status: 'Failure', reason, message: reason, code }, headers);

const FAULTS = {
  AWS: {
    failure: awsError(500, 'InternalFailure', 'Try later.'),
    throttling: awsError(400, 'Throttling', 'Rate exceeded'),
    denial: awsError(403, 'AccessDenied', 'The role may not.'),
  },
  'Azure Uniform': {
    failure: armError(500, 'InternalServerError', 'Try later.'),
    throttling: armError(429, 'OperationNotAllowed', 'Too many requests.', IN_A_SECOND),
    denial: armError(403, 'AuthorizationFailed', 'The client may not.'),
  },
  'Cluster API': {
    failure: kubeError(500, 'InternalError'),
    throttling: kubeError(429, 'TooManyRequests', IN_A_SECOND),
    denial: kubeError(403, 'Forbidden'),
  },
};

describe.for(['AWS', 'Azure Uniform', 'Cluster API'] as const)('on %s', (name) => {
  const faults = FAULTS[name];

  /** A write whose first `times` reads, or whose own sending, meet a fault. */
  async function writing(target: number, fault: Answer, { times = 1, on = 'reads' } = {}) {
    const { scaler, pool, front } = await scene(name);
    await scaler.read(GROUP);
    let met = 0;
    front.hook = (asked, truth) => (isRead(asked) === (on === 'reads') && met < times ? (met++, fault) : truth());
    const outcome = await outcomeOf(scaler.write(GROUP, target, 90)).catch(() => 'fails');
    return { outcome, met, ...tally(pool) };
  }

  test.for(['failure', 'throttling'] as const)('a scale-up passes after one %s of its census', async (fault) => {
    expect(await writing(91, faults[fault])).toEqual({ outcome: 'passes', met: 1, running: 91, lost: 0 });
  });

  test('the repeated census still refuses a low write', async () => {
    expect(await writing(1, faults.failure)).toEqual({ outcome: 'refused', met: 1, running: 90, lost: 0 });
  });

  test('a census that keeps failing is given up', async () => {
    const { met, ...result } = await writing(1, faults.failure, { times: Infinity });
    expect(result).toEqual({ outcome: 'unverifiable', running: 90, lost: 0 });
    expect(met).toBeLessThanOrEqual(10);
  });

  test('a census that is denied is not repeated', async () => {
    expect(await writing(91, faults.denial, { times: Infinity })).toMatchObject({ outcome: 'unverifiable', met: 1 });
  });

  test.for(['failure', 'throttling'] as const)('a write that meets a %s is sent once', async (fault) => {
    expect(await writing(91, faults[fault], { on: 'writes' })).toMatchObject({ outcome: 'fails', running: 90 });
  });
});

test('on Azure, a scale-up passes after a failure on the second page of its census', async () => {
  const { scaler, pool, front } = await scene('Azure Uniform');
  await scaler.read(GROUP);
  const left = [FAULTS['Azure Uniform'].failure];
  front.hook = ({ url }, truth) => (url.searchParams.has('$skiptoken') && left.pop()) || truth();
  const outcome = await outcomeOf(scaler.write(GROUP, 91, 90));
  expect({ outcome, left, ...tally(pool) }).toEqual({ outcome: 'passes', left: [], running: 91, lost: 0 });
});

describe('on gRPC', () => {
  const CODES = { UNKNOWN: 2, RESOURCE_EXHAUSTED: 8, UNAVAILABLE: 14 };

  async function failing(method: string, code: number, times = 1) {
    const staged = await grpcScene();
    await staged.read();
    const honest = staged.handlers[method]!;
    staged.handlers[method] = (...asked) => (times-- > 0 ? status(code, 'try later') : honest(...asked));
    return staged;
  }

  test.for([
    ['NodeGroupNodes', 'UNAVAILABLE'],
    ['NodeGroupNodes', 'RESOURCE_EXHAUSTED'],
    ['NodeGroupTargetSize', 'UNKNOWN'],
  ] as const)('a scale-up passes after %s fails once with %s', async ([method, fault]) => {
    const { resize, pool } = await failing(method, CODES[fault]);
    expect({ code: (await resize(1)).code, ...tally(pool) }).toEqual({ code: OK, running: 91, lost: 0 });
  });

  test('the repeated census still refuses an increase from a wrong size', async () => {
    const { resize, pool } = await failing('NodeGroupNodes', CODES.UNAVAILABLE);
    pool.lies.reading = 0;
    expect({ code: (await resize(1)).code, ...tally(pool) }).toEqual({ code: REFUSED, running: 90, lost: 0 });
  });

  test("a census that keeps failing is given up in time for the guard's own answer", async () => {
    const { resize, count } = await failing('NodeGroupNodes', CODES.UNAVAILABLE, Infinity);
    expect(await resize(1)).toMatchObject({ code: UNVERIFIABLE, details: expect.stringContaining('could not verify') });
    expect(count('NodeGroupIncreaseSize')).toBe(0);
  });

  test('an increase that fails is sent once', async () => {
    const { resize, count } = await failing('NodeGroupIncreaseSize', CODES.UNAVAILABLE);
    expect([(await resize(1)).code, count('NodeGroupIncreaseSize')]).toEqual([CODES.UNAVAILABLE, 1]);
  });
});
