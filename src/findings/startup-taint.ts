/** `startup-taint`: a CSI start-up taint on a Node whose driver is ready, so that the Node takes no pods. */
import type { Attempt, Log } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import type { KubeClient } from '../kubernetes/client.ts';
import { Mirror } from '../kubernetes/mirror.ts';
import { isLeaving, taintKeys } from '../kubernetes/objects.ts';
import type { Node, NodeWitness } from '../kubernetes/witness.ts';
import { at, isObject, listAt, textAt } from '../transport/json.ts';
import type { Detector, Problem } from './detector.ts';

const NODES = '/api/v1/nodes';
const CSI_NODES = '/apis/storage.k8s.io/v1/csinodes';
/** A ready driver gets this long to remove its taint by itself. One that comes back is a finding at once. */
const LINGER_MS = 30_000;

interface CsiNode {
  /** The uid of its Node. One that is left from an earlier Node of that name proves nothing. */
  readonly owner: string | undefined;
  readonly ready: readonly string[];
}

export class StartupTaints implements Detector {
  readonly name = 'startup-taint';
  /** By Node uid, the watched taints that it was seen to lose. */
  private readonly lifted = new Map<string, Set<string>>();
  private readonly csiNodes: Mirror<CsiNode>;
  /** By Node uid, since when it has had a taint whose driver is ready. */
  private since = new Map<string, number>();

  constructor(
    private readonly client: KubeClient,
    private readonly nodes: NodeWitness,
    private readonly keys: readonly string[],
    private readonly clock: Clock,
    log: Log,
  ) {
    nodes.subscribe((next, previous) => this.noteLifted(next, previous));
    this.csiNodes = new Mirror(client, { path: CSI_NODES, log, reduce: csiNodeOf });
  }

  async scan(): Promise<Problem[] | undefined> {
    const [nodes, csiNodes, now] = [this.nodes.all(), this.csiNodes.items, this.clock.now()];
    if (!nodes || !csiNodes) return undefined;
    const earlier = this.since;
    this.since = new Map();
    const problems: Problem[] = [];
    for (const node of nodes) {
      const { name } = node;
      const stuck = stuckTaints(node, this.keys, csiNodes.get(name));
      if (stuck.length === 0) continue;
      const since = earlier.get(node.uid) ?? now;
      this.since.set(node.uid, since);
      const returned = stuck.some((key) => this.lifted.get(node.uid)?.has(key));
      if (!returned && now - since < LINGER_MS) continue;
      problems.push({
        subject: name,
        cause: `The taint ${stuck.join(', ')} ${returned ? 'came back to' : 'is still on'} ${name} after its driver was ready, so the Node takes no pods.`,
        fix: 'Upgrade Karpenter (AWS provider v1.0.4 or later) and the CSI driver (EBS v1.45.0 or later), or turn on --repair startup-taint.',
        about: { kind: 'Node', name, uid: node.uid },
        repair: () => this.repair(name, node.uid, stuck),
      });
    }
    return problems;
  }

  stop(): void {
    this.csiNodes.stop();
  }

  private noteLifted(next: Node | undefined, previous: Node | undefined): void {
    if (!previous) return;
    if (next?.uid !== previous.uid) return void this.lifted.delete(previous.uid);
    for (const key of this.keys.filter((each) => previous.taints.includes(each) && !next.taints.includes(each))) {
      this.lifted.set(next.uid, (this.lifted.get(next.uid) ?? new Set<string>()).add(key));
    }
  }

  /** A PUT of the whole Node, which fails on any change since the GET. The autoscaler's role cannot patch Nodes. */
  private async repair(name: string, uid: string, keys: readonly string[]): Promise<Attempt> {
    const csiNode = csiNodeOf(await this.client.json('GET', `${CSI_NODES}/${name}`));
    const body = await this.client.json('GET', `${NODES}/${name}`);
    const node = { uid: textAt(body, 'metadata', 'uid') ?? '', leaving: isLeaving(body), taints: taintKeys(body) };
    const stuck = node.uid === uid ? stuckTaints(node, keys, csiNode) : [];
    if (stuck.length === 0 || !isObject(body) || !isObject(body.spec)) {
      return { outcome: 'skipped', detail: 'the Node or its driver changed meanwhile' };
    }
    body.spec.taints = listAt(body.spec, 'taints').filter((taint) => !stuck.includes(textAt(taint, 'key') ?? ''));
    await this.client.json('PUT', `${NODES}/${name}`, { body });
    return { outcome: 'repaired', detail: `removed the taint ${stuck.join(', ')}` };
  }
}

/** A driver is ready once it has said how many volumes it can attach, which is the EBS driver's own test. */
function csiNodeOf(csiNode: unknown): CsiNode {
  const owner = listAt(csiNode, 'metadata', 'ownerReferences').find((each) => at(each, 'kind') === 'Node');
  const drivers = listAt(csiNode, 'spec', 'drivers').filter((each) => at(each, 'allocatable', 'count') !== undefined);
  return { owner: textAt(owner, 'uid'), ready: drivers.flatMap((each) => textAt(each, 'name') ?? []) };
}

/** A taint's key starts with its driver's name. */
function stuckTaints(
  { uid, leaving, taints }: Pick<Node, 'uid' | 'leaving' | 'taints'>,
  keys: readonly string[],
  csiNode: CsiNode | undefined,
): string[] {
  if (leaving || !csiNode || (csiNode.owner ?? uid) !== uid) return [];
  return keys.filter((key) => taints.includes(key) && csiNode.ready.includes(key.split('/')[0] ?? ''));
}
