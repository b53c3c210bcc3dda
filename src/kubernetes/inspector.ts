/** Looks at the Nodes and pods behind instances that are about to be deleted, or that the cloud no longer lists. */
import { setMaxListeners } from 'node:events';
import PQueue from 'p-queue';
import type { Inspector, Kubelet } from '../engine/ports.ts';
import { SYSTEM_CLOCK, waitAtMost } from '../lib/clock.ts';
import type { Inspection, InstanceId, Naming } from '../control/facts.ts';
import type { KubeClient } from './client.ts';
import { cutoffReader } from './expendable.ts';
import { readLeases } from './leases.ts';
import { inspectNamed, type Lookup } from './named-nodes.ts';
import type { Node, NodeWitness } from './witness.ts';
import { workOn } from './workloads.ts';

const LOOKUPS_AT_ONCE = 16;
const KUBELETS_MS = 3000;
/** One look at the kubelets lists the pods of at most this many Nodes. */
const MAX_DRAIN_CHECKS = 100;

export class NodeInspector implements Inspector {
  constructor(
    private readonly client: KubeClient,
    private readonly witness: NodeWitness,
    private readonly cutoff: Lookup['cutoff'] = cutoffReader(client, undefined),
  ) {}

  async inspect(named: Naming, ms: number, isAnothers: (id: InstanceId) => boolean): Promise<Inspection | undefined> {
    const { client, witness, cutoff } = this;
    const signal = deadline(ms);
    if (!witness.synced) await waitAtMost(SYSTEM_CLOCK, ms, witness.ready());
    return inspectNamed(named, { client, witness, cutoff, isAnothers, signal });
  }

  async kubelets(ids: readonly InstanceId[]): Promise<Map<InstanceId, Kubelet>> {
    const nodes = new Map<InstanceId, Node>();
    for (const id of ids) {
      const node = this.witness.nodeOf(id);
      if (node && !node.deleted) nodes.set(id, node);
    }
    const signal = deadline(KUBELETS_MS);
    const [leases, drained] = await Promise.all([
      readLeases(this.client, new Set([...nodes.values()].map(({ name }) => name)), signal),
      this.drainedAmong([...nodes.values()], signal),
    ]);
    const kubelets = new Map<InstanceId, Kubelet>();
    for (const [id, node] of nodes) {
      const lease = leases.get(node.name);
      kubelets.set(id, { drained: drained.has(node), ...(lease && { lease }) });
    }
    return kubelets;
  }

  /** Of too many closed Nodes it takes a random run, so that repeated looks reach them all. */
  private async drainedAmong(nodes: readonly Node[], signal: AbortSignal): Promise<Set<Node>> {
    const closed = nodes.filter((node) => node.closed);
    const start = Math.floor(Math.random() * closed.length);
    const chosen = [...closed.slice(start), ...closed.slice(0, start)].slice(0, MAX_DRAIN_CHECKS);
    const drained = new Set<Node>();
    const look = async (node: Node): Promise<void> => {
      const pods = await workOn(this.client, node.name, signal).catch(() => undefined);
      if (pods?.length === 0) drained.add(node);
    };
    await new PQueue({ concurrency: LOOKUPS_AT_ONCE }).addAll(chosen.map((node) => (): Promise<void> => look(node)));
    return drained;
  }
}

/** A time limit that many requests share. Without the call, Node warns of a leak at the eleventh. */
function deadline(ms: number): AbortSignal {
  const signal = AbortSignal.timeout(Math.floor(ms));
  setMaxListeners(Infinity, signal);
  return signal;
}
