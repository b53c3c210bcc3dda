/**
 * Stand-ins for the infrastructure, bootstrap and control plane providers, which keep Cluster API's v1beta2 contracts.
 * Each VM that boots gets a Ready Node with one pod on it. Everything else is left to the real controllers.
 */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { API, baseOf } from '../tools/support/cluster-api.ts';
import type { TestCluster } from '../tools/support/cluster.ts';
import { CRDS, until } from './manager.ts';

export const CLUSTER = 'test';
export const VERSION = 'v1.34.0';
export const PODS = '/api/v1/namespaces/default/pods';

const GROUP_OF = {
  TestCluster: 'infrastructure',
  TestMachine: 'infrastructure',
  TestMachineTemplate: 'infrastructure',
  TestConfig: 'bootstrap',
  TestConfigTemplate: 'bootstrap',
  TestControlPlane: 'controlplane',
};
type Kind = keyof typeof GROUP_OF;

const groupOf = (kind: Kind) => `${GROUP_OF[kind]}.${API}`;
const pathOf = (kind: Kind) => `/apis/${groupOf(kind)}/v1beta2/namespaces/default/${kind.toLowerCase()}s`;
export const refTo = (kind: Kind) => ({ apiGroup: groupOf(kind), kind, name: CLUSTER });

/** A Machine counts as available only if its Node reports all four conditions. */
export function nodeStatus(Ready: 'True' | 'False') {
  const conditions = Object.entries({ Ready, MemoryPressure: 'False', DiskPressure: 'False', PIDPressure: 'False' });
  const lastTransitionTime = new Date().toISOString();
  return { conditions: conditions.map(([type, status]) => ({ type, status, lastTransitionTime })) };
}

export async function installProviders({ api }: TestCluster) {
  for (const kind of Object.keys(GROUP_OF) as Kind[]) {
    const [group, plural] = [groupOf(kind), `${kind.toLowerCase()}s`];
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await api('POST', CRDS, {
      metadata: { name: `${plural}.${group}`, labels: { [`${API}/v1beta2`]: 'v1beta2' } },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind, plural },
        versions: [{ name: 'v1beta2', served: true, storage: true, schema }],
      },
    });
  }
}

/** Makes the Cluster, whose workload cluster is the same API server, and runs the providers until `stop`. */
export async function startProviders({ api, kubeconfig }: TestCluster) {
  const create = (kind: Kind, body: object) =>
    api('POST', pathOf(kind), { apiVersion: `${groupOf(kind)}/v1beta2`, kind, metadata: { name: CLUSTER }, ...body });
  await create('TestCluster', { spec: {}, status: { initialization: { provisioned: true } } });
  await create('TestMachineTemplate', { spec: { template: { spec: { size: 'gpu' } } } });
  await create('TestConfigTemplate', { spec: { template: { spec: { role: 'worker' } } } });
  await create('TestControlPlane', {
    spec: { version: VERSION },
    status: { version: VERSION, externalManagedControlPlane: true, initialization: { controlPlaneInitialized: true } },
  });
  await api('POST', '/api/v1/namespaces/default/secrets', {
    metadata: { name: `${CLUSTER}-kubeconfig`, labels: { [`${API}/cluster-name`]: CLUSTER } },
    data: { value: readFileSync(kubeconfig, 'base64') },
  });
  await until("the manager's webhooks answer", () =>
    api('POST', `${baseOf()}/clusters`, {
      apiVersion: `${API}/v1beta2`,
      kind: 'Cluster',
      metadata: { name: CLUSTER },
      spec: { controlPlaneRef: refTo('TestControlPlane'), infrastructureRef: refTo('TestCluster') },
    }),
  );

  /** Cluster API gives a Machine and its infrastructure the same name, and the Node and the pod get it too. */
  async function boot(name: string) {
    const providerID = `test:///zone/vm-${name}`;
    await api('POST', '/api/v1/nodes', { metadata: { name }, spec: { providerID }, status: nodeStatus('True') });
    const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'trainer', uid: 'trainer', controller: true };
    await api('POST', PODS, {
      metadata: { name, ownerReferences: [owner] },
      spec: { nodeName: name, terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: 'trainer' }] },
    });
    await api('PATCH', `${PODS}/${name}/status`, { status: { phase: 'Running' } });
    await api('PATCH', `${pathOf('TestMachine')}/${name}`, {
      spec: { providerID },
      status: { initialization: { provisioned: true } },
    });
  }

  /** The MachineDeployments whose new Machines get no VM. */
  const outOfCapacity = new Set<string>();
  const waiting = async (kind: Kind): Promise<any[]> =>
    (await api('GET', pathOf(kind))).items.flatMap((each: any) => (each.status ? [] : each.metadata));
  async function reconcile() {
    for (const { name } of await waiting('TestConfig')) {
      const status = { dataSecretName: name, initialization: { dataSecretCreated: true } };
      await api('PATCH', `${pathOf('TestConfig')}/${name}`, { status });
    }
    for (const { name, labels } of await waiting('TestMachine')) {
      if (!outOfCapacity.has(labels[`${API}/deployment-name`])) await boot(name);
    }
  }

  const stopping = new AbortController();
  const loop = (async () => {
    // The controllers may delete an object between the list and the patch.
    for (; !stopping.signal.aborted; await sleep(500)) {
      await reconcile().catch((error) => (/: 404 /.test(error.message) ? undefined : Promise.reject(error)));
    }
  })();
  return { outOfCapacity, stop: () => (stopping.abort(), loop) };
}
