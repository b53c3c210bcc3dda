/** A simulated `externalgrpc` provider, and a client that calls it as cluster-autoscaler does. */
import { once } from 'node:events';
import { connect, createServer, type Http2Session, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import type { Fleet } from '../fleet.ts';
import { Rejected, type Rig, type Scaler, type SimulatedCloud } from '../rig.ts';
import { answer, providerId, Status } from './service.ts';
import { type Decoded, type Fields, pack, SERVICE, unpack } from './wire.ts';

export { providerId };

const GRPC = { 'content-type': 'application/grpc' };
/** Room for the largest replies of the benchmark. */
const MAX_SESSION_MB = 1000;
const KINDS: Record<string, Rejected['kind']> = { 9: 'refused', 14: 'unverifiable' };

export const rig: Rig = { describes: 'a node group of a simulated gRPC provider', start, scaler };

type Service = (fleet: Fleet, method: string, request: Decoded) => Fields | Promise<Fields>;

export function start(fleet: Fleet, service: Service = answer): Promise<SimulatedCloud> {
  return serveGrpc(async (method, request) => pack(await service(fleet, method, unpack(request))));
}

/** `reply` takes and gives a framed message, or throws a `Status`. */
export async function serveGrpc(reply: (method: string, request: Buffer) => Promise<Buffer>): Promise<SimulatedCloud> {
  const calls: string[] = [];
  const sessions = new Set<Http2Session>();
  const server = createServer({ maxSessionMemory: MAX_SESSION_MB }).on('session', (session) => {
    sessions.add(session.once('close', () => sessions.delete(session)));
  });
  server.on('stream', (stream: ServerHttp2Stream, { ':path': path = '' }: IncomingHttpHeaders) => {
    const method = path.replace(SERVICE, '');
    const chunks: Buffer[] = [];
    calls.push(method);
    stream.on('error', () => {}).on('data', (chunk: Buffer) => chunks.push(chunk));
    stream.on('end', () => void respond(stream, () => reply(method, Buffer.concat(chunks))));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const bound = server.address();
  const url = `http://127.0.0.1:${typeof bound === 'object' ? bound?.port : bound}`;
  const close = async (): Promise<void> => {
    server.close();
    for (const session of sessions) session.destroy();
  };
  return { url, calls, settings: { upstream: url }, close };
}

async function respond(stream: ServerHttp2Stream, reply: () => Promise<Buffer>): Promise<void> {
  const isOpen = (): boolean => !stream.closed && !stream.destroyed;
  if (!isOpen()) return;
  try {
    const body = await reply();
    if (!isOpen()) return;
    stream.respond(GRPC, { waitForTrailers: true });
    stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 })).end(body);
  } catch (error) {
    const { code, message } = error instanceof Status ? error : new Status(13, String(error));
    if (!isOpen()) return;
    stream.respond({ ...GRPC, 'grpc-status': code, 'grpc-message': encodeURIComponent(message) }, { endStream: true });
  }
}

function scaler(url: string, credential?: string): Scaler {
  const ask = async (method: string, request: Fields): Promise<Decoded> => {
    // The stream reports the session's errors.
    const session = connect(url).on('error', () => {});
    try {
      const headers = { ...GRPC, te: 'trailers', 'grpc-timeout': '5S', authorization: credential };
      const stream = session.request({ ':method': 'POST', ':path': SERVICE + method, ...headers }).end(pack(request));
      let last: IncomingHttpHeaders = {};
      for (const event of ['response', 'trailers']) stream.on(event, (each: IncomingHttpHeaders) => (last = each));
      const body = await buffer(stream);
      const [code, message] = [String(last['grpc-status']), decodeURIComponent(String(last['grpc-message']))];
      if (code === '0') return unpack(body);
      const fromGuard = /^capacity-guard (?!got no)/.test(message);
      throw new Rejected((fromGuard && KINDS[code]) || 'error', message);
    } finally {
      session.close();
    }
  };
  return {
    read: async (group) => (await ask('NodeGroupTargetSize', { 1: group })).int(1),
    async write(group: string, target: number, believed: number): Promise<void> {
      const delta = target - believed;
      await ask(delta < 0 ? 'NodeGroupDecreaseTargetSize' : 'NodeGroupIncreaseSize', { 1: delta, 2: group });
    },
    async remove(group: string, ids: readonly number[]): Promise<void> {
      const nodes = ids.map((id) => ({ 1: providerId(group, id), 2: `${group}-${id}` }));
      await ask('NodeGroupDeleteNodes', { 1: nodes, 2: group });
    },
  };
}
