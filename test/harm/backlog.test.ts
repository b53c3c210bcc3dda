/** The guard's questions make progress however many groups need them at once. */
import { expect, test } from 'vitest';
import { form, post } from '../aws/support.ts';
import { scene } from './support.ts';

test('on AWS, 80 groups that each lose an instance all settle, with a read every 10 s', async () => {
  const { fleet, url, clock, guard } = await scene('AWS', { instances: 3 });
  const pools = Array.from({ length: 80 }, (_, index) => fleet.add(`pool-${index}`, 3));
  const readAll = () => post(url, form('DescribeAutoScalingGroups', { MaxRecords: 100 }));
  const tooHigh = () => guard.status().filter(({ name, trusted }) => name.startsWith('pool-') && trusted !== 2).length;
  await readAll();
  for (const pool of pools) pool.evict(1);
  expect(tooHigh()).toBe(80);
  for (let read = 0; read < 30 && tooHigh() > 0; read += 1) await readAll().then(() => clock.pass(10_000, 1000));
  expect(tooHigh()).toBe(0);
});
