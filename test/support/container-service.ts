/** An AKS cluster with one agent pool of type VirtualMachines. Each of the fleet's groups is one VM size in it. */
import type { Fleet, Machine, Pool } from '../../src/simulator/fleet.ts';
import { type Answer, type Asked, json } from '../../src/simulator/http.ts';
import { armError, Operations, page, readBody, segmentsOf } from '../../src/simulator/azure/arm.ts';
import { COMPUTE, PROVISIONING, RESOURCE_GROUP, SUBSCRIPTION } from '../../src/simulator/azure/models.ts';

const CLUSTER = `/subscriptions/${SUBSCRIPTION}/resourcegroups/Demo/providers/Microsoft.ContainerService/managedClusters/demo`;
export const AGENT_POOL = `${CLUSTER}/agentPools/gpu`;

interface Body {
  readonly machinenames?: readonly string[];
  readonly properties?: {
    readonly count?: number;
    readonly powerstate?: { readonly code?: string };
    readonly virtualmachinesprofile?: {
      readonly scale?: { readonly manual?: { size?: string; sizes?: string[]; count: number }[] };
    };
  };
}

export function machineName({ id }: Machine): string {
  return `aks-gpu-12345678-vms${id}`;
}

export class ContainerService {
  /** Laid over the pool's `properties`. */
  properties: object = {};
  private readonly fleet: Fleet;
  private readonly operations = new Operations();

  constructor(fleet: Fleet) {
    this.fleet = fleet;
  }

  answer(asked: Asked): Answer {
    if (!asked.headers.authorization) return armError(401, 'AuthenticationFailed', 'No token was given.');
    const segments = segmentsOf(asked);
    const sizes = [...this.fleet.pools.values()];
    if (segments[4] === 'locations') return this.operations.poll(asked);
    if (segments[6] === 'virtualmachines') return this.vms(asked, sizes, segments[7]);
    if (segments.length === 8) return json(200, { id: CLUSTER, properties: { nodeResourceGroup: RESOURCE_GROUP } });
    if (segments.length === 9) return json(200, { value: [this.model(sizes)] });
    if (segments[9] !== 'gpu') return armError(404, 'NotFound', 'The agent pool was not found.');
    if (asked.method === 'GET') return json(200, this.model(sizes));

    const { machinenames = [], properties = {} } = readBody<Body>(asked.body);
    if (segments[10] === 'deletemachines') {
      for (const size of sizes) {
        const named = size.live().filter((each) => machinenames.includes(machineName(each)));
        size.remove(
          named.map(({ id }) => id),
          true,
        );
      }
      return this.operations.accepted(asked);
    }
    for (const size of sizes) size.resize(countFor(size, asked, properties) ?? size.target);
    return asked.method === 'DELETE' ? this.operations.accepted(asked) : json(200, this.model(sizes));
  }

  private model(sizes: readonly Pool[]): object {
    const manual = sizes.map((size) => ({ size: size.name, count: size.reported() }));
    return {
      id: AGENT_POOL,
      name: 'gpu',
      properties: {
        type: 'VirtualMachines',
        mode: 'User',
        provisioningState: 'Succeeded',
        virtualMachinesProfile: { scale: { manual } },
        virtualMachineNodesStatus: sizes.map((size) => ({ size: size.name, count: size.running().length })),
        ...this.properties,
      },
    };
  }

  private vms(asked: Asked, sizes: readonly Pool[], name: string | undefined): Answer {
    const models = (shown: (size: Pool) => Machine[]): { name: string }[] =>
      sizes.flatMap((size) => shown(size).map((machine) => vmModel(size, machine)));
    if (name === undefined)
      return page(
        asked,
        models((size) => size.listed()),
        (vm) => vm,
      );
    const found = models((size) => size.all()).find((vm) => vm.name === name);
    return found ? json(200, found) : armError(404, 'ResourceNotFound', 'The resource was not found.');
  }
}

/** The worst reading of a write: a size that the manual profiles leave out is removed. */
function countFor(size: Pool, { method, headers }: Asked, properties: Body['properties']): number | undefined {
  if (method === 'DELETE' || properties?.powerstate?.code === 'Stopped') return 0;
  if (headers.sku === size.name) return Number(headers['target-count']);
  const manual = properties?.virtualmachinesprofile?.scale?.manual;
  return manual
    ? (manual.find((profile) => (profile.size ?? profile.sizes?.[0]) === size.name)?.count ?? 0)
    : properties?.count;
}

function vmModel(size: Pool, machine: Machine): { name: string } & Record<string, unknown> {
  return {
    name: machineName(machine),
    id: `${COMPUTE}/virtualMachines/${machineName(machine)}`,
    tags: { 'aks-managed-poolName': 'gpu' },
    properties: {
      vmId: `${size.uid}-${machine.id}`,
      hardwareProfile: { vmSize: size.name },
      provisioningState: PROVISIONING[size.stateOf(machine)],
    },
  };
}
