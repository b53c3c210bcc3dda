/** Which unfilled slots of a Cluster API group the guard may give up. Each write of the plan is still judged. */
import { mayHaveNode } from '../kernel/floor.ts';
import { type Census, holdsSlot, type Instance, type World } from './facts.ts';

export interface Trim {
  readonly from: number;
  readonly to: number;
  /** The Machines to mark first, so that the drop takes no other. */
  readonly marks: readonly Instance[];
}

/** Gives up at most `slots`, or says why there is nothing safe to do. */
export function planTrim(census: Census, slots: number, world: World): Trim | string {
  const { reading: from = 0, victimsPickedBy, minSize } = census;
  if (victimsPickedBy === 'pool') return "a MachinePool's provider picks which instances go";
  if (victimsPickedBy === 'rollout') return 'a rollout is under way';
  if (minSize === undefined) return "the group's min size is not a number";
  const live = census.instances.filter(holdsSlot);
  const empty = live.filter((machine) => isSurelyEmpty(machine, world));
  const isMarked = ({ status }: Instance): boolean => status === 'marked';
  if (live.filter(isMarked).length > empty.filter(isMarked).length) return 'a running Machine is marked for deletion';

  const to = Math.max(from - slots, live.length - empty.length, minSize);
  if (to >= from && to === minSize) return `the group's min size is ${minSize}`;
  if (to >= from) return world.nodes ? 'its Machines have Nodes' : 'no view of the Nodes shows which Machines run';
  const oldestFirst = empty.toSorted(
    (a, b) => Number(isMarked(b)) - Number(isMarked(a)) || (a.createdAt ?? 0) - (b.createdAt ?? 0),
  );
  return { from, to, marks: oldestFirst.slice(0, Math.max(0, live.length - to)).filter((each) => !isMarked(each)) };
}

/** The guard marks a Machine only if it has no VM, or a current view shows that it has no Ready Node. */
export function isSurelyEmpty(machine: Instance, world: World): boolean {
  return !mayHaveNode(machine, world) && (machine.unjoined === 'without-vm' || world.nodes !== undefined);
}
