/** The admin socket, both ends: HTTP on a unix socket that only the guard's own user can open. */
import { once } from 'node:events';
import { accessSync, chmodSync, constants, lstatSync, mkdirSync, unlinkSync } from 'node:fs';
import { createServer, type IncomingMessage, request } from 'node:http';
import { connect, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { causeOf } from '../lib/errors.ts';
import type { Check } from '../engine/ports.ts';
import type { Outcome } from '../freeze/commands.ts';
import type { Timeline } from '../telemetry/report.ts';
import type { Status } from '../telemetry/status.ts';
import { at } from '../transport/json.ts';
import type { Override } from './overrides.ts';

const UID = process.getuid?.() ?? 0;
const FOLDER = `capacity-guard-${UID}`;
/** The system would cut a longer path short. */
const MAX_PATH_BYTES = 103;
/** Longer than a census that queues behind a write. */
const ANSWER_MS = 60_000;

/** Each command's answer. `check` has none if the guard runs with other settings than those asked about. */
interface Answers {
  status: Status;
  report: Timeline;
  accept: Override;
  pause: Override;
  freeze: Outcome;
  unfreeze: Outcome;
  unshield: Override;
  shield: Override;
  check: Check[] | null;
}

export type Params = Readonly<Record<string, string | undefined>>;
export type Handlers = { readonly [K in keyof Answers]: (params: Params) => Answers[K] | Promise<Answers[K]> };

export class NoGuard extends Error {}
export class SocketInUse extends Error {}

/**
 * A container with a read-only root may have no writable temporary folder, but it does have `/dev/shm`. A pod's
 * containers share that, so an `emptyDir` at `/tmp` keeps the socket to the guard's own.
 */
export function defaultSocket(name: string = 'admin', bases: readonly string[] = [tmpdir(), '/dev/shm']): string {
  return join(bases.find(isWritable) ?? tmpdir(), FOLDER, `${name}.sock`);
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** The default folder stands where any user could have made it first. */
function vet(path: string): void {
  if (Buffer.byteLength(path) > MAX_PATH_BYTES) throw new Error(`${path} is over ${MAX_PATH_BYTES} bytes long`);
  const folder = dirname(path);
  const stats = basename(folder) === FOLDER && lstatSync(folder, { throwIfNoEntry: false });
  if (stats && (!stats.isDirectory() || stats.uid !== UID || stats.mode & 0o077)) {
    throw new Error(`${folder} is not a folder private to this user: remove it, or set --admin-socket`);
  }
}

/** Returns a way to close the socket. */
export async function listenAdmin(path: string, handlers: Handlers): Promise<() => void> {
  const server = createServer((incoming, response) => {
    answer(handlers, incoming).then(
      (body) => response.end(body),
      (error: unknown) => response.writeHead(400).end(causeOf(error)),
    );
  });
  await listenAlone(server, resolve(path));
  return () => server.close().closeAllConnections();
}

/** Listens on a socket that only this user can open. Throws `SocketInUse` if a running guard listens there. */
export async function listenAlone(server: Server, path: string): Promise<void> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  vet(path);
  await clearStale(path);
  await once(server.listen(path), 'listening').catch((error: unknown) => {
    throw at(error, 'code') === 'EADDRINUSE' ? new SocketInUse(`another guard is using ${path}`) : error;
  });
  chmodSync(path, 0o600);
}

async function answer(handlers: Handlers, { method, url = '' }: IncomingMessage): Promise<string> {
  const [path, query] = url.split('?');
  const handler = Object.entries(handlers).find(([name]) => path === `/${name}`)?.[1];
  if (!handler || method !== 'POST') throw new Error('the running guard does not know this command');
  return JSON.stringify(await handler(Object.fromEntries(new URLSearchParams(query))));
}

/** Removes the socket of a guard that was killed, and nothing else. */
async function clearStale(path: string): Promise<void> {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  if (!stats.isSocket()) throw new Error(`${path} exists and is not a socket`);
  const probe = connect(path);
  try {
    await once(probe, 'connect');
  } catch (error) {
    if (isUnattended(error)) return unlinkSync(path);
    throw error;
  } finally {
    probe.destroy();
  }
  throw new SocketInUse(`another guard is using ${path}`);
}

function isUnattended(error: unknown): boolean {
  return error instanceof Error && 'code' in error && (error.code === 'ENOENT' || error.code === 'ECONNREFUSED');
}

/** Throws `NoGuard` if nothing listens, and the guard's own words if it declines. */
export async function ask<K extends keyof Answers>(
  socket: string | undefined,
  command: K,
  params: Params,
): Promise<Answers[K]> {
  const socketPath = resolve(socket ?? defaultSocket());
  vet(socketPath);
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(params)) if (value !== undefined) query.set(key, value);
  const signal = AbortSignal.timeout(ANSWER_MS);
  const options = { socketPath, method: 'POST', path: `/${command}?${query.toString()}`, agent: false, signal };
  let body: string;
  let response: IncomingMessage;
  try {
    response = await new Promise((done, fail) => request(options, done).on('error', fail).end());
    body = await text(response);
  } catch (error) {
    if (isUnattended(error)) throw new NoGuard(`no guard is listening at ${socketPath}`);
    const cause = signal.aborted ? `${ANSWER_MS / 1000} s have passed` : causeOf(error);
    throw new Error(`no answer from the guard at ${socketPath}: ${cause}`, { cause: error });
  }
  if (response.statusCode !== 200) throw new Error(body || `the guard answered ${response.statusMessage}`);
  return JSON.parse(body);
}
