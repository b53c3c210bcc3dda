/** The simulated gRPC provider, with the further calls that the real autoscaler makes. */
import type { Fleet } from '../../src/simulator/fleet.ts';
import { answer, describe, machinesIn } from '../../src/simulator/grpc/service.ts';
import type { Decoded, Fields } from '../../src/simulator/grpc/wire.ts';

const CAPACITY = { cpu: '4', memory: '16Gi', pods: '110' };

export function wholeService(fleet: Fleet, method: string, request: Decoded): Fields {
  switch (method) {
    case 'NodeGroupForNode': {
      const owner = [...fleet.pools.values()].find((pool) => machinesIn(pool, request).length > 0);
      return { 1: owner ? describe(owner) : {} };
    }
    case 'NodeGroupTemplateNodeInfo': {
      // The same bytes serve as the Node in field 1, until autoscaler 1.34, and in field 2 from then on.
      const node = template(request.text(1));
      return { 1: node, 2: node };
    }
    case 'GPULabel':
      return { 1: 'simulated/gpu' };
    case 'GetAvailableGPUTypes':
    case 'Refresh':
    case 'Cleanup':
      return {};
    default:
      return answer(fleet, method, request);
  }
}

/** A Ready Kubernetes Node. */
function template(group: string): Fields {
  const resources = Object.entries(CAPACITY).map(([name, quantity]) => ({ 1: name, 2: { 1: quantity } }));
  return {
    1: { 1: `${group}-template`, 11: [{ 1: 'kubernetes.io/os', 2: 'linux' }] },
    3: { 1: resources, 2: resources, 4: { 1: 'Ready', 2: 'True' } },
  };
}
