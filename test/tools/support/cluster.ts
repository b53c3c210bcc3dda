/** A real etcd and kube-apiserver from PATH, on free loopback ports, with RBAC on. It has no controllers. */
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, openSync, closeSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';

export interface Rule {
  /** The core group unless given. */
  apiGroups?: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

export type TestCluster = Awaited<ReturnType<typeof startCluster>>;

const RBAC = '/apis/rbac.authorization.k8s.io/v1';

export async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

export async function kill(child: ChildProcess | undefined) {
  if (!child?.pid || child.exitCode !== null || child.signalCode !== null) return;
  child.kill('SIGKILL');
  await once(child, 'exit');
}

/** Call `stop` when done, as in `afterAll`. `flags` go to kube-apiserver. */
export async function startCluster(flags: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), 'cluster-'));
  const file = (name: string) => join(folder, name);
  const write = (name: string, text: string) => (writeFileSync(file(name), text), file(name));
  const [port, etcdPort, peerPort] = await freePorts(3);
  const url = `https://127.0.0.1:${port}`;
  const [etcdUrl, peerUrl] = [`http://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];
  const token = randomUUID();

  /** A self-signed certificate for 127.0.0.1, as the names of its two files. */
  const certificate = (name: string, subject: string) => {
    const [cert, key] = [file(`${name}.crt`), file(`${name}.key`)];
    const args = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'.split(' ');
    args.push('-subj', subject, '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert);
    execFileSync('openssl', args, { stdio: 'pipe' });
    return { cert, key };
  };
  const serving = certificate('server', '/CN=kube-apiserver');
  const adminCertificate = certificate('admin', '/CN=admin/O=system:masters');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  write('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }) as string);
  write('tokens.csv', `${token},admin,admin,system:masters\n`);
  const dispatcher = new Agent({ connect: { ca: readFileSync(serving.cert) } });

  /** One request as the admin. Throws on any status but 2xx. A PATCH is a merge patch. */
  const api = async (method: string, path: string, body?: object): Promise<any> => {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const headers = { authorization: `Bearer ${token}`, 'content-type': type };
    const reply = await request(url + path, { method, headers, body: body && JSON.stringify(body), dispatcher });
    const text = await reply.body.text();
    if (reply.statusCode >= 300) throw new Error(`${method} ${path}: ${reply.statusCode} ${text}`);
    return String(reply.headers['content-type']).includes('json') ? JSON.parse(text) : text;
  };

  const running: Record<string, ChildProcess> = {};
  const killAll = () => Object.values(running).forEach((child) => child.kill('SIGKILL'));
  process.once('exit', killAll);
  const launch = async (program: string, args: string[], ready: () => Promise<unknown>) => {
    const log = openSync(file(`${program}.log`), 'w');
    const child = (running[program] = spawn(program, args, { stdio: ['ignore', log, log] }));
    closeSync(log);
    await once(child, 'spawn');
    for (const deadline = Date.now() + 180_000; child.exitCode === null && Date.now() < deadline; await sleep(200)) {
      if (await ready().catch(() => false)) return;
    }
    throw new Error(`${program} did not start:\n${readFileSync(file(`${program}.log`), 'utf8').slice(-2000)}`);
  };

  const startApi = () =>
    launch(
      'kube-apiserver',
      [
        `--etcd-servers=${etcdUrl}`,
        '--bind-address=127.0.0.1',
        '--advertise-address=127.0.0.1',
        '--endpoint-reconciler-type=none',
        `--secure-port=${port}`,
        `--tls-cert-file=${serving.cert}`,
        `--tls-private-key-file=${serving.key}`,
        `--client-ca-file=${adminCertificate.cert}`,
        `--token-auth-file=${file('tokens.csv')}`,
        '--authorization-mode=RBAC',
        `--service-account-issuer=${url}`,
        `--service-account-key-file=${file('accounts.key')}`,
        `--service-account-signing-key-file=${file('accounts.key')}`,
        '--service-cluster-ip-range=10.0.0.0/24',
        // Both leave work for controllers.
        '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition',
        ...flags,
      ],
      async () => (await api('GET', '/readyz')) && api('GET', '/api/v1/namespaces/default'),
    );
  const stopApi = () => kill(running['kube-apiserver']);
  const stop = async () => {
    await Promise.all([...Object.values(running).map(kill), dispatcher.destroy()]);
    process.off('exit', killAll);
    rmSync(folder, { recursive: true, force: true });
  };

  /** Writes a kubeconfig for a `user` entry, and returns its path. */
  const kubeconfigFor = (user: object, { namespace = 'default', server = url } = {}) =>
    write(
      `${randomUUID()}.kubeconfig`,
      JSON.stringify({
        apiVersion: 'v1',
        kind: 'Config',
        'current-context': 'test',
        contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
        clusters: [{ name: 'test', cluster: { server, 'certificate-authority': serving.cert } }],
        users: [{ name: 'test', user }],
      }),
    );

  /** A new token for a service account that exists. */
  const tokenFor = async (name: string, namespace = 'default'): Promise<string> =>
    (await api('POST', `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`, { spec: {} })).status.token;

  /** A service account in `default` with just these rules, cluster-wide. `grant` replaces them. */
  const user = async (rules: Rule[]) => {
    const name = `user-${randomUUID()}`;
    const metadata = { name };
    const grant = async (granted: Rule[]) => {
      const full = granted.map((rule) => ({ apiGroups: [''], ...rule }));
      await api('PUT', `${RBAC}/clusterroles/${name}`, { metadata, rules: full });
      if (!full[0]) return;
      // The authorizer learns of roles through a watch, a moment later.
      const { apiGroups, resources, verbs, resourceNames } = full.at(-1)!;
      const [resource, subresource] = resources[0]!.split('/');
      const resourceAttributes = {
        group: apiGroups[0],
        resource,
        subresource,
        verb: verbs[0],
        name: resourceNames?.[0],
      };
      const review = { spec: { user: `system:serviceaccount:default:${name}`, resourceAttributes } };
      const reviews = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
      while (!(await api('POST', reviews, review)).status.allowed) await sleep(50);
    };
    await api('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata });
    await api('POST', `${RBAC}/clusterrolebindings`, {
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', name, namespace: 'default' }],
    });
    await grant(rules);
    const own = await tokenFor(name);
    return { name, token: own, kubeconfig: kubeconfigFor({ token: own }), grant };
  };

  try {
    await launch(
      'etcd',
      [
        `--data-dir=${file('etcd')}`,
        `--listen-client-urls=${etcdUrl}`,
        `--advertise-client-urls=${etcdUrl}`,
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
        '--unsafe-no-fsync',
      ],
      async () => (await fetch(`${etcdUrl}/health`)).ok,
    );
    await startApi();
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    url,
    etcdUrl,
    /** The server's certificate, which signs itself, and its key. */
    caFile: serving.cert,
    keyFile: serving.key,
    /** The admin's token, kubeconfig, and client certificate as the names of two files. */
    token,
    kubeconfig: kubeconfigFor({ token }),
    adminCertificate,
    api,
    user,
    tokenFor,
    kubeconfigFor,
    /** Kills kube-apiserver, and starts it again on the same port. etcd keeps running. */
    stopApi,
    startApi,
    restart: () => stopApi().then(startApi),
    stop,
  };
}
