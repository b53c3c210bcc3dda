/** For each provider, a group of 90 with its Nodes, and what the autoscaler needs besides the route to find it. */
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as aws from '../../src/simulator/aws/index.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import * as grpc from '../../src/simulator/grpc/index.ts';
import { wholeService } from '../support/grpc-service.ts';
import { GROUP } from '../support/stage.ts';
import { addGroup, API, baseOf, installKinds, MAX_SIZE, MIN_SIZE } from '../tools/support/cluster-api.ts';
import type { TestCluster } from '../tools/support/cluster.ts';
import { type Defer, listen, type Outside } from './outside.ts';
import { nodeBody, runKubelets } from './workload.ts';

export interface Site {
  cluster: TestCluster;
  outside: Outside;
  folder: string;
  defer: Defer;
  /** The cloud holds its callers to its quotas, or on gRPC takes a second for each delete. */
  strict?: boolean;
  /** The Nodes have no provider id. Not on Cluster API. */
  blankIds?: boolean;
  /** The first instances that are launched run, but never register a Node. Not on Cluster API. */
  neverJoin?: number;
}

export interface Cloud {
  /** Takes the guard's place in the route when there is no guard. */
  address: string;
  /** The autoscaler's. The route's own variables win over these. */
  flags?: string[];
  env?: Record<string, string>;
  /** `lost` counts running instances that were deleted though nobody named them. */
  state(): Promise<{ target: number; running: number; lost: number }>;
  /** Makes the API report this size until an instance is lost, or the true one again. */
  report(size: number | undefined, listed?: number): void;
  /** Launches beyond this many instances fail. */
  limit(instances: number): void;
  /** Sets the size behind the autoscaler's back. */
  resize?(size: number): void;
  evict?(count: number): void;
  /** The calls that a quota turned away. */
  throttled?: string[];
}

export async function startFleet(
  { cluster, defer, blankIds, neverJoin = 0 }: Site,
  providerId: (id: number) => string,
) {
  const fleet = new Fleet({ list: 500, boot: 3000, delete: 8000 });
  const pool = fleet.add(GROUP, 90);
  const idOf = (id: number) => (id >= 90 && id < 90 + neverJoin ? undefined : blankIds ? '' : providerId(id));
  defer(await runKubelets(cluster, pool, idOf));
  return {
    fleet,
    state: async () => ({ target: pool.target, running: pool.running().length, lost: pool.lost }),
    limit: (instances: number) => void (pool.quota = instances),
    resize: (size: number) => pool.resize(size),
    evict: (count: number) => pool.evict(count),
    report(size?: number, listed?: number) {
      pool.lies = {
        listed,
        get reading() {
          return pool.lost ? undefined : size;
        },
      };
    },
  };
}

export const at = (url: string) => ({ address: new URL(url).host });

export async function startAws(site: Site): Promise<Cloud> {
  const { fleet, ...group } = await startFleet(site, aws.providerId);
  const cloud = await aws.awsRig(site.strict ? { quota: aws.AWS_QUOTA } : {}).start(fleet);
  site.defer(() => cloud.close());
  const discovery = '--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled';
  return {
    ...group,
    ...at(cloud.url),
    throttled: cloud.throttled,
    flags: [discovery, '--aws-use-static-instance-list'],
  };
}

export async function startGrpc(site: Site): Promise<Cloud> {
  const { fleet, ...group } = await startFleet(site, (id) => grpc.providerId(GROUP, id));
  const cloud = await grpc.start(fleet, async (_, method, request) => {
    if (site.strict && method === 'NodeGroupDeleteNodes') await sleep(1000);
    return wholeService(fleet, method, request);
  });
  site.defer(() => cloud.close());
  return { ...group, ...at(cloud.url) };
}

/** The cluster manages itself. A relay before its API server can misreport the size, in the group and in its scale. */
export async function startClusterApi({ cluster, defer }: Site): Promise<Cloud> {
  await installKinds(cluster);
  const annotations = { [MIN_SIZE]: '0', [MAX_SIZE]: '200' };
  const node = (name: string) => {
    const body = nodeBody(name);
    const links = { [`${API}/machine`]: name, [`${API}/cluster-namespace`]: 'default' };
    return { ...body, metadata: { ...body.metadata, annotations: links } };
  };
  const group = await addGroup(cluster, GROUP, 90, { annotations, node });
  // Newer autoscalers take a MachineSet without a revision for a rollout, and then remove no node.
  const revision = { annotations: { 'machinedeployment.clusters.x-k8s.io/revision': '1' } };
  await cluster.api('PATCH', `${baseOf()}/machinesets/${GROUP}-a`, { metadata: revision });
  defer(group.run(1500));

  let reported: number | undefined;
  const ca = readFileSync(cluster.caFile);
  const relay = createServer((asked, response) => {
    const { method, url } = asked;
    const reads = method === 'GET' && url!.replace(/(\/scale)?(\?.*)?$/, '') === group.path;
    const size = reads && group.lost.length === 0 ? reported : undefined;
    const plain = size !== undefined && { accept: 'application/json', 'accept-encoding': 'identity' };
    const headers = { ...asked.headers, authorization: `Bearer ${cluster.token}`, ...plain };
    const sent = request(cluster.url + url!, { method, headers, ca }, (reply) => {
      // An idle watch has no body to carry its headers out.
      if (!plain) return reply.pipe(response.writeHead(reply.statusCode!, reply.headers)).flushHeaders();
      void text(reply).then((body) => {
        const object = JSON.parse(body);
        response.writeHead(reply.statusCode!, { 'content-type': 'application/json' });
        response.end(JSON.stringify({ ...object, spec: { ...object.spec, replicas: size } }));
      });
    });
    asked.pipe(sent).on('error', () => response.destroy());
    response.on('close', () => sent.destroy());
  });
  return {
    ...at(`http://${await listen(relay, defer)}`),
    flags: ['--node-group-auto-discovery=clusterapi:clusterName=test'],
    state: async () => ({
      target: await group.replicas(),
      running: (await group.running()).length,
      lost: group.lost.length,
    }),
    limit: (instances) => void (group.quota = instances),
    report: (size) => void (reported = size),
  };
}
