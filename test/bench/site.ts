/** A cloud of equal groups at rest, their Nodes, and the built guard before them, in real time. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SYSTEM_CLOCK } from '../../src/lib/clock.ts';
import { COMPUTE, setId } from '../../src/simulator/azure/models.ts';
import { Fleet, type Pool } from '../../src/simulator/fleet.ts';
import { pack } from '../../src/simulator/grpc/wire.ts';
import { first, query } from './clients/aws.ts';
import { HEADERS, pathOf, VERSION } from './clients/azure.ts';
import { request, scaleOf } from './clients/cluster-api.ts';
import { type Request, Wire } from './clients/wire.ts';
import { settingsFor } from './guard-settings.ts';
import { Cloud, type Provider } from './model/cloud.ts';
import { Cluster } from './model/cluster.ts';
import { startGuard, until } from './processes.ts';

/** Longer than any call budget takes to allow one more call. */
const QUIET_MS = 1500;

type Send = (request: Request) => Promise<string>;

/** The calls by which the autoscaler learns every group's size and, where it asks for them, its instances. */
const READS: Record<Provider, (send: Send, groups: string[]) => Promise<void>> = {
  async azure(send, groups) {
    const lists = [`${COMPUTE}/virtualMachineScaleSets`, ...groups.map((group) => `${setId(group)}/virtualMachines`)];
    for (const list of lists) {
      for (let link: string | undefined = list + VERSION; link;) {
        link = /"nextLink":"([^"]+)/.exec(await send({ path: pathOf(link), headers: HEADERS }))?.[1];
      }
    }
  },
  async aws(send) {
    for (let page: object | undefined = {}; page;) {
      const NextToken = first(
        'NextToken',
        await send(query('DescribeAutoScalingGroups', { MaxRecords: '100', ...page })),
      );
      page = NextToken ? { NextToken } : undefined;
    }
  },
  async grpc(send, groups) {
    await send({ path: 'Refresh', body: pack({}) });
    for (const group of groups) {
      for (const path of ['NodeGroupTargetSize', 'NodeGroupNodes']) await send({ path, body: pack({ 1: group }) });
    }
  },
  async 'cluster-api'(send, groups) {
    for (const group of groups) await send(request('GET', scaleOf(group)));
  },
};

/** A scale-up by one. */
const RAISES: Record<Provider, (pool: Pool) => Request> = {
  azure: ({ name, target }) => ({
    method: 'PUT',
    path: setId(name) + VERSION,
    headers: HEADERS,
    body: JSON.stringify({ location: 'eastus', sku: { capacity: target + 1 } }),
  }),
  aws: ({ name, target }) =>
    query('SetDesiredCapacity', { AutoScalingGroupName: name, DesiredCapacity: `${target + 1}` }),
  grpc: ({ name }) => ({ path: 'NodeGroupIncreaseSize', body: pack({ 1: 1, 2: name }) }),
  'cluster-api': ({ name, target }) => request('PATCH', scaleOf(name), { spec: { replicas: target + 1 } }),
};

/** `prepare` may change the cluster before the guard starts. */
export async function openSite(
  provider: Provider,
  groups: number,
  instances: number,
  settings = {},
  prepare = (_cluster: Cluster, _pools: Pool[]) => {},
) {
  const fleet = new Fleet();
  const cluster = new Cluster(provider, SYSTEM_CLOCK);
  const pools = Array.from({ length: groups }, (_, index) => fleet.add(`pool${index}`, instances));
  for (const pool of pools) for (const { id } of pool.all()) cluster.join(pool.name, id);
  prepare(cluster, pools);
  const [cloud, api] = [await Cloud.start(provider, fleet), await cluster.serve()];
  const guard = await startGuard({ ...settingsFor(provider, cloud.url, api), ...settings });
  const wires: Wire[] = [];

  /** A caller at an address. Any failed call throws. */
  function callerAt(url: string) {
    const wire = new Wire(url);
    wires.push(wire);
    const send: Send = async (sent) => {
      const { status, headers, body } = await (provider === 'grpc' ? wire.grpc(sent) : wire.http(sent));
      if (status === 0 || status === 200) return body.toString('latin1');
      throw new Error(`${provider} ${sent.path}: ${status} ${String(headers['grpc-message'] ?? body)}`);
    };
    return {
      read: () => READS[provider](send, [...fleet.pools.keys()]),
      raise: (turn: number) => send(RAISES[provider](pools[turn % groups]!)),
    };
  }

  /** Waits out the censuses of first sight, which the call budget may spread over minutes. */
  function settle(): Promise<void> {
    return until("the guard's own calls to end", async () => {
      const before = cloud.total;
      await sleep(QUIET_MS);
      return cloud.total === before;
    });
  }

  async function close(): Promise<void> {
    for (const wire of wires) wire.close();
    await guard.stop();
    cloud.close();
    api.close();
  }

  return { cloud, cluster, pools, guard, folder: api.folder, callerAt, settle, close };
}
