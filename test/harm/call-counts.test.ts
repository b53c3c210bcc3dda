/** `cloud_calls_total` tells what the guard costs, so it must agree with what the cloud received. */
import { describe, expect, test } from 'vitest';
import { GROUP } from '../support/stage.ts';
import { addOne, type CloudName, isRead, outcomeOf, scene } from './support.ts';

async function counted(name: CloudName) {
  const staged = await scene(name);
  const calls = (by: string, result: string) => staged.metric(`cloud_calls_total{by="${by}",result="${result}"}`);
  return { ...staged, calls };
}

describe.for(['AWS', 'Azure Uniform', 'gRPC', 'Cluster API'] satisfies CloudName[])('on %s', (name) => {
  test("each call is counted as the caller's or the guard's, and a refused write as neither", async () => {
    const { scaler, cloud, calls } = await counted(name);
    await addOne(scaler);
    await outcomeOf(scaler.write(GROUP, 1, 91));
    expect([await calls('caller', 'ok'), await calls('guard', 'ok')]).toEqual([2, cloud.calls.length - 2]);
  });

  test('throttled calls are told apart', async () => {
    const { scaler, pool, cloud, calls } = await counted(name);
    await scaler.read(GROUP);
    const before = cloud.calls.length;
    pool.lies.throttled = true;
    await outcomeOf(scaler.write(GROUP, 91, 90));
    await scaler.read(GROUP).catch(() => {});
    const own = cloud.calls.length - before - 1;
    expect([await calls('caller', 'throttled'), await calls('guard', 'throttled')]).toEqual([1, own]);
  });

  test.skipIf(name === 'gRPC')('failed calls are told apart', async () => {
    const { scaler, front, calls } = await counted(name);
    front.hook = (asked, truth) => (isRead(asked) ? { status: 500 } : truth());
    await outcomeOf(scaler.write(GROUP, 91, 90));
    await scaler.read(GROUP).catch(() => {});
    const own = front.received.length - 1;
    expect([await calls('caller', 'failed'), await calls('guard', 'failed')]).toEqual([1, own]);
  });
});
