/** What a cluster's Nodes say: how much is at stake, what manages them, and whose provider id is of no use. */
import type { KubeClient } from '../kubernetes/client.ts';
import { isWorker } from '../kubernetes/objects.ts';
import { listAll } from '../remote/search.ts';
import { at, isObject, textAt } from '../transport/json.ts';

const KARPENTER_LABELS = ['karpenter.sh/nodepool', 'karpenter.sh/provisioner-name'];
/** The services that can run an autoscaler for you, by a label that they put on every Node. */
const SERVICES = { AKS: 'kubernetes.azure.com/cluster', GKE: 'cloud.google.com/gke-nodepool' };
const GPU_RESOURCE = /^[^/]+\/gpu$/;

export interface NodeSurvey {
  /** Worker Nodes that are not Karpenter's. A Node does not show whether the autoscaler manages its group. */
  readonly nodes: number;
  readonly gpus: number;
  readonly karpenterNodes: number;
  readonly service: string | undefined;
  /** The autoscaler takes the instances of these Nodes for ones that never joined, and deletes them. */
  readonly blankProviderIds: readonly string[];
  readonly duplicateProviderIds: readonly { readonly providerId: string; readonly nodes: readonly string[] }[];
}

interface NodeFacts {
  readonly name: string;
  readonly providerId: string;
  readonly gpus: number;
  readonly isKarpenters: boolean;
  readonly service: string | undefined;
}

export async function surveyNodes(client: KubeClient): Promise<NodeSurvey> {
  const all = await listAll(client, '/api/v1/nodes', (node) => (isWorker(node) ? factsOf(node) : undefined));
  const atStake = all.filter(({ isKarpenters }) => !isKarpenters);
  const byId = new Map<string, { providerId: string; nodes: string[] }>();
  for (const { name, providerId } of all.filter((node) => node.providerId)) {
    const sharing = byId.get(providerId.toLowerCase()) ?? { providerId, nodes: [] };
    byId.set(providerId.toLowerCase(), sharing);
    sharing.nodes.push(name);
  }
  return {
    nodes: atStake.length,
    gpus: atStake.reduce((sum, { gpus }) => sum + gpus, 0),
    karpenterNodes: all.length - atStake.length,
    service: all.find(({ service }) => service)?.service,
    blankProviderIds: all.filter(({ providerId }) => !providerId).map(({ name }) => name),
    duplicateProviderIds: [...byId.values()].filter(({ nodes }) => nodes.length > 1),
  };
}

function factsOf(node: unknown): NodeFacts {
  const hasLabel = (label: string): boolean => at(node, 'metadata', 'labels', label) !== undefined;
  const capacity = at(node, 'status', 'capacity');
  const gpus = Object.entries(isObject(capacity) ? capacity : {}).filter(([resource]) => GPU_RESOURCE.test(resource));
  return {
    name: textAt(node, 'metadata', 'name') ?? '',
    providerId: textAt(node, 'spec', 'providerID')?.trim() ?? '',
    gpus: gpus.reduce((sum, [, count]) => sum + (Number(count) || 0), 0),
    isKarpenters: KARPENTER_LABELS.some(hasLabel),
    service: Object.entries(SERVICES).find(([, label]) => hasLabel(label))?.[0],
  };
}
