/**
 * Stops drains. The autoscaler evicts a Node's pods before it asks the cloud for the delete, so refusing the delete
 * would come too late. It leaves a Node alone that has the annotation `scale-down-disabled`.
 */
import * as z from 'zod';
import { causeOf } from '../lib/errors.ts';
import { statusOf } from '../kubernetes/access.ts';
import type { KubeClient } from '../kubernetes/client.ts';
import { annotate, FREEZE_MARK, SCALE_DOWN_DISABLED } from '../kubernetes/objects.ts';
import type { Node, NodeWitness } from '../kubernetes/witness.ts';
import { textAt } from '../transport/json.ts';
import { type Freeze, isActive, timeOf } from './freezes.ts';

const UPDATES_AT_ONCE = 8;
const REQUEST_MS = 10_000;
/** After this many failures in a row, a pass leaves the other Nodes to the next one. */
const MAX_FAILURES = 16;
/** The autoscaler's taint for the Nodes that it means to remove next. */
const CANDIDATE_TAINT = 'DeletionCandidateOfClusterAutoscaler';

/** Goes on a Node in the same write as the annotation, so that no crash can leave one without the other. */
const MARK = z.object({
  freeze: z.string(),
  /** Any guard may take an expired mark off, so none is left for good if its guard's state is lost. */
  until: z.iso.datetime(),
  /** The value that `scale-down-disabled` had before. */
  was: z.string().optional(),
});

/** What should be on the Nodes at one moment. */
export interface Plan {
  readonly now: number;
  /** This guard's freezes, those that have ended too. */
  readonly freezes: readonly Freeze[];
  /** The freeze in force that covers a Node. */
  covering(node: Node): Freeze | undefined;
  /** False for a guard that may not know every Node that the freezes cover. */
  readonly mayRemove: boolean;
}

type Annotated = Pick<Node, 'scaleDownDisabled' | 'freezeMark'>;
/** Annotate the Node for a freeze, take the guard's annotations off, or leave it. */
type Change = Freeze | 'remove' | undefined;

export class NodeAnnotations {
  /** Why the latest pass could not update every Node. */
  problem: string | undefined;
  private plan: Plan | undefined;
  private pass: Promise<void> | undefined;
  private failed = new Set<string>();
  private stopped = false;

  constructor(
    private readonly client: KubeClient,
    private readonly nodes: NodeWitness,
  ) {}

  /** Updates each Node that differs from the plan. A pass that is under way goes on by the new plan. Never rejects. */
  apply(plan: Plan): Promise<void> {
    this.plan = plan;
    return (this.pass ??= this.updateAll(plan).finally(() => (this.pass = undefined)));
  }

  /** The ids of the freezes that still have a mark on a Node. Undefined without a view of the Nodes. */
  marked(): Set<string> | undefined {
    const nodes = this.nodes.all();
    return nodes && new Set(nodes.flatMap(({ freezeMark }) => markOf(freezeMark)?.freeze ?? []));
  }

  stop(): void {
    this.stopped = true;
  }

  private async updateAll(plan: Plan): Promise<void> {
    // A Node that always fails must not keep the others waiting.
    const urgency = ({ name, taints }: Node): number =>
      this.failed.has(name) ? 0 : taints.includes(CANDIDATE_TAINT) ? 2 : 1;
    const waiting = (this.nodes.all() ?? [])
      .filter((node) => changeFor(node, node, plan))
      .sort((a, b) => urgency(a) - urgency(b));
    const failed = new Set<string>();
    let [failuresInARow, problem] = [0, undefined as string | undefined];
    const work = async (): Promise<void> => {
      for (let node; !this.stopped && failuresInARow < MAX_FAILURES && (node = waiting.pop());) {
        try {
          await this.update(node);
          failuresInARow = 0;
        } catch (error) {
          failuresInARow += 1;
          failed.add(node.name);
          problem = this.problem = causeOf(error);
        }
      }
    };
    await Promise.all(Array.from({ length: UPDATES_AT_ONCE }, work));
    this.failed = new Set([...failed, ...waiting.map(({ name }) => name).filter((name) => this.failed.has(name))]);
    this.problem = problem;
  }

  /** A PUT of the whole Node, which fails on any change since the GET. The autoscaler's role cannot patch Nodes. */
  private async update(node: Node, attempts: number = 3): Promise<void> {
    const path = `/api/v1/nodes/${encodeURIComponent(node.name)}`;
    const signal = AbortSignal.timeout(REQUEST_MS);
    try {
      const object = await this.client.json('GET', path, { signal });
      const [disabled, freezeMark] = [SCALE_DOWN_DISABLED, FREEZE_MARK].map((key) =>
        textAt(object, 'metadata', 'annotations', key),
      );
      const change = this.plan && changeFor(node, { scaleDownDisabled: disabled === 'true', freezeMark }, this.plan);
      if (!change) return;
      const was = disabled === 'true' ? markOf(freezeMark)?.was : disabled;
      const annotations =
        change === 'remove'
          ? { [SCALE_DOWN_DISABLED]: was, [FREEZE_MARK]: undefined }
          : {
              [SCALE_DOWN_DISABLED]: 'true',
              [FREEZE_MARK]: JSON.stringify({ freeze: change.id, until: timeOf(change.until + 999), was }),
            };
      await this.client.json('PUT', path, { body: annotate(object, annotations), signal });
    } catch (error) {
      if (statusOf(error) === 409 && attempts > 1) return this.update(node, attempts - 1);
      if (statusOf(error) !== 404) throw error;
    }
  }
}

/** An annotation without a mark is someone else's, and so is one whose mark another guard's freeze still holds. */
function changeFor(node: Node, { scaleDownDisabled, freezeMark }: Annotated, plan: Plan): Change {
  const mark = markOf(freezeMark);
  const own = plan.freezes.find(({ id }) => id === mark?.freeze);
  const stands = own && isActive(own, plan.now);
  const wanted = stands ? own : plan.covering(node);
  if (wanted && !scaleDownDisabled) return wanted;
  const isOver = mark && (own ? !stands : Date.parse(mark.until) <= plan.now);
  if (!isOver) return undefined;
  return wanted ?? (plan.mayRemove ? 'remove' : undefined);
}

function markOf(text: string | undefined): z.infer<typeof MARK> | undefined {
  try {
    return text === undefined ? undefined : MARK.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
