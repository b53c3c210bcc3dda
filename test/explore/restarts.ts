/** The guard starts again: with nothing, with its saved state, or with a state that it can read only later. */
import type { Memory } from '../../src/control/memory.ts';
import { toSave } from '../../src/control/restore.ts';
import { NOW } from './abstraction.ts';
import { noteSent, outcomes } from './landing.ts';
import { allForgotten } from './told.ts';
import { type Move, nodesOf, tell, type World } from './world.ts';

const WITH = { blank: 'nothing', saved: 'its saved state', late: 'a store that it cannot read' };

/** Each write on its way may land or not. */
export function restarts(world: World): Move[] {
  const { sent, unread } = world.guard.pending;
  if (unread) return sent.length > 0 ? [] : [['the saved state is read at last', (next) => readLate(next, unread)]];
  return sent.reduceRight<Move[]>(
    (rest, { call, write }) =>
      [outcomes(world, call, write)[0]!, ['the write is lost', 'unknown', () => {}] as const].flatMap(([end, , act]) =>
        rest.map(([later, goOn]): Move => [
          `${end}, and ${later}`,
          (next) => {
            act(next);
            noteSent(next, write, 'unknown');
            goOn(next);
          },
          true,
        ]),
      ),
    [[`the guard restarts with ${WITH[world.setup.traits.restarts!]}`, restart, true]],
  );
}

/** The store has a write only if the guard asked for it to be saved first. */
function restart(world: World): void {
  const { guards, traits } = world.setup;
  const { state, pending, rest, about } = world.guard;
  const writes = state.writes.filter(({ call }) => pending.saved.includes(call));
  const memory = toSave({ ...state, writes }, { config: guards.config, now: NOW, nodes: nodesOf(world) });
  world.guard = traits.restarts === 'late' ? guards.started(memory) : guards.fresh;
  world.lateLaunchDue = false;
  if (traits.restarts === 'saved')
    return tell(world, `restored ${rest} ${about.join()}`, () => ({ type: 'restored', memory }));
  for (const vm of world.vms) vm.inStore = traits.restarts === 'late' && vm.shown === 'yes' && !vm.writtenOff;
  allForgotten(world);
}

function readLate(world: World, memory: Memory): void {
  for (const vm of world.vms) {
    if (vm.inStore) vm.shown = 'yes';
    vm.inStore = false;
  }
  world.askedFor = Math.max(world.askedFor, memory.ledger.raise?.to ?? 0);
  tell(world, 'restored late', () => ({ type: 'restored', memory, late: true }));
}
