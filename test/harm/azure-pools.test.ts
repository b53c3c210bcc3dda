/** AKS agent pools of type VirtualMachines. The autoscaler sizes a spot pool from its status, not from its profile. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { armError } from '../../src/simulator/azure/arm.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import { serveHttp } from '../../src/simulator/http.ts';
import { send } from '../azure/support.ts';
import { AGENT_POOL, ContainerService } from '../support/container-service.ts';
import { fastClock } from '../support/fast-clock.ts';
import { startGuard } from '../support/stage.ts';
import { MINUTE, tally } from './support.ts';

const size = 'Standard_NC6';
const VERSION = '2024-05-02-preview';

/** A spot pool of 20. With `only`, AKS serves no other api-version. */
async function spotPool(properties: object, only?: string) {
  const clock = fastClock();
  const fleet = new Fleet({}, clock.now);
  const pool = fleet.add(size, 20);
  const service = new ContainerService(fleet);
  service.properties = { scaleSetPriority: 'Spot', ...properties };
  const cloud = await serveHttp((asked) =>
    only && /ContainerService/i.test(asked.url.pathname) && asked.url.searchParams.get('api-version') !== only
      ? armError(400, 'InvalidApiVersionParameter', 'The api-version is invalid.')
      : service.answer(asked),
  );
  onTestFinished(() => cloud.close());
  const { url } = await startGuard({ provider: 'azure', upstream: cloud.url }, clock);

  const path = `${AGENT_POOL}?api-version=${VERSION}`;
  const read = async (): Promise<number> =>
    (await send(url, 'GET', path)).json.properties.virtualMachineNodesStatus[0].count;
  const write = async (count: number) =>
    (await send(url, 'PUT', path, {}, { 'Target-Count': String(count), SKU: size })).status;
  return { pool, clock, read, write };
}

describe.for([
  ['a manual profile', {}],
  ['no manual profile', { virtualMachinesProfile: { scale: {} } }],
] as const)('in a spot pool with %s', ([, profile]) => {
  const misreported = { ...profile, virtualMachineNodesStatus: [{ size, count: 0 }] };

  test('a status of 0 is corrected, and a scale-up launches one VM', async () => {
    const { read, write, pool } = await spotPool(misreported);
    const served = await read();
    await write(served + 1);
    expect({ served, ...tally(pool) }).toEqual({ served: 20, running: 21, lost: 0 });
  });

  test('a write that builds on that status is refused', async () => {
    const { write, pool } = await spotPool(misreported);
    expect([await write(1), pool.lost]).toEqual([412, 0]);
  });

  test('the status follows a real eviction', async () => {
    const { read, pool, clock } = await spotPool(profile);
    expect(await read()).toBe(20);
    pool.evict(5);
    await read();
    await clock.pass(3 * MINUTE, MINUTE);
    expect(await read()).toBe(15);
  });
});

test("where AKS serves only the caller's api-version, a low write is refused and a scale-up passes", async () => {
  const { write, pool } = await spotPool({}, VERSION);
  expect([await write(1), await write(21), tally(pool)]).toEqual([412, 200, { running: 21, lost: 0 }]);
});
