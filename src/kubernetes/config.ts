/** How to reach a cluster: from a kubeconfig, or from the pod's service account. */
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parse, YAMLError } from 'yaml';
import { naming } from '../lib/errors.ts';
import { at, listAt, textAt } from '../transport/json.ts';
import type { UpstreamOptions } from '../transport/upstream.ts';
import { type CredentialSource, fromPlugin, rereading } from './credentials.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
/** Ignoring one of these would make the guard act as someone other than the file says. */
const UNSUPPORTED = ['auth-provider', 'username', 'as'];

export interface ClusterConfig {
  readonly server: URL;
  readonly tls: NonNullable<UpstreamOptions['tls']>;
  readonly proxy?: URL | undefined;
  readonly namespace: string;
  readonly credentials: CredentialSource;
}

/** From the file if there is one, else in-cluster, else undefined. `flag` names the setting in errors. */
export function loadConfig(file: string | undefined, flag: string = '--kubeconfig'): ClusterConfig | undefined {
  if (file !== undefined) return naming(flag, () => fromKubeconfig(file));
  return naming('the service account', () => inCluster(process.env, SERVICE_ACCOUNT));
}

export function inCluster(env: NodeJS.ProcessEnv, folder: string): ClusterConfig | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !existsSync(join(folder, 'token'))) return undefined;
  const read = (name: string): string => readText(join(folder, name));
  return {
    server: new URL(`https://${host.includes(':') ? `[${host}]` : host}:${port || 443}`),
    tls: { ca: read('ca.crt') },
    namespace: read('namespace'),
    credentials: rereading(() => ({ token: read('token') })),
  };
}

function fromKubeconfig(file: string): ClusterConfig {
  const root = parseKubeconfig(file);
  const folder = dirname(resolve(file));
  const entry = (kind: string, name: string | undefined): unknown => {
    const entries = listAt(root, `${kind}s`);
    if (!name && entries.length !== 1) throw new Error(`${file} selects no ${kind}`);
    const found = name ? entries.find((each) => textAt(each, 'name') === name) : entries[0];
    if (!found) throw new Error(`${file} has no ${kind} named ${JSON.stringify(name)}`);
    return at(found, kind);
  };
  const context = entry('context', textAt(root, 'current-context'));
  const cluster = entry('cluster', textAt(context, 'cluster'));
  const user = textAt(context, 'user') ? entry('user', textAt(context, 'user')) : undefined;

  const ca = pemAt(cluster, 'certificate-authority', folder);
  const servername = textAt(cluster, 'tls-server-name');
  const proxy = textAt(cluster, 'proxy-url');
  const server = urlOf(textAt(cluster, 'server'), 'server');
  const shown = { server: server.href, 'certificate-authority-data': ca && Buffer.from(ca).toString('base64') };
  return {
    server,
    tls: {
      ...(ca && { ca }),
      ...(servername && { servername }),
      rejectUnauthorized: at(cluster, 'insecure-skip-tls-verify') !== true,
    },
    proxy: proxy ? urlOf(proxy, 'proxy-url') : undefined,
    namespace: textAt(context, 'namespace') || 'default',
    credentials: credentialsOf(user, folder, shown),
  };
}

function parseKubeconfig(file: string): unknown {
  try {
    return parse(readFileSync(file, 'utf8'), { merge: true, logLevel: 'error' });
  } catch (error) {
    if (!(error instanceof YAMLError)) throw error;
    // oxlint-disable-next-line preserve-caught-error -- the parser's message quotes the line, which may hold a token
    throw new Error(`${file} is not valid YAML at line ${error.linePos?.[0].line ?? 1}`);
  }
}

function credentialsOf(user: unknown, folder: string, cluster: object): CredentialSource {
  const unsupported = UNSUPPORTED.find((key) => at(user, key));
  if (unsupported) {
    throw new Error(`"${unsupported}" is not supported: use a token, a client certificate or an exec plugin`);
  }
  const exec = at(user, 'exec');
  if (exec) {
    const command = textAt(exec, 'command');
    if (!command) throw new Error('the exec plugin has no command');
    return fromPlugin({
      apiVersion: textAt(exec, 'apiVersion') ?? 'client.authentication.k8s.io/v1',
      command: command.includes('/') ? resolve(folder, command) : command,
      args: listAt(exec, 'args').map(String),
      env: Object.fromEntries(listAt(exec, 'env').map((each) => [at(each, 'name'), at(each, 'value')])),
      cluster: at(exec, 'provideClusterInfo') === true ? cluster : undefined,
    });
  }
  const tokenFile = textAt(user, 'tokenFile');
  return rereading(() => ({
    token: tokenFile ? readText(resolve(folder, tokenFile)) : textAt(user, 'token')?.trim(),
    cert: pemAt(user, 'client-certificate', folder),
    key: pemAt(user, 'client-key', folder),
  }));
}

/** From `<key>-data`, or else from the file that `<key>` names. */
function pemAt(entry: unknown, key: string, folder: string): string | undefined {
  const [data, file] = [textAt(entry, `${key}-data`), textAt(entry, key)];
  const pem = data ? Buffer.from(data, 'base64').toString() : file ? readText(resolve(folder, file)) : undefined;
  if (pem !== undefined && !pem.includes('-----BEGIN ')) throw new Error(`${key} is not PEM`);
  return pem;
}

function urlOf(text: string | undefined, key: string): URL {
  const spelled = text?.includes('://') ? text : `https://${text ?? ''}`;
  if (/^https?:/i.test(spelled) && URL.canParse(spelled)) return new URL(spelled);
  throw new Error(`the cluster's ${key} must be an http:// or https:// URL`);
}

function readText(file: string): string {
  return readFileSync(file, 'utf8').trim();
}
