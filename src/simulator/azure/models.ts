/** Scale sets and VMs as Resource Manager writes them. */
import type { Machine, Pool } from '../fleet.ts';

export const SUBSCRIPTION = '00000000-0000-0000-0000-000000000000';
export const RESOURCE_GROUP = 'Demo-Nodes';
export const COMPUTE = `/subscriptions/${SUBSCRIPTION}/resourceGroups/${RESOURCE_GROUP}/providers/Microsoft.Compute`;

export interface AzureOptions {
  /** The sets are Flexible, not Uniform. */
  flexible?: boolean;
  overprovision?: boolean;
  spot?: boolean;
  /** Of spot sets; `Delete` unless given. */
  evictionPolicy?: 'Delete' | 'Deallocate';
  /** Items to a page; 50 unless given. */
  pageSize?: number;
  /** Milliseconds from accepting a named delete until it starts. */
  deleteLag?: number;
  /** Named deletes are accepted and then never carried out. */
  deletesFail?: boolean;
  /** The `Retry-After` of a throttled read, in seconds. */
  retryAfter?: number;
}

export const PROVISIONING = { starting: 'Creating', running: 'Succeeded', deleting: 'Deleting' } as const;

export function setId(name: string): string {
  return `${COMPUTE}/virtualMachineScaleSets/${name}`;
}

/** How calls name a VM: by number in a Uniform set, by name in a Flexible one. */
export function vmName(set: string, id: number, { flexible }: AzureOptions): string {
  return flexible ? `${set}_${id}` : String(id);
}

export function vmId(set: string, id: number, options: AzureOptions): string {
  return `${options.flexible ? COMPUTE : setId(set)}/virtualMachines/${vmName(set, id, options)}`;
}

export function isBusy(pool: Pool): boolean {
  return pool.all().some((machine) => pool.stateOf(machine) !== 'running');
}

export function setModel(pool: Pool, options: AzureOptions): object {
  return {
    name: pool.name,
    id: setId(pool.name),
    type: 'Microsoft.Compute/virtualMachineScaleSets',
    location: 'eastus',
    tags: {},
    sku: { name: 'Standard_NC6s_v3', tier: 'Standard', capacity: pool.reported() },
    properties: {
      orchestrationMode: options.flexible ? 'Flexible' : 'Uniform',
      provisioningState: pool.beingDeleted ? 'Deleting' : isBusy(pool) ? 'Updating' : 'Succeeded',
      overprovision: options.overprovision ?? false,
      uniqueId: pool.uid,
      virtualMachineProfile: {
        ...(options.spot && { priority: 'Spot', evictionPolicy: options.evictionPolicy ?? 'Delete' }),
        osProfile: { computerNamePrefix: pool.name, linuxConfiguration: {} },
        storageProfile: { osDisk: { osType: 'Linux', createOption: 'FromImage', diskSizeGB: 128 } },
      },
    },
  };
}

export function vmModel(pool: Pool, machine: Machine, options: AzureOptions): object {
  const state = pool.stateOf(machine);
  const provisioningState = PROVISIONING[state];
  const statuses = [
    { code: `ProvisioningState/${provisioningState.toLowerCase()}` },
    { code: `PowerState/${state === 'deleting' ? 'stopping' : machine.deallocated ? 'deallocated' : state}` },
  ];
  return {
    name: `${pool.name}_${machine.id}`,
    id: vmId(pool.name, machine.id, options),
    location: 'eastus',
    ...(!options.flexible && { instanceId: String(machine.id) }),
    properties: {
      // A new VM may take a freed instance id, but never a `vmId`.
      vmId: `${pool.uid}-${machine.id}-${Math.floor(machine.launchedAt)}`,
      provisioningState,
      instanceView: { statuses },
      ...(options.flexible && { virtualMachineScaleSet: { id: setId(pool.name) } }),
    },
  };
}
