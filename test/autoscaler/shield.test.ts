/** `--shield` under the real autoscaler. */
import { GROUP } from '../support/stage.ts';
import { scenario } from './scenario.ts';

const setup = { guarded: true, guardArgs: ['--shield'] };

scenario('aws', 'an ordinary cycle ends as it does without the shield', setup, async (scene, expect) => {
  const { cloud, guard, workload, until, said, restsAt } = scene;
  const protects = (count: number) =>
    until(
      `${count} are protected`,
      async () => (await guard!.metric(`group_shielded_instances{group="${GROUP}"}`)) === count,
    );
  await protects(90);
  const pods = await workload.submit(3);
  await restsAt(93);
  await workload.bind(pods);
  await protects(93);
  await workload.finish(pods);
  await until('the group has shrunk', async () => (await cloud.state()).target === 90);
  await workload.submit(1);
  await restsAt(91);
  expect(new Set(guard!.writes().map(({ outcome }) => outcome))).toEqual(new Set(['forwarded']));
  expect([guard!.logs().filter(({ level }) => level !== 'info'), said('capacity-guard')]).toEqual([[], []]);
});
