/**
 * A search of its own for deletes by name: every short run of two instances whose Nodes change in any way, with
 * restarts, freezes, failing lookups and an operator. The cloud is honest here. The other families cover its lies.
 */
import type { Config, InspectedNode, Inspection, KnownNode, Nodes } from '../../src/control/facts.ts';
import { type GroupState, NEW_GROUP } from '../../src/control/group.ts';
import type { Effect, Happening } from '../../src/control/protocol.ts';
import { toSave } from '../../src/control/restore.ts';
import { step } from '../../src/control/step.ts';
import { loadMemory, saveMemory } from '../../src/state/saved-group.ts';

const TEN_MINUTES = 600_000;
const START = 100 * TEN_MINUTES;
// prettier-ignore
const CONFIG: Config = {
  mode: 'enforce', cacheTtl: 0, confirmAfter: 120_000, settle: 120_000, sampleSize: 3, hasWitness: true, probesAtOnce: 0,
  shield: false, launchesLate: false, evictionsShrink: false, drainsOnDelete: false,
};

/** All but `drained` have work. `blank` is Ready and has no provider id. */
type NodeKind = 'busy' | 'tainted' | 'drained' | 'blank' | 'unreachable' | 'deleted';
const BECOMES: Record<NodeKind, NodeKind[]> = {
  busy: ['tainted', 'unreachable', 'deleted'],
  tainted: ['busy', 'drained'],
  drained: ['busy'],
  blank: ['busy'],
  unreachable: ['busy', 'deleted'],
  deleted: ['blank'],
};

interface Vm {
  readonly id: string;
  readonly node: NodeKind;
  readonly registeredAt: number;
  /** The guard has known of the instance while it could see its Node. */
  readonly seenWithNode?: boolean;
  /** The guard has held or paced its delete, and an operator has run `accept` since. */
  readonly standing?: 'waiting' | 'released';
}

interface World {
  readonly vms: readonly Vm[];
  readonly now: number;
  readonly fault?: 'no view' | 'no pods' | 'frozen' | undefined;
  readonly lastPacedAt?: number;
  readonly guard: GroupState;
}

type Move = readonly [words: string, make: () => World];

class Breach extends Error {}

/** Breadth first, so a transcript is a shortest one. */
export function searchDeletes(depth: number): { states: number; broken?: string[] } {
  const kinds = ['busy', 'drained', 'blank', 'unreachable'] as const;
  let level = kinds.flatMap((a, index) =>
    kinds.slice(index).map((b) => {
      const vms = [a, b].map((node, at) => ({ id: 'ab'[at]!, node, registeredAt: 0 }));
      return { world: { vms, now: START, guard: NEW_GROUP } as World, path: [`a is ${a}, and b is ${b}`] };
    }),
  );
  const seen = new Set<string>();
  for (let moves = 0; moves < depth; moves += 1) {
    const next: typeof level = [];
    for (const { world, path } of level) {
      for (const [words, make] of movesFrom(world)) {
        try {
          const reached = make();
          const key = JSON.stringify(reached, (name, value) =>
            name === 'epoch' ? 0 : value instanceof Map ? [...value] : value,
          );
          if (seen.size < seen.add(key).size) next.push({ world: reached, path: [...path, words] });
        } catch (error) {
          if (error instanceof Breach) return { states: seen.size, broken: [...path, words, error.message] };
          throw error;
        }
      }
    }
    level = next;
  }
  return { states: seen.size };
}

function movesFrom(world: World): Move[] {
  const { vms, now } = world;
  const change = (vm: Vm, node: NodeKind): Move => {
    const changed = { ...vm, node, registeredAt: vm.node === 'deleted' ? now : vm.registeredAt };
    return [`${vm.id} turns ${node}`, () => ({ ...world, vms: vms.map((each) => (each === vm ? changed : each)) })];
  };
  const faults = world.fault ? [undefined] : (['no view', 'no pods', 'frozen'] as const);
  const named = [...vms.map((vm) => [vm]), ...(vms.length > 1 ? [vms] : [])];
  const read = { type: 'size-read', call: 0, reading: undefined, fresh: true, deadline: Infinity } as const;
  return [
    ...vms.flatMap((vm) => BECOMES[vm.node].map((node) => change(vm, node))),
    ...faults.map((fault): Move => [fault ?? 'all is well again', () => ({ ...world, fault })]),
    ...named.map((each): Move => [`delete ${each.map(({ id }) => id).join()}`, () => remove(world, each)]),
    ['the group is read', () => tell(world, read)],
    ['ten minutes pass', () => ({ ...world, now: now + TEN_MINUTES })],
    ['the guard restarts', () => restart(world)],
    ['an operator runs accept', () => release(world)],
  ];
}

function restart(world: World): World {
  const memory = loadMemory(saveMemory(toSave(world.guard, { config: CONFIG, now: world.now, nodes: nodesOf(world) })));
  return tell({ ...world, guard: NEW_GROUP }, { type: 'restored', memory });
}

function release(world: World): World {
  const vms = world.vms.map((vm): Vm => (vm.standing ? { ...vm, standing: 'released' } : vm));
  return tell({ ...world, vms }, { type: 'deletes-released' });
}

function remove(before: World, named: readonly Vm[]): World {
  const [ids, effects] = [named.map(({ id }) => id), [] as Effect[]];
  const write = { kind: 'delete', ids, lowers: 'per-instance' } as const;
  const asked = { call: 1, write, inspection: inspect(before), by: 'caller', deadline: Infinity } as const;
  const world = tell(before, { type: 'write-asked', ...asked }, effects);
  const { fault, now, vms, lastPacedAt = -Infinity } = world;
  const isPaced = ({ node, seenWithNode, standing }: Vm) =>
    (node === 'unreachable' || (node === 'deleted' && seenWithNode)) && standing !== 'released';
  const down = vms.filter((vm) => ids.includes(vm.id) && isPaced(vm)).length;
  const tooFast = down + Number(now - lastPacedAt < TEN_MINUTES) > 1;

  if (!effects.some(({ type }) => type === 'forward')) {
    const mustPass = (vm: Vm) => vm.node === 'drained' && fault !== 'no view' && fault !== 'frozen';
    if (named.every(mustPass)) throw new Breach('a drained Node was kept');
    const waits = (vm: Vm) => ids.includes(vm.id) && !vm.standing && fault !== 'frozen';
    return { ...world, vms: vms.map((vm) => (waits(vm) ? { ...vm, standing: 'waiting' } : vm)) };
  }
  if (fault === 'frozen') throw new Breach('a node was removed under a freeze');
  if (down > 0 && tooFast) throw new Breach('two instances behind Nodes that are down went within ten minutes');
  for (const { node, standing } of named) {
    const onOperatorsWord = standing === 'released' && (fault !== undefined || node === 'blank');
    // This is a stated limit: the autoscaler's taint counts as a drain while pods cannot be listed.
    const onTaint = node === 'tainted' && fault === 'no pods';
    if (['busy', 'tainted', 'blank'].includes(node) && !onOperatorsWord && !onTaint) throw new Breach('work was lost');
  }
  const after = { ...world, vms: vms.filter(({ id }) => !ids.includes(id)), ...(down > 0 && { lastPacedAt: now }) };
  return tell(after, { type: 'write-ended', call: 1, result: 'accepted' });
}

/** Answers each census and each save at once. */
function tell(before: World, happening: Happening, all: Effect[] = []): World {
  const [nodes, frozen] = [nodesOf(before), before.fault === 'frozen'];
  const { state: guard, effects } = step(CONFIG, before.guard, { ...happening, at: before.now, nodes, frozen });
  const isSeen = ({ id, node }: Vm) => nodes && node !== 'blank' && node !== 'deleted' && guard.ledger.entries.has(id);
  let world: World = {
    ...before,
    guard,
    vms: before.vms.map((vm) => (isSeen(vm) ? { ...vm, seenWithNode: true } : vm)),
  };
  all.push(...effects);
  for (const effect of effects) {
    const instances = world.vms.map(({ id }) => ({ id, weight: 1, status: 'counts' }) as const);
    const census = { reading: instances.length, instances, surge: [] };
    if (effect.type === 'take-census') world = tell(world, { type: 'census-ended', epoch: effect.epoch, census }, all);
    if (effect.type === 'save') world = tell(world, { type: 'saved', call: effect.call }, all);
  }
  return world;
}

function matched({ vms }: World) {
  return vms.filter(({ node }) => node !== 'blank' && node !== 'deleted');
}

function nodesOf(world: World): Nodes | undefined {
  if (world.fault === 'no view') return undefined;
  const known = ({ id, node, registeredAt: createdAt }: Vm): KnownNode => {
    const closed = node === 'tainted' || node === 'drained';
    return { name: id, createdAt, spot: false, ready: node !== 'unreachable', closed, deleted: false };
  };
  return {
    states: new Map(matched(world).map(({ id, node }) => [id, node === 'busy' ? 'ready' : 'down'])),
    known: new Map(matched(world).map((vm) => [vm.id, known(vm)])),
    claimed: [],
  };
}

function inspect(world: World): Inspection | undefined {
  if (world.fault === 'no view') return undefined;
  const podsOf = ({ node }: Vm) => (world.fault === 'no pods' ? undefined : node === 'drained' ? [] : ['pod']);
  const inspected = (vm: Vm): InspectedNode => {
    const tainted = vm.node === 'tainted' || vm.node === 'drained';
    return { name: vm.id, ready: vm.node !== 'unreachable', tainted, shutDown: false, pods: podsOf(vm) };
  };
  const [newest] = world.vms.filter(({ node }) => node === 'blank').toSorted((a, b) => b.registeredAt - a.registeredAt);
  return {
    nodes: new Map(matched(world).map((vm) => [vm.id, inspected(vm)])),
    unmatched: newest && { name: newest.id, createdAt: newest.registeredAt, pods: podsOf(newest) },
  };
}
