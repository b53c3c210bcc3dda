/** A group that really shrinks must be believed, soon and cheaply. */
import { describe, expect, test } from 'vitest';
import { AWS_QUOTA, awsRig } from '../../src/simulator/aws/index.ts';
import { armError } from '../../src/simulator/azure/arm.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { AZURE_QUOTAS } from '../../src/simulator/azure/quotas.ts';
import type { Rig } from '../../src/simulator/rig.ts';
import { send, SET } from '../azure/support.ts';
import { GROUP } from '../support/stage.ts';
import { addOne, type CloudName, EVERY_CLOUD, MINUTE, scene, tally, WITH_PROBES, witnessed } from './support.ts';

const METERED: Partial<Record<CloudName, Rig>> = {
  AWS: awsRig({ quota: AWS_QUOTA }),
  'Azure Uniform': azureRig({ quotas: AZURE_QUOTAS }),
  'Azure Flexible': azureRig({ quotas: AZURE_QUOTAS, flexible: true }),
};

describe('when 500 of 600 instances are evicted', () => {
  test.for(EVERY_CLOUD)('on %s, with their Nodes, the next read is served 100 within 60 calls', async (name) => {
    const { scaler, pool, cloud, clock, nodes } = await witnessed(name, { instances: 600, rig: METERED[name] });
    await scaler.read(GROUP);
    await clock.pass(MINUTE, 15_000);
    const evicted = pool.live().slice(0, 500);
    pool.evict(500);
    await nodes.leave(evicted);

    const before = cloud.calls.length;
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 100, running: 101, lost: 0 });
    expect(cloud.calls.length - before).toBeLessThanOrEqual(60);
    expect(cloud.throttled ?? []).toEqual([]);
  });

  test.for(WITH_PROBES)('on %s, with no witness, the doubt ends and no call is throttled', async (name) => {
    const { scaler, pool, cloud, clock } = await scene(name, { instances: 600, rig: METERED[name] });
    await scaler.read(GROUP);
    await clock.pass(MINUTE, 15_000);
    pool.evict(500);
    for (let minute = 0; minute < 15 && (await scaler.read(GROUP)) > 100; minute += 1) await clock.pass(MINUTE);
    const { served } = await addOne(scaler);
    const throttled = cloud.throttled!.length;
    expect({ served, throttled, ...tally(pool) }).toEqual({ served: 100, throttled: 0, running: 101, lost: 0 });
  });

  test.for(WITH_PROBES)('on %s, in size, list and Nodes only, probes find them and none is lost', async (name) => {
    const { scaler, pool, clock, nodes } = await witnessed(name, { instances: 600, rig: METERED[name] });
    await scaler.read(GROUP);
    await clock.pass(MINUTE, 15_000);
    pool.lies = { reading: 100, listed: 100 };
    await nodes.leave(pool.live().slice(100));
    await addOne(scaler);
    expect(pool.lost).toBe(0);
  });
});

describe('when 50 instances are evicted just after a raise to 95', () => {
  async function evicted(name: CloudName, { list = 0, meanwhile = async (_url: string) => {} } = {}) {
    const staged = await witnessed(name, { delays: { list } });
    const { scaler, pool, nodes, url } = staged;
    await scaler.write(GROUP, 95, await scaler.read(GROUP));
    if (list === 0) await nodes.join(pool.live().slice(90));
    // Only there do the new Nodes name their group, which tells the guard to look at once.
    if (list === 0 && name !== 'Azure Uniform') staged.clock.skip(30_000);
    await scaler.read(GROUP);
    await meanwhile(url);
    const taken = pool.live().slice(0, 50);
    pool.evict(50);
    await nodes.leave(taken);
    return staged;
  }

  test.for(EVERY_CLOUD)('on %s, a raise whose instances are listed no longer holds the size up', async (name) => {
    const { scaler, pool } = await evicted(name);
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 45, running: 46, lost: 0 });
  });

  test("on Azure, the autoscaler's own list, in pages, ends the raise", async () => {
    const meanwhile = async (url: string) => {
      const { nextLink } = (await send(url, 'GET', `${SET}/virtualMachines?api-version=2022-03-01`)).json;
      await send(url, 'GET', nextLink.replace(url, ''));
    };
    const { scaler, pool } = await evicted('Azure Uniform', { meanwhile });
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 45, running: 46, lost: 0 });
  });

  test.for(EVERY_CLOUD)('on %s, one whose instances are not listed yet keeps them from a low size', async (name) => {
    const { scaler, pool } = await evicted(name, { list: MINUTE });
    pool.lies.reading = 40;
    await addOne(scaler);
    expect(pool.lost).toBe(0);
  });
});

describe('when a list lacks 30 of 40 Azure VMs, and a probe gets a 404', () => {
  async function lacking(name: CloudName, code: string, really: boolean) {
    const { scaler, pool, clock, front } = await scene(name, { instances: 40 });
    await scaler.read(GROUP);
    front.hook = ({ url }, truth) =>
      /virtualMachines\/[^/]+$/i.test(url.pathname) ? armError(404, code, 'It was not found.') : truth();
    if (really) pool.evict(30);
    else pool.lies = { reading: 10, listed: 10 };
    for (let minute = 0; minute < 3; minute += 1) {
      await scaler.read(GROUP);
      await clock.pass(MINUTE, 15_000);
    }
    const { served } = await addOne(scaler);
    return { served, ...tally(pool) };
  }

  test.for(['NotFound', 'ResourceNotFound'])('in a Flexible set, %s means that they have gone', async (code) => {
    expect(await lacking('Azure Flexible', code, true)).toEqual({ served: 10, running: 11, lost: 0 });
  });

  test.for([
    ['Azure Flexible', 'ResourceGroupNotFound'],
    ['Azure Uniform', 'ResourceNotFound'],
  ] as const)('on %s, %s proves nothing', async ([name, code]) => {
    expect(await lacking(name, code, false)).toMatchObject({ served: 40, lost: 0 });
  });
});
