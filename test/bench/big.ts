/** The built guard's memory and processor time in a big cluster, and in one a tenth of its size. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from '../../src/simulator/fleet.ts';
import { type Provider, PROVIDER_IDS } from './model/cloud.ts';
import type { Cluster } from './model/cluster.ts';
import { until } from './processes.ts';
import { isWork, PODS_PER_NODE, realisticNode, realisticPod, times } from './realistic.ts';
import { figure, heading, type Options } from './report.ts';
import { passes, RIGS } from './rigs.ts';
import { openSite } from './site.ts';

const LOOPS = 10;
const REMOVAL = { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' };
const EXPIRED = `${JSON.stringify({ type: 'ERROR', object: { code: 410 } })}\n`;

const nodeOf = (provider: Provider, { name }: Pool, id: number) =>
  realisticNode(name, id, PROVIDER_IDS[provider](name, id));

/** Each pod is made when it is sent, since 150,000 would not fit in this process. */
function populate(provider: Provider, { api }: Cluster, pools: Pool[]): void {
  for (const pool of pools) {
    for (const { id } of pool.all()) {
      const nodeName = api.put(nodeOf(provider, pool, id)).metadata.name;
      const pod = (index: number) => ({ spec: { nodeName }, index, toJSON: () => realisticPod(nodeName, index) });
      api.pods.push(...times(PODS_PER_NODE, pod));
    }
  }
}

/** The same work for each group and Node at every size. Processor time is counted from the start of the process. */
async function run(provider: Provider, groups: number, instances: number) {
  // The autoscaler's reads are too far apart for the cache to serve them.
  const settings = { findings: 'true', cacheTtl: '1ms' };
  const site = await openSite(provider, groups, instances, settings, (...args) => populate(provider, ...args));
  const { guard, pools, cluster } = site;
  const { api } = cluster;
  const [caller, scaler] = [site.callerAt(guard.url), RIGS[provider].scaler(guard.url)];
  await caller.read();
  await site.settle();

  for (let loop = 0; loop < LOOPS; loop++) {
    // Each Node reports its status once in these loops.
    for (const pool of pools) {
      for (const { id } of pool.all()) if (id % LOOPS === loop) api.put(nodeOf(provider, pool, id));
    }
    await caller.read();
    await guard.scrape();
  }

  // In one group of twenty: a scale-up, a delete of a busy Node, and a delete of a drained one.
  const chosen = pools.slice(0, Math.ceil(groups / 20));
  for (const [index] of chosen.entries()) await caller.raise(index);
  const removeAtOnce = (index: number) =>
    Promise.all(chosen.map((pool) => passes(scaler.remove(pool.name, [pool.all()[index]!.id]))));
  const busyPassed = (await removeAtOnce(0)).filter(Boolean).length;
  for (const pool of chosen) {
    const node = nodeOf(provider, pool, pool.all()[1]!.id);
    api.put({ ...node, spec: { ...node.spec, taints: [REMOVAL] } });
    api.pods = api.pods.filter((pod: any) => pod.spec.nodeName !== node.metadata.name || !isWork(pod.index));
  }
  const drainedRefused = (await removeAtOnce(1)).filter((passed) => !passed).length;

  // A second list of the Nodes, with everything else in memory and the autoscaler still reading.
  await until('a watch', async () => api.watches.size > 0);
  for (const watch of api.watches) watch.end(EXPIRED);
  api.watches.clear();
  await caller.read();
  await until('the second list', async () => api.watches.size > 0);
  await sleep(1000);

  const result = { mib: guard.peakMiB(), ms: guard.processorMs(), busyPassed, drainedRefused, deletes: chosen.length };
  await site.close();
  return result;
}

/** What starting costs whatever the size, so that it does not flatter the ratio. */
async function startUpMs(provider: Provider): Promise<number> {
  const site = await openSite(provider, 1, 1);
  await site.callerAt(site.guard.url).read();
  const ms = site.guard.processorMs();
  await site.close();
  return ms;
}

export async function big({ providers }: Options): Promise<void> {
  const kib = (object: object) => (JSON.stringify(object).length / 1024).toFixed(0);
  const sizes = `${kib(realisticNode('pool', 0, ''))} KiB and 150,000 Pods of ${kib(realisticPod('pool-0', 0))} KiB`;
  for (const provider of providers) {
    const fixed = await startUpMs(provider);
    const [tenth, full] = [await run(provider, 20, 25), await run(provider, 200, 25)];
    heading(`big, ${provider}`, `200 groups, 5,000 Nodes of ${sizes}, with findings on`);
    figure('peak', full.mib, 'MiB', { under: 200 }, `${tenth.mib.toFixed(0)} at a tenth of the size`);
    const note = `${((full.ms - fixed) / 1000).toFixed(1)} s against ${((tenth.ms - fixed) / 1000).toFixed(1)} s`;
    figure('processor time, against a tenth', (full.ms - fixed) / (tenth.ms - fixed), '×', { most: 12 }, note);
    figure('busy deletes that passed', full.busyPassed, '', { most: 0 }, `of ${full.deletes} at once`);
    figure('drained deletes that were refused', full.drainedRefused, '', { most: 0 }, `of ${full.deletes} at once`);
    if (provider === 'azure')
      figure('peak with 20,000 Nodes', (await run(provider, 200, 100)).mib, 'MiB', { under: 256 });
  }
}
