/** An operator who releases one instance has said nothing about the others. */
import { describe, expect, test } from 'vitest';
import { runAlone } from '../admin/support.ts';
import { grpcScene } from '../harm/grpc.ts';
import { scene, witnessed } from '../harm/support.ts';
import { GROUP } from '../support/stage.ts';
import { addOne } from './support.ts';

async function accept({ adminSocket }: { adminSocket: string }) {
  const ended = await runAlone(['accept', GROUP, '--yes'], { CAPACITY_GUARD_ADMIN_SOCKET: adminSocket });
  expect(ended.stdout).toContain('Released 1 instance.');
}

describe.for([false, true])('one of 90 is evicted (accepted: %s), and then the cloud shows nothing', (accepted) => {
  test.for(['AWS', 'Azure Uniform'] as const)('on %s, the 89 with Ready Nodes stay', async (name) => {
    const staged = await witnessed(name);
    // Its Lease would release the instance before the operator does.
    staged.nodes.api.leases = 'forbidden';
    const { scaler, pool, clock } = staged;
    await scaler.read(GROUP);
    pool.evict(1);
    await scaler.read(GROUP);
    clock.frozen = true;
    if (accepted) await accept(staged);
    clock.frozen = false;
    pool.lies = { reading: 0, listed: 0, probes: 'gone' };
    await addOne(scaler);
    expect(pool.lost).toBe(0);
  });

  test('on gRPC, the 89 with Ready Nodes stay', async () => {
    const { guard, nodes, pool, clock, read, resize } = await grpcScene({ witness: true });
    nodes!.api.leases = 'forbidden';
    await read();
    pool.evict(1);
    await read();
    clock.frozen = true;
    if (accepted) await accept(guard);
    clock.frozen = false;
    pool.lies = { reading: 0, listed: 0 };
    await read();
    await resize(1);
    expect(pool.lost).toBe(0);
  });

  test('on Cluster API, the 89 stay', async () => {
    const staged = await scene('Cluster API');
    const { scaler, pool, clock } = staged;
    await scaler.read(GROUP);
    pool.evict(1);
    await scaler.read(GROUP);
    clock.frozen = true;
    if (accepted) await accept(staged);
    clock.frozen = false;
    pool.lies = { reading: 0, listed: 0 };
    await addOne(scaler);
    expect(pool.lost).toBe(0);
  });
});
