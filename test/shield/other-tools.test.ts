/** The shield beside the other tools that change a group: Terraform, CloudFormation and EKS. */
import { describe, expect, test } from 'vitest';
import { MINUTE, tally } from '../harm/support.ts';
import { GROUP } from '../support/stage.ts';
import { shielded, update } from './support.ts';

const SURPLUS = `group_held_instances{group="${GROUP}",by="shield"}`;
/** AWS does not act on a lowering, or on lifted protection, at once. */
const SLOW_SCALE_IN = { scaleInDelay: 3 * MINUTE };

describe('protection that someone else lifts', () => {
  test('stays off when Terraform destroys the group', async () => {
    const staged = await shielded({ instances: 90 }, SLOW_SCALE_IN);
    await update(staged.cloud.url, { MinSize: 0, MaxSize: 0, DesiredCapacity: 0 });
    for (const machine of staged.pool.live()) machine.protected = false;
    await staged.loops(1);
    expect([staged.pool.live().length, staged.protectedIds(), staged.protectCalls()]).toEqual([90, [], 2]);
    await staged.loops(3);
    expect(staged.pool.live()).toEqual([]);
  });

  test('stays off the instances that they picked for a lowering', async () => {
    const staged = await shielded({}, SLOW_SCALE_IN);
    await update(staged.cloud.url, { DesiredCapacity: 7 });
    for (const machine of staged.pool.live().slice(7)) machine.protected = false;
    await staged.loops(4);
    expect([staged.pool.live().length, staged.protectedIds()]).toEqual([7, [0, 1, 2, 3, 4, 5, 6]]);
  });

  test('is set again if the group is at its desired capacity', async () => {
    const staged = await shielded();
    staged.pool.live()[3]!.protected = false;
    await staged.loops(1);
    expect(staged.protectedIds()).toHaveLength(10);
  });
});

describe('an instance whose Node turns Ready', () => {
  async function protectedAfter(sizes: Parameters<typeof update>[1]) {
    const staged = await shielded({}, SLOW_SCALE_IN);
    staged.pool.resize(11);
    await update(staged.cloud.url, sizes);
    await staged.nodes.join(staged.pool.live().slice(10));
    await staged.loops(1);
    return staged.protectedIds().includes(10);
  }

  test('is not protected once the maximum is 0', async () => {
    expect(await protectedAfter({ MaxSize: 0 })).toBe(false);
  });

  test('is still protected after a mere lowering to 0', async () => {
    expect(await protectedAfter({ DesiredCapacity: 0 })).toBe(true);
  });
});

describe('the surplus that an EKS upgrade leaves', () => {
  /** EKS adds 4 to the group for the upgrade, and takes them off at its end. The group is then at its minimum. */
  async function upgraded() {
    const staged = await shielded();
    await update(staged.cloud.url, { MinSize: 10, MaxSize: 24, DesiredCapacity: 14 });
    await staged.nodes.join(staged.pool.live().slice(10));
    await staged.loops(1);
    await update(staged.cloud.url, { MaxSize: 20, DesiredCapacity: 10 });
    await staged.loops(1);
    expect(await staged.metric(SURPLUS)).toBe(4);
    return staged;
  }

  test('ends as the autoscaler scales down, and so does the page', async () => {
    const staged = await upgraded();
    for (const id of [10, 11, 12, 13]) {
      await staged.drain(id);
      await staged.scaler.remove(GROUP, [id]);
    }
    await staged.loops(1);
    expect([staged.pool.target, tally(staged.pool)]).toEqual([10, { running: 10, lost: 0 }]);
    expect([await staged.metric(SURPLUS), await staged.scaler.read(GROUP)]).toEqual([undefined, 10]);
  });

  test('is used only once by deletes that come together, so AWS launches nothing', async () => {
    const staged = await upgraded();
    await update(staged.cloud.url, { MinSize: 0 });
    const ids = [8, 9, 10, 11, 12, 13];
    for (const id of ids) await staged.drain(id);
    await Promise.all(ids.map((id) => staged.scaler.remove(GROUP, [id])));
    expect([staged.pool.target, staged.pool.live().map(({ id }) => id)]).toEqual([8, [0, 1, 2, 3, 4, 5, 6, 7]]);
  });

  test('is not counted on once someone has raised the group again', async () => {
    const staged = await upgraded();
    await staged.drain(13);
    await update(staged.cloud.url, { DesiredCapacity: 14 });
    await staged.scaler.remove(GROUP, [13]);
    expect([staged.pool.target, staged.pool.live().length]).toEqual([13, 13]);
  });
});

test('a misreported size is no surplus, so a scale-down still lowers the desired capacity', async () => {
  const staged = await shielded();
  staged.pool.lies = { reading: 3 };
  await staged.loops(1);
  await staged.drain(9);
  await staged.scaler.remove(GROUP, [9]);
  expect([staged.pool.target, staged.pool.live().length]).toEqual([9, 9]);
});
