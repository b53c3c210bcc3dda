/** An API server with nothing but Ready Nodes, which never change. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json, serveHttp } from './http.ts';

export async function serveNodes(
  providerIds: readonly string[],
): Promise<{ kubeconfig: string; close(): Promise<void> }> {
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  const items = providerIds.map((providerID, index) => ({
    metadata: { name: `node-${index}` },
    spec: { providerID },
    status,
  }));
  const served = await serveHttp(({ method, url }) => {
    if (url.searchParams.has('watch')) return new Promise(() => {});
    if (method === 'POST') return json(201, { status: { allowed: true } });
    return url.pathname.endsWith('/nodes') ? json(200, { metadata: { resourceVersion: '1' }, items }) : json(404, {});
  });
  return withKubeconfig(served);
}

/** With a kubeconfig of its own, a guard in a pod does not bring that pod's token to a simulated server. */
export function withKubeconfig({ url, close }: { url: string; close: () => Promise<void> }): {
  kubeconfig: string;
  close(): Promise<void>;
} {
  const folder = mkdtempSync(join(tmpdir(), 'capacity-guard-'));
  const kubeconfig = join(folder, 'kubeconfig');
  const clusters = [{ name: 'simulated', cluster: { server: url } }];
  const contexts = [{ name: 'simulated', context: { cluster: 'simulated' } }];
  writeFileSync(kubeconfig, JSON.stringify({ clusters, contexts, 'current-context': 'simulated' }));
  return { kubeconfig, close: () => close().finally(() => rmSync(folder, { recursive: true, force: true })) };
}
