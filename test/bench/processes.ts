/** The programs of a benchmark: the built guard, and nginx. Their memory is read from /proc. */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { kebab } from '../../src/cli/settings.ts';
import { ENV } from './guard-settings.ts';

const children = new Set<ChildProcess>();
/** Each guard gets a folder in here, so that none finds the state of another. */
const STATES = mkdtempSync(join(tmpdir(), 'capacity-guard-states-'));
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  rmSync(STATES, { recursive: true, force: true });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

export async function until(what: string, done: () => Promise<boolean>, seconds = 300): Promise<void> {
  for (const end = Date.now() + seconds * 1000; !(await done().catch(() => false)); await sleep(100)) {
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}`);
  }
}

async function freeAddress(): Promise<string> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return `127.0.0.1:${port}`;
}

async function launch(program: string, args: string[], address: string) {
  const env = { ...process.env, ...ENV, XDG_STATE_HOME: mkdtempSync(join(STATES, 'guard-')) };
  const child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  await once(child, 'spawn');
  children.add(child);
  let errors = '';
  child.stderr.on('data', (chunk) => (errors += chunk));
  const closed = once(child, 'close');
  const url = new URL(`http://${address}`);
  const listens = async () => {
    const socket = connect(Number(url.port), url.hostname);
    return once(socket, 'connect').then(() => Boolean(socket.destroy()));
  };
  await until(`${program} to listen`, listens, 30).catch((cause: unknown) => {
    throw new Error(`${program} did not start: ${errors}`, { cause });
  });

  /** Infinite once the process has died. */
  const mib = (field: string) => {
    const alive = child.exitCode === null && child.signalCode === null;
    const status = alive ? readFileSync(`/proc/${child.pid}/status`, 'utf8') : '';
    return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1] ?? Infinity) / 1024;
  };
  return {
    url: url.origin,
    residentMiB: () => mib('VmRSS'),
    peakMiB: () => mib('VmHWM'),
    /** The time that its main thread has spent on a processor. */
    busyMs: () => parseInt(readFileSync(`/proc/${child.pid}/schedstat`, 'utf8')) / 1e6,
    /** The same for all its threads, those that collect garbage too. Linux counts it in ticks of 10 ms. */
    processorMs() {
      const [user, system] = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(') ')[1]!.split(' ').slice(11);
      return (Number(user) + Number(system)) * 10;
    },
    errors: () => errors,
    stop: () => (child.kill('SIGKILL'), children.delete(child), closed),
  };
}

/** Under the image's own Node flags. Resolves once its witness has the Nodes. */
export async function startGuard(settings: Record<string, string>) {
  const entrypoint: string[] = JSON.parse(/^ENTRYPOINT (.*)/m.exec(readFileSync('Dockerfile', 'utf8'))![1]!);
  const all = { ...settings, listen: await freeAddress(), metricsListen: await freeAddress() };
  const flags = Object.entries(all).map(([key, value]) => `--${kebab(key)}=${value}`);
  const args = [...entrypoint.slice(1, -1), 'dist/capacity-guard.js', 'serve', ...flags];
  const guard = await launch(process.execPath, args, all.listen);
  const scrape = async () => (await fetch(`http://${all.metricsListen}/metrics`)).text();
  await until(
    'the first sync',
    async () => /^capacity_guard_witness_synced 1/m.test(await scrape()) || sleep(400, false),
  );
  return { ...guard, scrape };
}

/** A plain proxy at its best: one process, kept connections, no log, and no reply spilled to disk. */
export async function startNginx(upstream: string, grpc: boolean, folder: string) {
  const pass = grpc
    ? 'grpc_pass grpc://cloud;'
    : `proxy_pass http://cloud; proxy_http_version 1.1; proxy_max_temp_file_size 0;
       proxy_set_header Connection ""; proxy_set_header Host $http_host;`;
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${folder};`);
  const [address, file] = [await freeAddress(), join(folder, 'nginx.conf')];
  writeFileSync(
    file,
    `daemon off; master_process off; pid ${folder}/nginx.pid; events {}
     http { access_log off; keepalive_requests 100000000; keepalive_timeout 1h; ${temporary.join(' ')}
       upstream cloud { server ${new URL(upstream).host}; keepalive 64; keepalive_requests 100000000; }
       server { listen ${address} ${grpc ? 'http2' : ''}; location / { ${pass} } } }`,
  );
  return launch('nginx', ['-e', 'stderr', '-c', file], address);
}
