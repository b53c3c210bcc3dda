/** Censuses of scale sets and probes of VMs, with the Compute SDK. */
import { ComputeManagementClient } from '@azure/arm-compute';
import { createHttpHeaders, type PipelineRequest, type PipelineResponse } from '@azure/core-rest-pipeline';
import { asSize, type Census, type GroupId, type Instance, type InstanceId, type Probe } from '../../policy/facts.ts';
import type { Call, Cloud } from '../../engine/provider.ts';
import { at } from '../../transport/json.ts';
import type { Upstream } from '../../transport/upstream.ts';
import { partsOf, poolOf, ROUTES } from './paths.ts';
import { poolCensus } from './pools.ts';
import { instanceOf, isState } from './replies.ts';
import { ArmError, openSession, type Session } from './session.ts';

export function azureCloud(upstream: Upstream, { headers }: Call): Cloud {
  const clientFor = (id: string, signal: AbortSignal): ComputeManagementClient =>
    computeClient(upstream.url, partsOf(id).subscription, openSession(upstream, { headers }, signal));
  return {
    census(group, signal): Promise<Census> {
      const pool = poolOf(group);
      if (pool === undefined) return census(clientFor(group, signal), group);
      return poolCensus(openSession(upstream, { headers }, signal), pool, group);
    },
    probe: (group, ids, signal) => Promise.all(ids.map((id) => probe(clientFor(id, signal), group, id))),
  };
}

/**
 * The SDK builds the requests, pages and reads the models. The session carries them, because the SDK's own transport
 * retries, follows `nextLink` to any origin with the token, and drops the deadline after the first page.
 */
function computeClient(endpoint: URL, subscription: string, session: Session): ComputeManagementClient {
  const sendRequest = async (request: PipelineRequest): Promise<PipelineResponse> => {
    const { text, json } = await session(request.url);
    if (!at(json, 'id') && !Array.isArray(at(json, 'value')))
      throw new Error('the reply has no "id" and no "value" list');
    return {
      request,
      status: 200,
      headers: createHttpHeaders({ 'content-type': 'application/json' }),
      bodyAsText: text,
    };
  };
  const noCredential = { getToken: (): Promise<null> => Promise.resolve(null) };
  const client = new ComputeManagementClient(noCredential, subscription, {
    endpoint: endpoint.origin,
    httpClient: { sendRequest },
  });
  for (const { name } of client.pipeline.getOrderedPolicies()) client.pipeline.removePolicy({ name });
  return client;
}

async function census(client: ComputeManagementClient, group: GroupId): Promise<Census> {
  const { resourceGroup, name } = partsOf(group);
  const set = await client.virtualMachineScaleSets.get(resourceGroup, name);
  if (set.id?.toLowerCase() !== group) throw new Error('the reply is about another scale set');
  // A filter that names no real set gives an empty list, so the id is copied from the set's own body.
  const vms = isState(set.orchestrationMode, 'flexible')
    ? client.virtualMachines.list(resourceGroup, { filter: `'virtualMachineScaleSet/id' eq '${set.id}'` })
    : client.virtualMachineScaleSetVMs.list(resourceGroup, name);

  // A list that shifts between pages can show a VM twice.
  const instances = new Map<InstanceId, Instance>();
  const creating = new Set<InstanceId>();
  for await (const { id, provisioningState, vmId } of vms) {
    const instance = instanceOf({ id, properties: { provisioningState, vmId } });
    instances.set(instance.id, instance);
    if (isState(provisioningState, 'creating')) creating.add(instance.id);
  }
  const surges = set.overprovision === true || set.upgradePolicy?.rollingUpgradePolicy?.maxSurge === true;
  return {
    identity: set.uniqueId,
    reading: asSize(set.sku?.capacity),
    instances: [...instances.values()],
    surge: surges ? [{ units: creating.size, why: 'replacement' }] : [],
  };
}

async function probe(client: ComputeManagementClient, group: GroupId, id: InstanceId): Promise<Probe> {
  const { resourceGroup, name } = partsOf(id);
  const set = ROUTES.setVm.exec(id)?.[1];
  try {
    if (set !== undefined) {
      const vm = await client.virtualMachineScaleSetVMs.get(resourceGroup, partsOf(set).name, name);
      return isState(vm.provisioningState, 'deleting') ? 'leaving' : 'present';
    }
    const vm = await client.virtualMachines.get(resourceGroup, name);
    if (isState(vm.provisioningState, 'deleting')) return 'leaving';
    // An agent pool's VMs need not be in any set.
    return poolOf(group) || vm.virtualMachineScaleSet?.id || !vm.vmId ? 'present' : 'detached';
  } catch (error) {
    // `ResourceNotFound` is about the top-level resource. For a Uniform VM that is its set, and proves nothing.
    const goneCode = set === undefined ? 'ResourceNotFound' : 'NotFound';
    if (error instanceof ArmError && error.status === 404 && error.code === goneCode) return 'gone';
    throw error;
  }
}
