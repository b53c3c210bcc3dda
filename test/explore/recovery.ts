/** From any quiet state the cloud may turn honest for good. This plays that out, and checks that the guard follows. */
import { passingLists } from './answers.ts';
import { end, finishDelete, victims } from './cloud.ts';
import { checkDeletes, checkQuota } from './costs.ts';
import { agrees, mayTakeTime, noticesLateLaunch } from './invariants.ts';
import { answers, after, read, WAIT_LONG, write } from './moves.ts';
import type { Seen } from './seen.ts';
import { check, holders, isOver, isQuiet, type Log, type Move, type Vm, type World } from './world.ts';

/** More answers than any call needs. */
const PATIENCE = 30;

function isHurried(world: World): boolean {
  const { impatient, leases } = world.setup.traits;
  const leasesTellAll = world.vms.every(({ life, shown, node }) => life !== 'none' || shown === 'never' || node);
  return (
    impatient === true &&
    (leases ? leasesTellAll && world.askedFor <= world.target : holders(world).length === world.target)
  );
}

const COME_TO_REST: Move = [
  'the cloud finishes what it has begun, and is honest from now on',
  (world) => {
    for (const vm of world.vms) {
      if (vm.ending === 'deleted') finishDelete(world, vm);
      if (vm.ending === 'replaced' && world.setup.traits.surge !== 'lasting') end(world, vm);
    }
    for (let [vm] = victims(world); vm; [vm] = victims(world)) end(world, vm);
    for (const vm of world.vms) {
      if (vm.life === 'terminating') vm.life = 'none';
      if (vm.life === 'none' && vm.node && !vm.moved && !isHurried(world) && !world.setup.traits.nodesStayReady)
        vm.node = 'down';
    }
    Object.assign(world, {
      launching: false,
      provenSize: 0,
      raisedTo: 0,
      trueReading: 0,
      faultsLeft: 0,
      writesLeft: 0,
    });
  },
];

/** `recovered` holds the worlds at rest that have passed already. */
export function checkRecovery(start: World, recovered: Seen, log?: Log): void {
  let world = start;
  const play = (first: Move) => {
    const effects = [];
    for (let move = first, left = PATIENCE; ; move = answers(world, true)[0]!, left--) {
      if (left === 0) check('a call is never answered');
      log?.(world, move);
      world = after(world, move);
      effects.push(...world.effects);
      if (isQuiet(world) || isOver(world)) return effects;
    }
  };

  if (world.lateLaunchDue && holders(world).length > world.target) {
    const [look] = answers(world, true);
    check(noticesLateLaunch(look !== undefined && play(look).some(({ type }) => type === 'late-launch')));
    world = start;
  }

  checkQuota(world, log);

  log?.(world, COME_TO_REST);
  world = after(world, COME_TO_REST);
  if (!recovered.add(world)) return;

  const { traits } = world.setup;
  // A probe that lies can make a delete look done, and then failed. With no probes, only its reply confirms it.
  const isAwaited = ({ named, reportedDeleted }: Vm) =>
    named && !traits.probesLie && (reportedDeleted || !traits.noProbes);
  const doubts = {
    vanished: world.vms.some(
      (vm) => vm.life === 'none' && /yes|forgotten/.test(vm.shown) && (!vm.node || traits.probesDown) && !isAwaited(vm),
    ),
    unmetWrite: world.askedFor > Math.max(0, world.target - +world.odd),
    falseDelete: world.vms.some((vm) => vm.life === 'running' && vm.reportedDeleted),
    slotGivenUp: holders(world).length + world.vms.filter(({ life }) => life === 'failed').length > world.target,
  };
  if (mayTakeTime(doubts) && !isHurried(world)) {
    // An autoscaler lists the group as well as reading its size. A size that agrees would start no timer by itself.
    play(passingLists(world)[0]!);
    play(read(world.target));
    play(WAIT_LONG);
    // The census that lets weighted instances go serves the rest at their full weight. The next gives up the remainder.
    if (world.odd) play(read(world.target));
  }
  const { target, setup } = world;
  const served = play(read(target)).find((effect) => effect.type === 'serve')?.size;
  const units = setup.traits.weighted ? Math.max(0, 2 * target - +world.odd) : target;
  const plusOne = write(setup.traits.relative ? { kind: 'add', delta: 1 } : { kind: 'set', size: target + 1 });
  check(agrees(units, served, true));
  if (traits.bursts || traits.launchesFail === 'listed') {
    const agreed = world;
    play(passingLists(world)[0]!);
    checkDeletes(world, log);
    world = agreed;
  }
  const passes = play(plusOne).some(({ type }) => type === 'forward');
  check(agrees(units, served, passes));
}
