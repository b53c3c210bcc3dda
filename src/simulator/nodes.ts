/** Serves a cluster whose Nodes are all Ready, and writes the kubeconfig that leads to a simulated server. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { serveHttp } from './http.ts';
import { NodeApi, nodeObject } from './node-api.ts';

export interface Reachable {
  readonly kubeconfig: string;
  close(): Promise<void>;
}

export async function serveNodes(providerIds: readonly string[]): Promise<Reachable> {
  const api = new NodeApi();
  for (const [index, providerID] of providerIds.entries()) api.put(nodeObject(`node-${index}`, { providerID }));
  return withKubeconfig(await serveHttp((asked) => api.answer(asked)));
}

/** With a kubeconfig of its own, a guard in a pod does not bring that pod's token to a simulated server. */
export function withKubeconfig({ url, close }: { url: string; close: () => Promise<void> }): Reachable {
  const folder = mkdtempSync(join(tmpdir(), 'capacity-guard-'));
  const kubeconfig = join(folder, 'kubeconfig');
  const clusters = [{ name: 'simulated', cluster: { server: url } }];
  const contexts = [{ name: 'simulated', context: { cluster: 'simulated' } }];
  writeFileSync(kubeconfig, JSON.stringify({ clusters, contexts, 'current-context': 'simulated' }));
  return { kubeconfig, close: () => close().finally(() => rmSync(folder, { recursive: true, force: true })) };
}
