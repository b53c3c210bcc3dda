/** The SDK sends a terminate again after a 5xx. Nothing tells for sure whether AWS has acted on the first. */
import { expect, test } from 'vitest';
import { awsError, paramsIn } from '../../src/simulator/aws/auto-scaling.ts';
import { HONEST } from '../support/intercept.ts';
import { GROUP } from '../support/stage.ts';
import { scene, tally } from './support.ts';

test('a terminate that is retried after a 503 costs one replacement, and no running instance', async () => {
  const { scaler, pool, front } = await scene('AWS');
  await scaler.read(GROUP);
  front.hook = (asked, truth) => {
    if (paramsIn(asked).get('Action') !== 'TerminateInstanceInAutoScalingGroup') return truth();
    front.hook = HONEST;
    return awsError(503, 'ServiceUnavailable', 'Try later.');
  };
  await expect(scaler.remove(GROUP, [89])).rejects.toThrow('Try later');
  await scaler.remove(GROUP, [89]);
  expect({ target: pool.target, ...tally(pool) }).toEqual({ target: 90, running: 90, lost: 0 });
});
