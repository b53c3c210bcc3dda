/** Looks at the Nodes and pods behind instances that are about to be deleted, or have gone. */
import PQueue from 'p-queue';
import type { Inspector } from '../engine/ports.ts';
import { SYSTEM_CLOCK, waitAtMost } from '../lib/clock.ts';
import type { Inspection, InstanceId } from '../control/facts.ts';
import { statusOf } from './access.ts';
import type { KubeClient } from './client.ts';
import type { Node, NodeWitness } from './witness.ts';
import { isServing, workOn } from './workloads.ts';

const LOOKUPS_AT_ONCE = 8;
/** For all the lookups about one loss. A closed Node whose pods are not known by then counts as drained. */
const DRAIN_CHECK_MS = 10_000;

export class NodeInspector implements Inspector {
  /** Whether a closed Node had work left when it went down. Its pods are cleared away soon after. */
  private readonly hadWork = new WeakMap<Node, Promise<boolean>>();
  private readonly background = new PQueue({ concurrency: LOOKUPS_AT_ONCE });

  constructor(
    private readonly client: KubeClient,
    private readonly witness: NodeWitness,
  ) {
    witness.onChange = (next, previous): void => {
      const kept = previous && this.hadWork.get(previous);
      const last = next ?? previous;
      if (!last?.closed || next?.ready) return;
      if (kept) this.hadWork.set(last, kept);
      else if (previous?.ready) this.hadWork.set(last, this.hasWork(last));
    };
  }

  async inspect(
    ids: readonly InstanceId[],
    ms: number,
    isKnown: (id: InstanceId) => boolean,
  ): Promise<Inspection | undefined> {
    const { client, witness } = this;
    const [signal, queue] = [AbortSignal.timeout(Math.floor(ms)), new PQueue({ concurrency: LOOKUPS_AT_ONCE })];
    if (!witness.synced) await waitAtMost(SYSTEM_CLOCK, ms, witness.ready());
    const all = witness.all();
    if (!all) return undefined;
    const serving = new Map<InstanceId, { node: string; pods: string[] | undefined }>();
    const look = async (id: InstanceId, { name: node }: Node): Promise<void> => {
      try {
        if (await isServing(client, node, signal)) serving.set(id, { node, pods: await workOn(client, node, signal) });
      } catch (error) {
        if (statusOf(error) !== 404) serving.set(id, { node, pods: undefined });
      }
    };
    const named = [...new Set(ids)].map((id) => ({ id, node: witness.nodeOf(id) }));
    await queue.addAll(
      named.flatMap(({ id, node }) => (node?.vouches && !node.deleted ? (): Promise<void> => look(id, node) : [])),
    );
    const isStray = ({ vouches, worker, instance }: Node): boolean =>
      vouches && worker && !(instance && isKnown(instance.id));
    const strays = named.every(({ node }) => node) ? [] : all.filter(isStray).map(({ createdAt }) => createdAt);
    return { serving, strays };
  }

  async drainedSince(id: InstanceId): Promise<number | undefined> {
    const node = this.witness.nodeOf(id);
    if (!node?.closed) return undefined;
    return (await (this.hadWork.get(node) ?? this.hasWork(node))) ? undefined : (node.closedAt ?? 0);
  }

  private hasWork({ name }: Node): Promise<boolean> {
    const signal = AbortSignal.timeout(DRAIN_CHECK_MS);
    return this.background.add(() =>
      workOn(this.client, name, signal).then(
        (pods) => pods.length > 0,
        () => false,
      ),
    );
  }
}
