/** Lists from Azure that are odd or slow, and that the autoscaler itself copes with. */
import { describe, expect, test } from 'vitest';
import { armError } from '../../src/simulator/azure/arm.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { send, SET } from '../azure/support.ts';
import { editing } from '../support/intercept.ts';
import { GROUP } from '../support/stage.ts';
import { addOne, MINUTE, outcomeOf, scene, tally } from './support.ts';

const VM_LIST = /virtualMachines$/i;

describe.for(['Azure Uniform', 'Azure Flexible'] as const)('on %s', (name) => {
  describe('with a listed VM whose id is empty', () => {
    async function listing() {
      const staged = await scene(name);
      staged.front.hook = editing(VM_LIST, (page) => page.nextLink && page.value.push({ id: '', properties: {} }));
      return staged;
    }

    test.runIf(name === 'Azure Uniform')("the autoscaler's list passes as it came", async () => {
      const { status, json } = await send((await listing()).url, 'GET', `${SET}/virtualMachines`);
      expect([status, json.value?.length]).toEqual([200, 51]);
    });

    test('a scale-up launches one VM', async () => {
      const { scaler, pool } = await listing();
      expect({ ...(await addOne(scaler)), ...tally(pool) }).toMatchObject({ outcome: 'passes', running: 91, lost: 0 });
    });

    test('a low write is refused', async () => {
      const { scaler, pool } = await listing();
      expect([await outcomeOf(scaler.write(GROUP, 89, 90)), pool.lost]).toEqual(['refused', 0]);
    });
  });

  test.for(['known', 'new'])('VMs that all have empty ids do not make a %s set empty', async (set) => {
    const { scaler, pool, front } = await scene(name);
    if (set === 'known') await scaler.read(GROUP);
    front.hook = editing(VM_LIST, (page) => page.value.forEach((vm: any) => (vm.id = '')));
    pool.lies.reading = 0;
    await addOne(scaler);
    expect(pool.lost).toBe(0);
  });

  describe.for(['2022-03-01', '2024-11-01'])("where the cloud serves only the caller's api-version, %s", (version) => {
    async function serving() {
      const staged = await scene(name);
      staged.front.hook = ({ url }, truth) =>
        url.searchParams.get('api-version') === version
          ? truth()
          : armError(400, 'InvalidApiVersionParameter', 'The api-version is invalid.');
      const path = `${SET}?api-version=${version}`;
      const read = async () => (await send(staged.url, 'GET', path)).json.sku.capacity;
      const put = async (capacity: number) => (await send(staged.url, 'PUT', path, { sku: { capacity } })).status;
      return { ...staged, read, put };
    }

    test('a wrong size is corrected, a low write is refused and a scale-up passes', async () => {
      const { read, put, pool } = await serving();
      pool.lies.reading = 0;
      expect([await read(), await put(1), await put(91)]).toEqual([90, 412, 200]);
      expect(tally(pool)).toEqual({ running: 91, lost: 0 });
    });

    test('probes confirm an eviction', async () => {
      const { read, pool, clock } = await serving();
      await read();
      pool.evict(2);
      expect(await read()).toBe(90);
      await clock.pass(3 * MINUTE, MINUTE);
      expect(await read()).toBe(88);
    });
  });
});

describe('in a set whose 30 pages', () => {
  async function writing(target: number, each: number) {
    const { scaler, pool, clock, front } = await scene('Azure Uniform', { rig: azureRig({ pageSize: 3 }) });
    await scaler.read(GROUP);
    front.hook = ({ url }, truth) => (VM_LIST.test(url.pathname) && clock.skip(each), clock.wait(0).then(truth));
    return { outcome: await outcomeOf(scaler.write(GROUP, target, 90)), ...tally(pool) };
  }

  test('take a minute and a half together, a scale-up passes', async () => {
    expect(await writing(91, 3000)).toEqual({ outcome: 'passes', running: 91, lost: 0 });
  });

  test('take that long, a low write is refused', async () => {
    expect(await writing(89, 3000)).toEqual({ outcome: 'refused', running: 90, lost: 0 });
  });

  test('would outlast the three minutes that the autoscaler waits, nothing is written', async () => {
    expect(await writing(91, 6500)).toEqual({ outcome: 'unverifiable', running: 90, lost: 0 });
  });
});
