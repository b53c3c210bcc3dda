/** What the guard may cost a caller whose cloud is honest: calls of its own, and deletes that wait. */
import { leavesQuota, letsDeletesOut } from './invariants.ts';
import { after, questions, read, tick, write, WRITERS } from './moves.ts';
import { check, type Log, type Move, spares, type World } from './world.ts';

/** For a quiet world in which a raise settles. */
export function checkQuota(world: World, log?: Log): void {
  const { target, askedFor, listIsOld, setup } = world;
  const { pauses, readings } = setup.traits;
  if (!pauses || readings || listIsOld || askedFor === 0 || askedFor !== target) return;
  log?.(world, read(target));
  check(leavesQuota(after(world, read(target)).effects.length > 0));
}

/** Asks to delete every instance at once, or else every failed one. No delete is answered meanwhile. */
export function checkDeletes(start: World, log?: Log): void {
  const { bursts, deletes: lowers = 'never' } = start.setup.traits;
  const chosen = start.vms.filter(({ life }) => life === 'failed' || (bursts && life === 'running'));
  // A delete lowers the target, so that of an instance which is listed beyond the target would cost a running one.
  if (spares(start) > 0) return;
  let world = { ...start, writesLeft: Infinity };
  const make = (move: Move) => {
    log?.(world, move);
    world = after(world, move);
  };
  chosen.forEach(({ id }, index) => {
    make(write({ kind: 'delete', ids: [id], lowers }, WRITERS[index]));
    while (world.guard.pending.calls.length > 0) make(questions(world, true)[0] ?? tick(world));
  });
  check(letsDeletesOut(chosen.length, world.guard.pending.sent.length));
}
