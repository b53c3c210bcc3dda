import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { KubeClient } from '../../src/kubernetes/client.ts';
import { type ClusterConfig, inCluster, loadConfig } from '../../src/kubernetes/config.ts';
import { Mirror } from '../../src/kubernetes/mirror.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { scratch } from '../support/stage.ts';
import { startCluster, type TestCluster } from './support/cluster.ts';

let cluster: TestCluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

function clientOf(config: ClusterConfig | undefined) {
  const client = new KubeClient(config!, { timeoutMs: 30_000 });
  onTestFinished(() => client.close());
  return client;
}

const isAdmin = (config: ClusterConfig | undefined) => clientOf(config).may({ verb: 'delete', resource: 'nodes' });

const plugin = (status: object) => ({
  exec: {
    command: process.execPath,
    args: ['-p', 'process.env.OUTPUT'],
    env: [{ name: 'OUTPUT', value: JSON.stringify({ status }) }],
  },
});

test('each kind of kubeconfig user signs in', async () => {
  const { token, adminCertificate } = cluster;
  const [cert, key] = [readFileSync(adminCertificate.cert), readFileSync(adminCertificate.key)];
  const tokenFile = join(scratch(), 'token');
  writeFileSync(tokenFile, `${token}\r\n`);
  for (const user of [
    { token },
    { tokenFile },
    { 'client-certificate': adminCertificate.cert, 'client-key': adminCertificate.key },
    { 'client-certificate-data': cert.toString('base64'), 'client-key-data': key.toString('base64') },
    plugin({ token }),
    plugin({ clientCertificateData: String(cert), clientKeyData: String(key) }),
  ]) {
    expect(await isAdmin(loadConfig(cluster.kubeconfigFor(user)))).toBe(true);
  }
});

test('a service account signs in, and mirrors what it may list and watch', async () => {
  const { token } = await cluster.user([{ resources: ['nodes'], verbs: ['list', 'watch'] }]);
  const folder = scratch();
  const files = { token, namespace: 'default', 'ca.crt': readFileSync(cluster.caFile) };
  for (const [file, text] of Object.entries(files)) writeFileSync(join(folder, file), text);
  const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(cluster.url).port };
  const config = inCluster(env, folder);
  expect(await isAdmin(config)).toBe(false);

  const client = clientOf(config);
  await expect(client.list('/api/v1/pods', String, (send) => send(AbortSignal.timeout(30_000)))).rejects.toThrow(
    'cannot list pods: 403',
  );
  const mirror = new Mirror(client, { path: '/api/v1/nodes', log: createLog('silent'), reduce: () => true });
  onTestFinished(() => mirror.stop());
  await mirror.firstAttempt;
  await cluster.api('POST', '/api/v1/nodes', { metadata: { name: 'one' } });
  await expect.poll(() => [...mirror.items!.keys()], { timeout: 30_000 }).toEqual(['one']);
});
