/** Where the guard's Kubernetes credentials come from. No error here quotes one. */
import { execFile, type ExecFileException } from 'node:child_process';
import { promisify } from 'node:util';
import { parseJson, textAt } from '../transport/json.ts';

/** Tokens and certificates in files are rotated in place, so files are read again this often. */
const REREAD_MS = 60_000;
const PLUGIN_MS = 20_000;
/** A plugin's credential is renewed this long before it expires. */
const EARLY_MS = 10_000;

export interface Credential {
  readonly token?: string | undefined;
  /** Both PEM. */
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  /** Epoch milliseconds. */
  readonly renewAt: number;
}

export type CredentialSource = () => Promise<Credential>;

/** Reads its parts now, so that a missing file fails the start, and again for each renewal. */
export function rereading(read: () => Omit<Credential, 'renewAt'>): CredentialSource {
  read();
  return async () => ({ ...read(), renewAt: Date.now() + REREAD_MS });
}

export interface Plugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Shown to a plugin that asks for it. */
  readonly cluster: object | undefined;
}

/** Runs a kubeconfig's `exec` plugin, with no shell and no terminal. */
export function fromPlugin(plugin: Plugin): CredentialSource {
  return async () => {
    const output = parseJson(await runPlugin(plugin), `the output of the exec plugin ${plugin.command}`);
    const [token, cert, key, expiry] = ['token', 'clientCertificateData', 'clientKeyData', 'expirationTimestamp'].map(
      (field) => textAt(output, 'status', field),
    );
    if (!token && !(cert && key)) throw new Error(`the exec plugin ${plugin.command} gave no token or certificate`);
    return { token, cert, key, renewAt: Date.parse(expiry ?? '') - EARLY_MS || Infinity };
  };
}

async function runPlugin({ apiVersion, command, args, env, cluster }: Plugin): Promise<Buffer> {
  const info = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec: { interactive: false, cluster } });
  const running = promisify(execFile)(command, args, {
    env: { ...process.env, ...env, KUBERNETES_EXEC_INFO: info },
    timeout: PLUGIN_MS,
    killSignal: 'SIGKILL',
    encoding: 'buffer',
  });
  running.child.stdin?.end();
  const { stdout } = await running.catch((error: ExecFileException) => {
    // Node's own message holds the arguments and stderr, and either may hold a secret.
    const code = String(error.code ?? error.signal);
    const cause = error.killed ? `took over ${PLUGIN_MS / 1000} s` : `failed with ${code}`;
    throw new Error(`the exec plugin ${command} ${code === 'ENOENT' ? 'was not found' : cause}`);
  });
  return stdout;
}
