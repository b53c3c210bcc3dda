/** Instances that a gRPC provider lists in a group, or once did, and that hold no slot in it. */
import { describe, expect, test } from 'vitest';
import { providerId, rig, start } from '../../src/simulator/grpc/index.ts';
import { answer } from '../../src/simulator/grpc/service.ts';
import type { Fields } from '../../src/simulator/grpc/wire.ts';
import { GROUP } from '../support/stage.ts';
import { grpcScene, OK, REFUSED } from './grpc.ts';
import { MINUTE, outcomeOf, scene, tally } from './support.ts';

describe('with a failed instance listed beside 90 that run', () => {
  const [FAILED, CREATING] = [500, 2];

  /** Beyond a target of 90 the provider only forgets the instance. Within one of 91 it lowers the target too. */
  async function failing(target: number, code = 'OutOfStock') {
    const failed = [{ 1: providerId(GROUP, FAILED), 2: { 1: CREATING, 2: { 1: code } } }];
    const service: typeof answer = (fleet, method, request) => {
      const deletes = method === 'NodeGroupDeleteNodes' && request.messages(1)[0]!.text(1) === failed[0]?.[1];
      if (deletes && failed.pop() && target === 90) return {};
      const reply = answer(fleet, method, request);
      return method === 'NodeGroupNodes' ? { 1: [...(reply[1] as Fields[]), ...failed] } : reply;
    };
    const { scaler, pool, clock } = await scene('gRPC', { rig: { ...rig, start: (fleet) => start(fleet, service) } });
    pool.quota = 90;
    pool.target = target;
    const read = () => scaler.read(GROUP);
    const remove = (id: number) => outcomeOf(scaler.remove(GROUP, [id]));
    const decrease = () => outcomeOf(scaler.write(GROUP, 0, 1));
    return { served: await read(), pool, clock, failed, read, remove, decrease };
  }

  test('beyond the target it does not raise the size', async () => {
    expect((await failing(90)).served).toBe(90);
  });

  test('within the target its delete passes', async () => {
    const { read, remove, pool, failed } = await failing(91);
    expect([await remove(FAILED), failed, await read()]).toEqual(['passes', [], 90]);
    expect(tally(pool)).toEqual({ running: 90, lost: 0 });
  });

  test('beyond the target its delete is refused, since a delete lowers the size', async () => {
    const { remove, pool } = await failing(90);
    expect({ outcome: await remove(FAILED), ...tally(pool) }).toEqual({ outcome: 'refused', running: 90, lost: 0 });
  });

  test('beyond the target it does not hold up the delete of another', async () => {
    const { remove, pool } = await failing(90);
    expect({ outcome: await remove(89), ...tally(pool) }).toEqual({ outcome: 'passes', running: 89, lost: 0 });
  });

  test('beyond the target it excuses no decrease', async () => {
    const { decrease, pool } = await failing(90);
    expect({ outcome: await decrease(), ...tally(pool) }).toEqual({ outcome: 'refused', running: 90, lost: 0 });
  });

  test('a slot that the provider gives up is believed after confirm-after', async () => {
    const { read, pool, clock } = await failing(91);
    pool.target = 90;
    expect(await read()).toBe(91);
    clock.skip(2 * MINUTE);
    expect(await read()).toBe(90);
  });

  test.for([45, 90])('its delete is refused while the provider reads a target of 91 as %i', async (reading) => {
    const { remove, pool } = await failing(91);
    pool.lies.reading = reading;
    expect({ outcome: await remove(FAILED), ...tally(pool) }).toEqual({ outcome: 'refused', running: 90, lost: 0 });
  });

  test('an errorInfo without a code is no failure', async () => {
    expect((await failing(90, '')).served).toBe(91);
  });
});

test('with 10 running, 2 failed and a target of 12 that reads 10, the delete of the two is refused', async () => {
  const failed = [500, 501].map((id) => ({ 1: providerId(GROUP, id), 2: { 1: 2, 2: { 1: 'OutOfStock' } } }));
  const service: typeof answer = (fleet, method, request) => {
    const reply = answer(fleet, method, request);
    return method === 'NodeGroupNodes' ? { 1: [...(reply[1] as Fields[]), ...failed] } : reply;
  };
  const { scaler, pool } = await scene('gRPC', {
    instances: 10,
    rig: { ...rig, start: (fleet) => start(fleet, service) },
  });
  Object.assign(pool, { quota: 10, target: 12, lies: { reading: 10 } });
  const outcomes = [await outcomeOf(scaler.remove(GROUP, [500, 501])), await outcomeOf(scaler.remove(GROUP, [500]))];
  expect({ outcomes, ...tally(pool) }).toEqual({ outcomes: ['refused', 'refused'], running: 10, lost: 0 });
});

describe('when a group no longer lists an instance whose Node is Ready', () => {
  async function lacking(how: 'moved' | 'hidden') {
    const staged = await grpcScene({ witness: true });
    const { fleet, pool, call, read, clock } = staged;
    const other = fleet.add('other', 0);
    const loop = async () => {
      await call('Refresh');
      for (const id of [GROUP, other.name]) await Promise.all([read(id), call('NodeGroupNodes', { id })]);
      await clock.pass(10_000);
    };
    await loop();
    if (how === 'hidden') pool.lies = { reading: 89, listed: 89 };
    else {
      other.all().push({ ...pool.live()[0]! });
      other.target = 1;
      pool.evict(1);
    }
    await loop();
    return { ...staged, other };
  }

  test('and another group lists it, it counts only there', async () => {
    const { read, other } = await lacking('moved');
    expect([await read(), await read(other.name)]).toEqual([89, 1]);
  });

  test('and another group lists it, deletes and a size repair pass', async () => {
    const { remove, resize, pool } = await lacking('moved');
    pool.quota = 89;
    pool.resize(91);
    await resize(-2);
    expect(await remove(pool.live()[0]!)).toBe(OK);
    expect({ target: pool.target, ...tally(pool) }).toEqual({ target: 88, running: 88, lost: 0 });
  });

  test('and no other group lists it, it still counts', async () => {
    const { read, remove, pool, clock } = await lacking('hidden');
    await clock.pass(10 * MINUTE, MINUTE);
    expect([await read(), await remove(pool.live()[0]!), pool.lost]).toEqual([90, REFUSED, 0]);
  });
});
