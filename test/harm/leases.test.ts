/** A Node stays Ready for a while after its instance has died. Its kubelet's Lease tells the two cases apart sooner. */
import { describe, expect, test } from 'vitest';
import { GROUP } from '../support/stage.ts';
import { addOne, EVERY_CLOUD, MINUTE, outcomeOf, tally, witnessed } from './support.ts';

describe.for(EVERY_CLOUD)('on %s', (name) => {
  /** Someone has raised 10 to 20. Size, list and probes show only the new ten, as if they had replaced the old. */
  async function looksReplaced() {
    const staged = await witnessed(name, { instances: 10 });
    const { scaler, pool, nodes } = staged;
    await scaler.read(GROUP);
    pool.resize(20);
    await nodes.join(pool.live().slice(10));
    pool.lies = { reading: 10, probes: 'gone' };
    pool.listed = () => pool.all().slice(10);
    return staged;
  }

  test('without the guard, a scale-up ends 9 of 20 instances that only look replaced', async () => {
    const { direct, pool } = await looksReplaced();
    await addOne(direct);
    expect(pool.lost).toBe(9);
  });

  test.for([0, 2])('their renewed Leases keep them, with a scale-up after %i minutes', async (minutes) => {
    const { scaler, pool, clock } = await looksReplaced();
    await clock.pass(minutes * MINUTE, 30_000);
    await addOne(scaler);
    expect(pool.lost).toBe(0);
  });

  test('evicted instances are believed gone within 20 s, though their Nodes stay Ready', async () => {
    const { scaler, pool, clock } = await witnessed(name, { instances: 10 });
    await scaler.read(GROUP);
    pool.evict(4);
    clock.skip(10_000);
    await scaler.read(GROUP);
    await clock.pass(8000, 1000);
    expect({ ...(await addOne(scaler)), ...tally(pool) }).toMatchObject({ served: 6, running: 7, lost: 0 });
  });

  test('a guard that may not read Leases waits for the Nodes to go down', async () => {
    const { scaler, pool, clock, nodes } = await witnessed(name, { instances: 10 });
    nodes.api.leases = 'forbidden';
    await scaler.read(GROUP);
    const evicted = pool.live().slice(0, 4);
    pool.evict(4);
    clock.skip(30_000);
    expect(await scaler.read(GROUP)).toBe(10);
    await nodes.leave(evicted);
    expect(await scaler.read(GROUP)).toBe(6);
  });

  test('an emptied group grows to 1, though the Nodes of its dead kubelets have stayed Ready for an hour', async () => {
    const { scaler, pool, clock } = await witnessed(name, { instances: 4 });
    await scaler.read(GROUP);
    pool.evict(4);
    clock.skip(60 * MINUTE);
    await addOne(scaler);
    expect(tally(pool)).toEqual({ running: 1, lost: 0 });
  });

  test('drained Nodes go with their instances at once, though their Leases are fresh', async () => {
    const { scaler, pool, clock, nodes } = await witnessed(name, { instances: 6 });
    await scaler.read(GROUP);
    for (const { id } of pool.live().slice(0, 4)) {
      const node = nodes.api.nodes.get(`n${id}`);
      nodes.api.put({ ...node, spec: { ...node.spec, unschedulable: true } });
    }
    await clock.wait(500);
    pool.evict(4);
    await addOne(scaler);
    expect(tally(pool)).toEqual({ running: 3, lost: 0 });
  });

  test('a wrong list and stale Leases lose nothing, once the Leases are renewed again', async () => {
    const { scaler, pool, clock, nodes } = await witnessed(name, { instances: 10 });
    await scaler.read(GROUP);
    const kubelets = pool.live().map(({ id }) => nodes.api.kubelet(`n${id}`));
    for (const kubelet of kubelets) kubelet.stoppedAt = clock.now();
    pool.lies = { reading: 0, listed: 0, probes: 'gone' };
    clock.skip(30_000);
    await scaler.read(GROUP);
    for (const kubelet of kubelets) kubelet.stoppedAt = undefined;
    for (let loop = 0; loop < 5; loop += 1) await clock.pass(10_000).then(() => scaler.read(GROUP));
    expect([await outcomeOf(scaler.write(GROUP, 1, 0)), pool.lost]).toEqual([expect.not.stringMatching('passes'), 0]);
  });
});
