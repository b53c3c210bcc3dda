/** Cluster API's own controller manager, with its CRDs and webhooks, on a real API server. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse, parseAllDocuments } from 'yaml';
import { freePorts, kill, type TestCluster } from '../tools/support/cluster.ts';

export const { CLUSTER_API_BIN = '', CLUSTER_API_CONFIG = '' } = process.env;
export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/** Resolves to the first truthy result. An error counts as not yet. */
export async function until<T>(what: string, look: () => Promise<T>): Promise<T> {
  let last: unknown;
  for (const deadline = Date.now() + 280_000; Date.now() < deadline; await sleep(500)) {
    const result = await look().catch((error) => void (last = error));
    if (result) return result;
  }
  throw new Error(`gave up waiting until ${what}`, { cause: last });
}

export async function startManager({ api, caFile, keyFile, kubeconfig }: TestCluster) {
  const [port] = await freePorts(1);
  const webhookAt = (path: string) => ({
    url: `https://127.0.0.1:${port}${path}`,
    caBundle: readFileSync(caFile, 'base64'),
  });

  const crds = join(CLUSTER_API_CONFIG, 'crd/bases');
  for (const file of readdirSync(crds)) {
    const crd = parse(readFileSync(join(crds, file), 'utf8'));
    const webhook = { conversionReviewVersions: ['v1'], clientConfig: webhookAt('/convert') };
    await api('POST', CRDS, { ...crd, spec: { ...crd.spec, conversion: { strategy: 'Webhook', webhook } } });
  }
  for (const document of parseAllDocuments(readFileSync(join(CLUSTER_API_CONFIG, 'webhook/manifests.yaml'), 'utf8'))) {
    const manifest = document.toJS();
    for (const hook of manifest.webhooks) hook.clientConfig = webhookAt(hook.clientConfig.service.path);
    await api('POST', `/apis/${manifest.apiVersion}/${manifest.kind.toLowerCase()}s`, manifest);
  }
  await until('the CRDs are established', async () =>
    (await api('GET', CRDS)).items.every((crd: any) =>
      crd.status.conditions.some(({ type, status }: any) => type === 'Established' && status === 'True'),
    ),
  );

  const logFile = join(mkdtempSync(join(tmpdir(), 'cluster-api-')), 'manager.log');
  const log = openSync(logFile, 'w');
  const flags = [
    `--kubeconfig=${kubeconfig}`,
    '--health-addr=127.0.0.1:0',
    '--diagnostics-address=127.0.0.1:0',
    '--insecure-diagnostics',
    `--webhook-port=${port}`,
    `--webhook-cert-dir=${dirname(caFile)}`,
    `--webhook-cert-name=${basename(caFile)}`,
    `--webhook-key-name=${basename(keyFile)}`,
    '--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields',
  ];
  const child = spawn(CLUSTER_API_BIN, flags, { env: {}, stdio: ['ignore', log, log] });
  closeSync(log);
  await once(child, 'spawn');
  process.once('exit', () => child.kill('SIGKILL'));

  return async function stop() {
    await kill(child);
    if (process.env.KEEP_LOGS) console.log(`The manager's log is in ${logFile}`);
    else rmSync(dirname(logFile), { recursive: true });
  };
}
