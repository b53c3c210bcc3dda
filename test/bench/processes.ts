/** The programs of a benchmark: the built guard, nginx, and h2load to drive either. */
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { kebab } from '../../src/cli/settings.ts';

const folder = mkdtempSync(join(tmpdir(), 'capacity-guard-bench-'));
const children = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  rmSync(folder, { recursive: true, force: true });
});

/** The built guard, under the image's heap limits. */
export const GUARD = [...readFileSync('Dockerfile', 'utf8').match(/--max-[a-z-]+=\d+/g)!, 'dist/capacity-guard.js'];

export interface Request {
  path: string;
  headers?: Record<string, string>;
  body?: Buffer | string;
  grpc?: boolean;
}

async function launch(program: string, args: (address: string) => string[], env = {}) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const address = `127.0.0.1:${port}`;
  const child = spawn(program, args(address), {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  children.add(child);
  for (let tries = 0; ; tries++) {
    const socket = connect(port, '127.0.0.1');
    if (
      await once(socket, 'connect').then(
        () => socket.destroy(),
        () => false,
      )
    )
      break;
    if (tries === 100) throw new Error(`${program} did not start`);
    await sleep(100);
  }
  return {
    address,
    rssMiB: () => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))![1]) / 1024,
    stop: () => (child.kill(), once(child, 'close')),
  };
}

export function startGuard(settings: Record<string, string>, env: Record<string, string> = {}) {
  const all = { metricsListen: '127.0.0.1:0', adminSocket: join(folder, `${children.size}.sock`), ...settings };
  const flags = Object.entries(all).map(([key, value]) => `--${kebab(key)}=${value}`);
  const args = (address: string) => [...GUARD, 'serve', `--listen=${address}`, ...flags];
  return launch(process.execPath, args, { ...env, KUBERNETES_SERVICE_HOST: '' });
}

/** A plain proxy at its best: one process, kept connections, no log, and no reply spilled to disk. */
export function startNginx(upstream: string, grpc: boolean) {
  const pass = grpc
    ? 'grpc_pass grpc://cloud;'
    : 'proxy_pass http://cloud; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_max_temp_file_size 0;';
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${folder};`);
  return launch('nginx', (address) => {
    const file = join(folder, 'nginx.conf');
    writeFileSync(
      file,
      `daemon off; master_process off; pid ${folder}/nginx.pid; events {}
       http { access_log off; keepalive_requests 100000000; ${temporary.join(' ')}
         upstream cloud { server ${upstream}; keepalive 64; keepalive_requests 100000000; }
         server { listen ${address} ${grpc ? 'http2' : ''}; location / { ${pass} } } }`,
    );
    return ['-e', 'stderr', '-c', file];
  });
}

/** Keeps `inFlight` requests going for a time or a count. Throws if any fails. */
export async function load(
  address: string,
  request: Request,
  inFlight: number,
  until: { seconds: number } | { count: number },
) {
  const [log, data] = [join(folder, 'requests.log'), join(folder, 'body')];
  rmSync(log, { force: true });
  writeFileSync(data, request.body ?? '');
  const { stdout } = await promisify(execFile)('h2load', [
    ...(request.grpc ? ['-c1', `-m${inFlight}`] : ['--h1', `-c${inFlight}`]),
    'seconds' in until ? `-D${until.seconds}` : `-n${until.count}`,
    ...(request.body ? ['-d', data] : []),
    ...Object.entries(request.headers ?? {}).flatMap(([name, value]) => ['-H', `${name}: ${value}`]),
    `--log-file=${log}`,
    `http://${address}${request.path}`,
  ]);
  if (!/ 0 failed, 0 errored/.test(stdout)) throw new Error(`requests failed:\n${stdout}`);
  const micros = Float64Array.from(readFileSync(log, 'utf8').trim().split('\n'), (line) =>
    Number(line.split('\t')[2]),
  ).sort();
  return {
    medianMs: micros[micros.length >> 1]! / 1000,
    bytes: Number(/\((\d+)\) data/.exec(stdout)![1]) / micros.length,
  };
}
