import { expect, test } from 'vitest';
import { randomOf } from '../support/random.ts';
import { stageOf } from './stage.ts';
import { traitsOf } from './traits.ts';

/** A group whose oldest instance a census has just left out, though its Node is Ready. */
function omitted() {
  for (let seed = 0; ; seed++) {
    const stage = stageOf(seed, { ...traitsOf(randomOf(seed)), flavour: 'aws', witness: true });
    const { world, api, told, kubelets } = stage;
    if (kubelets.kind !== 'whole' || world.target === 0) continue;
    const rows = api.list();
    told.list(rows);
    told.tookCensus({ reading: 0, target: world.target, launched: rows.length, rows: rows.slice(1), surge: 0 }, true);
    return { ...stage, vm: rows[0]!.vm };
  }
}

test.for([
  ['is renewed', false, 2000],
  ['has stopped', true, 22_000],
] as const)('the checker excuses a loss by its Lease only if that has stopped: it %s', ([, dies, ageMs]) => {
  const { world, told, kubelets, clock, vm } = omitted();
  if (dies) world.kill(1, false);
  clock.skip(22_000);
  expect(kubelets.leaseOf(vm)).toMatchObject({ ageMs });
  expect([vm.node, told.about(vm).denied, told.census!.ready.has(vm)]).toEqual(['ready', dies, !dies]);
});
