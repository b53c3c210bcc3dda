/** Reads `--expendable-pods-priority-cutoff` from the autoscaler's pod. The autoscaler drains no pod below that priority. */
import { listAt } from '../transport/json.ts';
import type { KubeClient } from './client.ts';
import type { Named } from './names.ts';
import { EXPENDABLE_BELOW } from './workloads.ts';

/** Without the autoscaler's pod to go by, any pod with a negative priority may be one that it ignores. */
const ASSUMED_CUTOFF = 0;
const CUTOFF_FLAG = /--expendable-pods-priority-cutoff[= ](-?\d+)/g;

/** Never rejects. A pod's arguments cannot change, so they are read only once. */
export function cutoffReader(client: KubeClient, pod: Named | undefined): (signal: AbortSignal) => Promise<number> {
  let known: number | undefined;
  return async (signal) => {
    known ??= pod && (await readCutoff(client, pod, signal).catch(() => undefined));
    return known ?? ASSUMED_CUTOFF;
  };
}

async function readCutoff(client: KubeClient, { namespace, name }: Named, signal: AbortSignal): Promise<number> {
  // A list, because the autoscaler's role may list pods but not get one.
  const path = `/api/v1/namespaces/${namespace}/pods?fieldSelector=metadata.name%3D${name}`;
  const [pod] = listAt(await client.json('GET', path, { signal }), 'items');
  const commandLine = listAt(pod, 'spec', 'containers')
    .flatMap((container) => [...listAt(container, 'command'), ...listAt(container, 'args')])
    .join(' ')
    .replaceAll('_', '-');
  const given = [...commandLine.matchAll(CUTOFF_FLAG)].at(-1)?.[1];
  if (given !== undefined) return Number(given);
  return commandLine.includes('--cloud-provider') ? EXPENDABLE_BELOW : ASSUMED_CUTOFF;
}
