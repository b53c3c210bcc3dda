/**
 * Lists the pods of one Node, both quickly and up to date.
 *
 * Before Kubernetes 1.31, or with an old etcd, a plain list scans every pod of the cluster, which takes seconds. The
 * API server's cache has an index by Node and answers at once, but it may lack a pod that has just landed. So the guard
 * reads the latest revision, and asks the cache for an answer that is no older than that.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { at, textAt } from '../transport/json.ts';
import type { KubeClient } from './client.ts';

/** A list of one name reads one key, and its reply has the latest revision. It does not matter if no such pod exists. */
const LATEST_REVISION = '/api/v1/namespaces/default/pods?fieldSelector=metadata.name%3Dcapacity-guard';
/** With an old etcd, the cache reaches a revision only when some pod changes. A quiet cluster is not waited for. */
const CATCH_UP_MS = 250;

/**
 * The pods that `select` returns a value for. An empty result is always up to date: a cache that may be behind is
 * believed only when it shows such a pod. Throws if the pods cannot be listed before `signal` fires.
 */
export async function podsOn<T>(
  client: KubeClient,
  node: string,
  select: (pod: unknown) => T | undefined,
  signal: AbortSignal,
): Promise<T[]> {
  const path = `/api/v1/pods?${new URLSearchParams({ fieldSelector: `spec.nodeName=${node}` }).toString()}`;
  const finished = new AbortController();
  const options = { signal: AbortSignal.any([signal, finished.signal]) };

  // It sets no `limit`, which would make older API servers pass the list on to etcd.
  const fromCache = async (query: Record<string, string>): Promise<T[]> => {
    const list = await client.json('GET', `${path}&${new URLSearchParams(query).toString()}`, options);
    const pods = at(list, 'items');
    if (!Array.isArray(pods)) throw new Error(`the reply for the pods of ${node} is not a list`);
    return pods.map((pod) => select(pod)).filter((each) => each !== undefined);
  };
  const fromCurrentCache = async (): Promise<T[]> => {
    const resourceVersion = textAt(await client.json('GET', LATEST_REVISION, options), 'metadata', 'resourceVersion');
    if (!resourceVersion) throw new Error('the list of pods has no resourceVersion');
    return fromCache({ resourceVersion, resourceVersionMatch: 'NotOlderThan' });
  };
  const withoutCurrentCache = async (): Promise<T[]> => {
    const cached = await fromCache({ resourceVersion: '0' }).catch(() => []);
    if (cached.length > 0) return cached;
    options.signal.throwIfAborted();
    return (await client.list(path, select, (send) => send(options.signal))).items;
  };

  const current = fromCurrentCache();
  try {
    const quick = await Promise.race([current, sleep(CATCH_UP_MS, undefined, options)]).catch(() => undefined);
    if (quick) return quick;
    const slow = withoutCurrentCache();
    // If both fail, the error is that of the plain list.
    return await Promise.any([current, slow]).catch(() => slow);
  } finally {
    finished.abort();
  }
}
