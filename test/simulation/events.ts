/** What befalls a group, apart from its autoscaler. */
import type { Random } from '../support/random.ts';
import { type Channel, LIES } from './api.ts';
import type { Harness } from './harness.ts';
import type { Stage } from './stage.ts';
import { stateOf } from './world.ts';

const CHANNELS: Channel[][] = [
  ['reading'],
  ['list'],
  ['probe'],
  ['reading', 'list'],
  ['list', 'probe'],
  ['reading', 'list', 'probe'],
];

/** Draws everything from `fate` at once, so that a seed meets the same events with the guard and without. */
export function eventOf(fate: Random, { world, api, losses, clock }: Stage, harness: Harness): () => void {
  const { note, traits } = world;
  const [count, ms] = [fate.pick([1, 1, 2, 4, 99]), fate.pick([fate.seconds(10, 60), fate.seconds(60, 600)])];
  const outside = fate.pick([-3, -1, 1, 2, 5]);
  const lies = fate
    .pick(CHANNELS)
    .map((each) => [each, fate.pick<(typeof LIES)[Channel][number]>(LIES[each])] as const);
  const stockout = () => {
    world.stockouts += 1;
    clock.after(ms, () => ((world.stockouts -= 1), world.converge()));
  };
  const events: Record<string, () => unknown> = {
    [`${count} are evicted`]() {
      // Nothing on Cluster API lowers a target but a write. gRPC has only a Node's labels to show a spot instance.
      if (traits.flavour === 'cluster-api' || (traits.flavour === 'grpc' && !traits.witness))
        harness.audit.resizedOutside = true;
      world.kill(count, false);
    },
    [`${count} fail and are replaced`]: () => world.kill(count, true),
    [`someone else changes the target by ${outside}`]() {
      harness.audit.resizedOutside = true;
      losses.raisedOutside += Math.max(0, outside);
      world.resize(world.target + outside, 'outsider');
    },
    [`launches fail for ${ms / 1000} s`]: stockout,
    [`a Node is not Ready for ${ms / 1000} s`]() {
      const vm = world.live().findLast(({ node }) => node === 'ready');
      if (vm) vm.node = 'not-ready';
      clock.after(ms, () => vm && stateOf(vm) === 'running' && vm.node === 'not-ready' && (vm.node = 'ready'));
    },
    'the guard is killed': () => harness.guard && harness.boot(),
    'the guard is to be killed at its next write': () => (harness.diesAtWrite = true),
    ...(traits.surges && { 'a surge replaces some': () => world.surge(Math.min(count, 3)) }),
    ...(traits.launchesLate && {
      [`one fails, and launches fail for ${ms / 1000} s`]: () => (stockout(), world.kill(1, true)),
    }),
    ...(traits.flavour === 'cluster-api' && {
      [`a busy Machine has a stale mark for ${ms / 1000} s`]() {
        const vm = world.live().find(({ node, mark }) => node === 'ready' && !mark);
        if (vm) world.leaveMark(vm, ms);
      },
    }),
  };
  const [name, act] = fate.pick(Object.entries(events));
  const happen = () => (note(name), act());
  if (traits.honest || fate.chance(0.55)) return happen;

  // A lie does the most harm when it hides a change.
  const hidesAfter = fate.chance(0.5) ? fate.between(0, Math.min(ms / 2, 120_000)) : undefined;
  return () => {
    note(`for ${ms / 1000} s: ${lies.map(([channel, kind]) => `${channel} ${kind}`).join(', ')}`);
    for (const [channel, kind] of lies) api.lie(channel, kind, ms);
    if (hidesAfter !== undefined) clock.after(hidesAfter, happen);
  };
}
