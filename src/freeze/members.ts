/** Which Nodes belong to a frozen group. */
import type { GroupId, InstanceId } from '../control/facts.ts';
import type { Guard } from '../engine/guard.ts';
import type { Node, NodeWitness } from '../kubernetes/witness.ts';
import type { Clock } from '../lib/clock.ts';

/** Well below the 10 minutes for which the autoscaler, by default, leaves an unneeded Node alone. */
const LIST_EVERY_MS = 30_000;

interface List {
  readonly at: number;
  /** `Members.arrivals` when the latest list that succeeded began. */
  arrivals: number;
  instances: readonly InstanceId[];
}

/**
 * Most provider ids do not name the group, and the guard does not list a group whose size is as expected. So when a
 * Node joins during a freeze, this asks the cloud for the frozen groups' instances.
 */
export class Members {
  private readonly lists = new Map<GroupId, List>();
  /** Counts the Nodes that have appeared with a provider id that names no group. */
  private arrivals = 0;

  constructor(
    private readonly guard: Guard,
    private readonly clock: Clock,
    nodes: NodeWitness | undefined,
  ) {
    nodes?.subscribe((next, previous) => {
      const instance = next?.instance;
      if (instance && instance.group === undefined && instance.id !== previous?.instance?.id) this.arrivals += 1;
    });
  }

  /** A test for the Nodes of these groups, by what is known now. */
  of(groups: readonly GroupId[]): (node: Node) => boolean {
    const ids = new Set(
      groups.flatMap((id) => [...this.guard.instancesOf(id), ...(this.lists.get(id)?.instances ?? [])]),
    );
    return ({ instance }) => instance !== undefined && (ids.has(instance.id) || groups.includes(instance.group ?? ''));
  }

  /** Lists each of these groups again, in the background, if a Node has joined since its last list. Forgets the others. */
  refresh(groups: readonly GroupId[]): void {
    const [now, arrivals] = [this.clock.now(), this.arrivals];
    for (const id of this.lists.keys()) if (!groups.includes(id)) this.lists.delete(id);
    for (const id of groups) {
      const last = this.lists.get(id) ?? { at: -Infinity, arrivals: 0, instances: [] };
      if (last.arrivals === arrivals || now - last.at < LIST_EVERY_MS) continue;
      const list = { ...last, at: now };
      this.lists.set(id, list);
      void this.guard.peek(id).then((census) => {
        if (census) Object.assign(list, { arrivals, instances: census.instances.map((instance) => instance.id) });
      });
    }
  }
}
