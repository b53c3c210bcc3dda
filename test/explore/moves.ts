/** Everything that can happen next: the guard's questions are answered, a caller calls, time passes, the cloud acts. */
import type { Write } from '../../src/policy/facts.ts';
import { toSave } from '../../src/policy/writes.ts';
import { DEADLINE, LONG, NOW, spell } from './abstraction.ts';
import { censusAnswers, passingLists, probeAnswers, readings, readSize, rowOf } from './answers.ts';
import { cloudMoves } from './cloud.ts';
import { answersEveryCall } from './invariants.ts';
import { land, noteSent, outcomes, writeAnswers } from './landing.ts';
import { allForgotten, longPasses, tidy, toldOf } from './told.ts';
import { CALLS, check, copy, isOver, isQuiet, type Move, nodesOf, tell, type World } from './world.ts';

export function movesFrom(world: World): Move[] {
  const { traits } = world.setup;
  const moves = answers(world, world.faultsLeft === 0);
  if (isQuiet(world) || traits.overlap) moves.push(...calls(world), ...cloudMoves(world));
  if (isQuiet(world)) moves.push(WAIT_LONG);
  if (traits.restarts && (isQuiet(world) || world.guard.pending.sent)) moves.push(...restarts(world));
  return world.faultsLeft > 0 ? moves : moves.filter(([, , fault]) => !fault);
}

export function after(world: World, [, act, fault]: Move): World {
  const next = copy(world);
  if (fault) next.faultsLeft -= 1;
  act(next);
  // Nothing else can happen before the store answers, so that is not a state of its own.
  if (next.guard.pending.save && !next.setup.traits.overlap) SAVE[1](next);
  const { sent: last } = next.guard.pending;
  if (last && isOver(next)) land(copy(next), last.call, last.write);
  tidy(next);
  const { calls: waiting, census, probes, save, sent, wakeIn } = next.guard.pending;
  check(answersEveryCall(waiting.length, Boolean(census || probes || save || sent || wakeIn)));
  if (isQuiet(next)) {
    if (next.setup.traits.surge)
      toldOf(next, Math.min(next.peak, next.vms.filter(({ shown }) => shown === 'yes').length));
    next.census = next.saying = undefined;
    next.sizeBefore = 0;
    for (const vm of next.vms) vm.newerThanCensus = false;
  }
  return next;
}

/** What the guard is waiting for. The first move is what a cloud in good order would do. `honest` saves listing lies. */
export function answers(world: World, honest = false): Move[] {
  const { census, probes, save, sent, proposal, wakeIn } = world.guard.pending;
  const moves: Move[] = [];
  if (sent) moves.push(...writeAnswers(world, sent.call, sent.write));
  if (save) moves.push(SAVE);
  if (probes) moves.push(...probeAnswers(world, probes, honest));
  if (census) moves.push(...censusAnswers(world, honest));
  if (proposal) moves.push(write(proposal, CALLS.own));
  // A store that is too slow is a restart that forgets, which has its own family.
  if (wakeIn && (moves.length === 0 || (world.setup.traits.overlap && !save))) {
    moves.push([`${wakeIn} ms pass`, (next) => tell(next, 'tick', () => ({ type: 'tick' }), wakeIn)]);
  }
  return moves;
}

const SAVE: Move = [
  'the write is saved',
  (world) => tell(world, 'saved', () => ({ type: 'saved', call: world.guard.pending.save! })),
];

export const WAIT_LONG: Move = [
  'five minutes pass',
  (world) => {
    longPasses(world);
    tell(world, 'long', () => ({ type: 'tick' }), LONG);
  },
];

export function read(reading: number | undefined, fault = false): Move {
  return [`the size is read as ${reading}`, (world) => readSize(world, reading), fault];
}

export function write(asked: Write, call: number = CALLS.write): Move {
  const by = call === CALLS.own ? 'guard' : 'caller';
  const words = `the ${by} writes: ${spellWrite(asked)}`;
  const event = { type: 'write-asked', call, write: asked, by, deadline: DEADLINE } as const;
  return [words, (world) => tell(world, words + call, () => event)];
}

function spellWrite(asked: Write): string {
  if (asked.kind === 'delete') return `delete ${asked.ids.join()}, lowering ${asked.lowers}`;
  if (asked.kind === 'set' && asked.deletesGroup) return 'delete the group';
  if (asked.kind === 'unmark') return `unmark ${asked.instance.id}`;
  return 'size' in asked ? `${asked.kind} ${asked.size}` : 'delta' in asked ? `add ${asked.delta}` : spell(asked);
}

function calls(world: World): Move[] {
  const { traits } = world.setup;
  const { calls: open, sent, proposal } = world.guard.pending;
  const moves = open.includes(CALLS.read) ? [] : readings(world).map((each, index) => read(each, index > 0));
  if (traits.listsPass && !sent) moves.push(...passingLists(world));
  const numbers = traits.overlap === 'writes' ? [CALLS.write, CALLS.secondWrite] : [CALLS.write];
  const call = numbers.find((each) => !open.includes(each) && sent?.call !== each);
  if (call && !proposal) moves.push(...writes(world).map((each) => write(each, call)));
  return moves;
}

/** The caller may be wrong in any way: it asks for any size, and names any instance that the cloud still knows. */
function writes(world: World): Write[] {
  const { traits, size } = world.setup;
  const all: Write[] = [];
  // A write that will not land is of interest only if it would lower the target.
  for (let to = 0; to <= (world.writesLeft === 0 ? world.target - 1 : size); to++) {
    if (!traits.relative) all.push({ kind: 'set', size: to });
    else if (to !== world.target) all.push({ kind: 'add', delta: to - world.target });
    if (traits.caps) all.push({ kind: 'cap', size: to });
  }
  if (traits.parks) all.push({ kind: 'set', size: 0, deletesGroup: true });
  for (const vm of world.vms) {
    if (traits.deletes && vm.life !== 'none') all.push({ kind: 'delete', ids: [vm.id], lowers: traits.deletes });
    if (vm.mark) all.push({ kind: 'unmark', instance: { ...rowOf(world, vm), status: 'marked' } });
  }
  return all;
}

/** A write on its way may land or not. The store has it only if the guard asked for it to be saved first. */
function restarts(world: World): Move[] {
  const { guards, traits } = world.setup;
  const { state, pending } = world.guard;
  const restart = (next: World) => {
    Object.assign(next, { guard: guards.fresh, lateLaunchDue: false });
    if (traits.restarts === 'blank') return allForgotten(next);
    const memory = pending.saved
      ? toSave(state, { config: guards.config, now: NOW, nodes: nodesOf(next) })
      : state.memory;
    const name = `restored ${world.guard.rest} ${world.guard.about.join()}`;
    tell(next, name, () => ({ type: 'restored', memory }));
  };
  const words = `the guard restarts with ${traits.restarts === 'blank' ? 'nothing' : 'its saved state'}`;
  const { sent } = pending;
  if (!sent) return [[words, restart, true]];
  const ends = [outcomes(world, sent.call, sent.write)[0]!, ['the write is lost', 'unknown', () => {}] as const];
  return ends.map(([end, , act]) => [
    `${end}, and ${words}`,
    (next) => {
      act(next);
      noteSent(next, sent.write, 'unknown');
      restart(next);
    },
    true,
  ]);
}
