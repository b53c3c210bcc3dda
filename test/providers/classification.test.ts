/** The contract that every provider's classification keeps: what it does not fully understand never reaches the cloud. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { instanceId } from '../../src/simulator/aws/index.ts';
import { COMPUTE } from '../../src/simulator/azure/models.ts';
import { BASE, MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import { providerId } from '../../src/simulator/grpc/index.ts';
import { json, serveHttp } from '../../src/simulator/http.ts';
import { frame } from '../../src/transport/grpc.ts';
import { form, NAMED, post } from '../aws/support.ts';
import { send, SET } from '../azure/support.ts';
import { SERVICE } from '../grpc/peers.ts';
import { isRead } from '../harm/support.ts';
import { CLOUDS } from '../losses/support.ts';
import { working } from '../reporting/support.ts';
import { AGENT_POOL, ContainerService } from '../support/container-service.ts';
import { type Hook, intercepted } from '../support/intercept.ts';
import { GROUP, stage, startGuard } from '../support/stage.ts';
import { grpcBehindGuard, rawGrpc } from './support.ts';

/** Sends one call to the guard at this URL. */
type Send = (url: string) => Promise<unknown>;

interface Contract {
  /** Starts a guard before a cloud with 90 instances. `writes` counts the calls other than reads that the cloud got. */
  start(
    settings: object,
  ): Promise<{ url: string; logs: Record<string, any>[]; writes(): number; failReads(status: number): void }>;
  /** Writes just as the autoscaler sends them. */
  ordinary: Record<string, Send>;
  /** An unknown call that has no size and names no instance. */
  unknown: Send;
  /** Writes with a field that the autoscaler never sends, and unknown calls with a size or an instance. */
  neverPassed: Record<string, Send>;
  /** Writes whose meaning the guard must look up. */
  lookedUp?: Record<string, Send>;
}

function behindFront(name: keyof typeof CLOUDS): Contract['start'] {
  return async (settings) => {
    const [provider, inner] = CLOUDS[name];
    const { front, rig } = intercepted(inner);
    const staged = await stage(provider, rig, { ...settings });
    const failing =
      (status: number): Hook =>
      (asked, truth) =>
        isRead(asked) ? json(status, {}) : truth();
    const writes = () => front.received.filter((asked) => !isRead(asked)).length;
    return { ...staged, writes, failReads: (status) => void (front.hook = failing(status)) };
  };
}

const azure =
  (method: string, path: string, body?: unknown, headers = {}): Send =>
  (url) =>
    send(url, method, path, body, headers);
const aws =
  (...request: Parameters<typeof form>): Send =>
  (url) =>
    post(url, form(...request));
const kube = (method: string, path: string, body?: unknown, type = 'merge-patch+json') =>
  azure(method, path, body, { 'content-type': `application/${method === 'PATCH' ? type : 'json'}` });
const grpc =
  (method: string, as: string, request: object, more: number[] = []): Send =>
  (url) =>
    rawGrpc(url, method, frame(Buffer.concat([SERVICE[as]!.requestSerialize(request), Buffer.from(more)])));

const SKU = { name: 'Standard_NC6s_v3', tier: 'Standard', capacity: 91 };
const NEW_IMAGE = {
  upgradePolicy: { mode: 'Automatic' },
  virtualMachineProfile: { storageProfile: { imageReference: { id: 'new' } } },
};
const DEPLOYMENT = COMPUTE.replace('Microsoft.Compute', 'Microsoft.Resources/deployments/grow');
const MANUAL = { scale: { manual: [{ size: 'Standard_NC24', count: 91 }] } };
const [DEPLOYMENTS, MACHINE] = [`${BASE}/machinedeployments`, `${BASE}/machines/${GROUP}-0`];
const MARKED = { metadata: { annotations: { [MARK]: 'now' } } };
const NODE = { providerId: providerId(GROUP, 0) };

/** A GET and a PUT, as the autoscaler marks a Machine. */
const putMachine =
  (edit: (machine: any) => unknown): Send =>
  async (url) => {
    const { json: machine } = await send(url, 'GET', MACHINE);
    machine.metadata.annotations[MARK] = 'now';
    edit(machine);
    return kube('PUT', MACHINE, machine)(url);
  };

const CONTRACTS: Record<string, Contract> = {
  'Azure scale sets': {
    start: behindFront('Azure Uniform'),
    ordinary: {
      'a resize until 1.34': azure('PUT', SET, { location: 'eastus', sku: SKU }),
      'a resize in an edge zone, from 1.35': azure('PUT', SET, {
        name: GROUP,
        location: 'eastus',
        sku: SKU,
        extendedLocation: { name: 'a', type: 'EdgeZone' },
      }),
      'a delete': azure('POST', `${SET}/delete?forceDeletion=true`, { instanceIds: ['0'] }),
    },
    unknown: azure('PATCH', SET, { tags: { team: 'ml' } }),
    neverPassed: {
      'a resize with a new image': azure('PUT', SET, { sku: SKU, properties: NEW_IMAGE }),
      'a resize with a field inside an allowed one': azure('PATCH', SET, { sku: { ...SKU, name: { size: 1 } } }),
      'a delete with another field': azure('POST', `${SET}/delete`, { instanceIds: ['0'], all: true }),
      'a deployment with a capacity': azure('PUT', DEPLOYMENT, {
        properties: { template: { resources: [{ sku: { Capacity: 1 } }] } },
      }),
      'a deployment of a linked template': azure('PUT', DEPLOYMENT, { properties: { templateLink: { id: 'a' } } }),
      'a scale action': azure('POST', `${SET}/scaleOut`, { capacity: 1 }),
      'an upgrade of named VMs': azure('POST', `${SET}/manualupgrade`, { instanceIds: ['0'] }),
      'a command on one VM': azure('POST', `${SET}/virtualMachines/0/runCommand`),
      'a delete of the resource group': azure('DELETE', COMPUTE.split('/providers/')[0]!),
      'a batch': azure('POST', '/batch', { requests: [{ httpMethod: 'DELETE', url: SET }] }),
    },
  },

  'Azure agent pools': {
    async start(settings) {
      const fleet = new Fleet();
      fleet.add('Standard_NC24', 90);
      const service = new ContainerService(fleet);
      let failure: number | undefined;
      const cloud = await serveHttp((asked) => (failure && isRead(asked) ? json(failure, {}) : service.answer(asked)));
      onTestFinished(() => cloud.close());
      const guard = await startGuard({ provider: 'azure', upstream: cloud.url, ...settings });
      const writes = () => cloud.calls.filter((call) => !call.startsWith('GET')).length;
      return { ...guard, writes, failReads: (status) => void (failure = status) };
    },
    ordinary: {
      'a resize in the body': azure('PUT', AGENT_POOL, {
        properties: { type: 'VirtualMachines', mode: 'System', virtualMachinesProfile: MANUAL },
      }),
      'a resize in headers': azure('PUT', AGENT_POOL, {}, { 'Target-Count': '91', SKU: 'Standard_NC24' }),
    },
    unknown: azure('POST', `${AGENT_POOL}/abort`),
    neverPassed: {
      'a resize with an upgrade': azure('PUT', AGENT_POOL, {
        properties: { virtualMachinesProfile: MANUAL, orchestratorVersion: '1.36' },
      }),
      'a count by another method': azure('PATCH', AGENT_POOL, { properties: { count: 1 } }),
      'a count in a header, by another method': azure('PATCH', AGENT_POOL, {}, { 'Target-Count': '1' }),
      "a count in the cluster's profiles": azure('PUT', AGENT_POOL.split('/agentPools')[0]!, {
        properties: { agentPoolProfiles: [{ count: 1 }] },
      }),
    },
    lookedUp: { 'a delete': azure('POST', `${AGENT_POOL}/deleteMachines`, { machineNames: ['a'] }) },
  },

  AWS: {
    start: behindFront('AWS'),
    ordinary: {
      'a resize': aws('SetDesiredCapacity', { ...NAMED, DesiredCapacity: 91, HonorCooldown: false }),
      'a terminate': aws('TerminateInstanceInAutoScalingGroup', {
        InstanceId: instanceId(0),
        ShouldDecrementDesiredCapacity: true,
      }),
    },
    unknown: aws('SuspendProcesses', NAMED),
    neverPassed: {
      'a resize with another field': aws('SetDesiredCapacity', { ...NAMED, DesiredCapacity: 91, Force: true }),
      'a resize with a new template': aws('UpdateAutoScalingGroup', {
        ...NAMED,
        DesiredCapacity: 91,
        'LaunchTemplate.Version': 2,
      }),
      'a resize in other letters': aws('setdesiredcapacity', { ...NAMED, DesiredCapacity: 1 }),
      'a delete of the group in other letters': aws('deleteautoscalinggroup', NAMED),
      'a scheduled resize': aws('PutScheduledUpdateGroupAction', { ...NAMED, MaxSize: 1 }),
      'a policy that sets a size': aws('PutScalingPolicy', { ...NAMED, ScalingAdjustment: 1 }),
      'a detach': aws('DetachInstances', { ...NAMED, 'InstanceIds.member.1': instanceId(0) }),
      'a change of health': aws('SetInstanceHealth', { InstanceId: instanceId(0), HealthStatus: 'Unhealthy' }),
      "the shield's call": aws('SetInstanceProtection', {
        ...NAMED,
        'InstanceIds.member.1': instanceId(0),
        ProtectedFromScaleIn: false,
      }),
    },
  },

  gRPC: {
    start: grpcBehindGuard,
    ordinary: {
      'an increase': grpc('NodeGroupIncreaseSize', 'NodeGroupIncreaseSize', { id: GROUP, delta: 1 }),
      'a delete': grpc('NodeGroupDeleteNodes', 'NodeGroupDeleteNodes', {
        id: GROUP,
        nodes: [{ ...NODE, name: 'a', labels: { a: 'b' } }],
      }),
      'a refresh': grpc('Refresh', 'Refresh', {}),
    },
    unknown: grpc('NodeGroupWarm', 'NodeGroupNodes', { id: GROUP }),
    neverPassed: {
      'an increase with another field': grpc('NodeGroupIncreaseSize', 'NodeGroupIncreaseSize', {
        id: GROUP,
        delta: 1,
        future: 'a',
      }),
      'a delete with another field': grpc(
        'NodeGroupDeleteNodes',
        'NodeGroupDeleteNodes',
        { id: GROUP, nodes: [NODE] },
        [24, 1],
      ),
      'a refresh with a number': grpc('Refresh', 'NodeGroupIncreaseSize', { delta: 1 }),
      'an unknown resize': grpc('NodeGroupSetSize', 'NodeGroupIncreaseSize', { id: GROUP, delta: 1 }),
      'an unknown delete': grpc('NodeGroupForceDeleteNodes', 'NodeGroupDeleteNodes', { id: GROUP, nodes: [NODE] }),
      'an unknown call with a provider id': grpc('StopNode', 'NodeGroupNodes', { id: NODE.providerId }),
    },
  },

  'Cluster API': {
    start: behindFront('Cluster API'),
    ordinary: {
      'a resize until 1.32': kube('PUT', `${DEPLOYMENTS}/${GROUP}/scale`, { kind: 'Scale', spec: { replicas: 91 } }),
      'a resize from 1.33': kube('PATCH', `${DEPLOYMENTS}/${GROUP}/scale`, { spec: { replicas: 91 } }),
      'a mark': putMachine(() => {}),
    },
    unknown: kube('PATCH', `${DEPLOYMENTS}/${GROUP}`, { spec: { minReadySeconds: 5 } }),
    neverPassed: {
      'a drop with another field': kube('PATCH', `${DEPLOYMENTS}/${GROUP}`, {
        spec: { minReadySeconds: 5, replicas: 1 },
      }),
      'a mark with another annotation': putMachine(
        ({ metadata }) => (metadata.annotations['cluster.x-k8s.io/remediate-machine'] = ''),
      ),
      'a mark without the labels': putMachine(({ metadata }) => delete metadata.labels),
      'a new provider id': kube('PATCH', MACHINE, { spec: { providerID: 'other' } }),
      'a mark as a JSON patch': kube(
        'PATCH',
        MACHINE,
        [{ op: 'add', path: '/metadata/annotations', value: MARKED.metadata.annotations }],
        'json-patch+json',
      ),
      "a Machine's status": kube('PATCH', `${MACHINE}/status`, { status: { failureReason: 'a' } }),
      'a delete of every Machine': kube('DELETE', `${BASE}/machines`),
      'a delete of every group': kube('DELETE', DEPLOYMENTS),
      'a delete of the VM behind a Machine': kube(
        'DELETE',
        '/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/default/awsmachines/a',
      ),
      "a size in the cluster's topology": kube(
        'PATCH',
        `${BASE}/clusters/a`,
        [{ op: 'replace', path: '/spec/topology/workers/machineDeployments/0/replicas', value: 1 }],
        'json-patch+json',
      ),
      'a scale of another kind': kube('PUT', `${BASE}/kubeadmcontrolplanes/a/scale`, { spec: {} }),
    },
    lookedUp: { 'a mark': kube('PATCH', MACHINE, MARKED), 'a delete': kube('DELETE', MACHINE) },
  },
};

describe.each(Object.entries(CONTRACTS))('%s', (_, { start, ordinary, unknown, neverPassed, lookedUp = {} }) => {
  const verdicts = (logs: Record<string, any>[]) => logs.filter(({ event }) => event === 'write');

  test.each(Object.entries(ordinary))('%s passes', async (_, call) => {
    const { url, writes } = await start({});
    await call(url);
    expect(writes()).toBe(1);
  });

  test('an unknown call is refused', async () => {
    const { url, writes, logs } = await start({});
    await unknown(url);
    expect([writes(), verdicts(logs)]).toMatchObject([0, [{ outcome: 'refused', reason: 'unknown-call' }]]);
  });

  test('each call that --passthrough lets through is logged', async () => {
    const { url, writes, logs } = await start({ passthrough: '*' });
    await unknown(url);
    await unknown(url);
    const logged = {
      outcome: 'forwarded',
      reason: 'allow-listed',
      msg: expect.stringMatching(/forwarded .* unchecked/),
    };
    expect([writes(), verdicts(logs)]).toMatchObject([2, [logged, logged]]);
  });

  test('no pattern lets through an extra field, a size or an instance', async () => {
    const { url, writes, logs } = await start({ passthrough: '*' });
    for (const [name, call] of Object.entries(neverPassed)) {
      await call(url);
      expect([writes(), verdicts(logs.splice(0))], name).toMatchObject([0, [{ outcome: 'refused' }]]);
    }
  });

  test('observe mode sends those same calls on, so it is the guard that stops them', async () => {
    const { url, writes } = await start({ mode: 'observe' });
    for (const call of Object.values(neverPassed)) await call(url);
    expect(writes()).toBe(Object.keys(neverPassed).length);
  });

  for (const [name, call] of Object.entries(lookedUp)) {
    test.each([403, 404, 500])(`${name} is not forwarded when its lookup gets a %i`, async (status) => {
      const { url, writes, logs, failReads } = await start({ passthrough: '*' });
      failReads(status);
      await call(url);
      expect([writes(), verdicts(logs)]).toMatchObject([0, [{ outcome: 'unverifiable', reason: 'lookup-failed' }]]);
    });
  }
});

test('a new image for a scale set is refused', async () => {
  const { url, writes } = await behindFront('Azure Uniform')({});
  expect([(await send(url, 'PATCH', SET, { properties: NEW_IMAGE })).status, writes()]).toEqual([412, 0]);
});

test('a resize that would also change the VM size of a scale set is not sent', async () => {
  const { url, writes } = await behindFront('Azure Uniform')({});
  const { error } = await send(url, 'PUT', SET, { sku: { ...SKU, name: 'Standard_D2' } });
  expect([error.message, writes()]).toEqual([expect.stringContaining('from Standard_NC6s_v3 to Standard_D2'), 0]);
});

test.for(['deallocate', 'reimage'])(
  'to %s a named VM is refused while its Node is busy, and passes once it is drained',
  async (action) => {
    const { url, drain } = await working('Azure Uniform');
    const stop = async () => [
      (await send(url, 'POST', `${SET}/${action}`, { instanceIds: ['4'] })).status,
      (await send(url, 'POST', `${SET}/virtualMachines/4/${action}`)).status,
    ];
    expect(await stop()).toEqual([412, 412]);
    await drain(4);
    expect(await stop()).toEqual([202, 202]);
  },
);

test('a pattern for one field of a Cluster API group allows no other field beside it', async () => {
  const { url, writes } = await behindFront('Cluster API')({ passthrough: '* (changes spec.minReadySeconds)' });
  await kube('PATCH', `${DEPLOYMENTS}/${GROUP}`, { spec: { minReadySeconds: 5, template: { spec: {} } } })(url);
  expect(writes()).toBe(0);
  await kube('PATCH', `${DEPLOYMENTS}/${GROUP}`, { spec: { minReadySeconds: 5 } })(url);
  expect(writes()).toBe(1);
});
