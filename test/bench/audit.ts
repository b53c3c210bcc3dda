/** `audit` over 40 contexts. 35 lead to one real API server, each through an exec plugin, and 5 are down. */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startCluster } from '../tools/support/cluster.ts';
import { PROVIDER_IDS } from './model/cloud.ts';
import { realisticNode, times } from './realistic.ts';
import { figure, heading } from './report.ts';

const [UP, SILENT, REFUSING, NODES] = [35, 3, 2, 100];

const labels = { app: 'cluster-autoscaler' };
const container = {
  name: 'main',
  image: 'registry.example.com/cluster-autoscaler:v1.32.0',
  args: ['--cloud-provider=aws'],
  env: [{ name: 'AWS_REGION', value: 'eu-west-1' }],
};
const AUTOSCALER = {
  metadata: { name: 'cluster-autoscaler' },
  spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers: [container] } } },
};

export async function audit(): Promise<void> {
  const cluster = await startCluster();
  const sockets: Socket[] = [];
  // It takes connections and never answers, so each context there costs a whole timeout.
  const silent = createServer((socket) => sockets.push(socket.on('error', () => {})));
  const folder = mkdtempSync(join(tmpdir(), 'capacity-guard-bench-'));
  try {
    await once(silent.listen(0, '127.0.0.1'), 'listening');
    await cluster.api('POST', '/apis/apps/v1/namespaces/kube-system/deployments', AUTOSCALER);
    for (let id = 0; id < NODES; id++)
      await cluster.api('POST', '/api/v1/nodes', realisticNode('pool', id, PROVIDER_IDS.aws('pool', id)));

    // Those that are down come last, where they start latest.
    const servers = [
      ...times(UP, () => cluster.url),
      ...times(REFUSING, () => 'https://127.0.0.1:1'),
      ...times(SILENT, () => `https://127.0.0.1:${(silent.address() as AddressInfo).port}`),
    ];
    const exec = { command: 'echo', args: [JSON.stringify({ status: { token: cluster.token } })] };
    const kubeconfig = {
      contexts: servers.map((_, index) => ({ name: `c${index}`, context: { cluster: `c${index}`, user: 'user' } })),
      clusters: servers.map((server, index) => ({
        name: `c${index}`,
        cluster: { server, 'certificate-authority': cluster.caFile },
      })),
      users: [{ name: 'user', user: { exec } }],
    };
    writeFileSync(join(folder, 'kubeconfig'), JSON.stringify(kubeconfig));

    const args = [
      'dist/capacity-guard.js',
      'audit',
      '--all-contexts',
      '--json',
      '--kubeconfig',
      join(folder, 'kubeconfig'),
    ];
    const start = performance.now();
    const output = await new Promise<string>((done) => execFile(process.execPath, args, (_, stdout) => done(stdout)));
    const seconds = (performance.now() - start) / 1000;
    const rows: any[] = JSON.parse(output);
    const right = rows.filter((row, index) =>
      index < UP
        ? row.nodes === NODES && row.autoscalers[0]?.protection === 'exposed'
        : row.failure?.kind === 'unreachable',
    );

    heading(
      'audit',
      `${servers.length} contexts of ${NODES} Nodes, of which ${SILENT} never answer and ${REFUSING} refuse`,
    );
    figure('time to the last row', seconds, 's', { under: 15 });
    figure('rows missing or wrong', servers.length - right.length, '', { most: 0 });
  } finally {
    silent.close();
    for (const socket of sockets) socket.destroy();
    await cluster.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}
