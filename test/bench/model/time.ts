/**
 * Virtual time over real sockets. The clock moves only while no byte is on its way, so a loopback hop and all
 * computing take no time, and every wait of the guard, the cloud and the autoscaler takes just what it asks for.
 * Both ends of every connection must be in this process.
 */
import { subscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { setImmediate as turn } from 'node:timers/promises';
import type { Clock } from '../../../src/lib/clock.ts';

export const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

/** HTTP/2 takes up to three turns of the event loop to put a reply's trailers on the wire. */
const QUIET_TURNS = 4;
/** Real milliseconds. */
const STUCK_MS = 60_000;

class Traffic {
  /** Each client's socket, and the server's end once it is accepted. */
  private readonly pairs = new Map<Socket, Socket | undefined>();
  private readonly accepted = new Map<string, Socket>();
  private readonly unsent = new Set<unknown>();

  constructor() {
    subscribe('net.client.socket', ({ socket }: any) => {
      this.pairs.set(socket, undefined);
      socket.once('close', () => this.pairs.delete(socket));
    });
    subscribe('net.server.socket', ({ socket }: any) => {
      const key = `${socket.remotePort} ${socket.localPort}`;
      this.accepted.set(key, socket);
      socket.once('close', () => this.accepted.delete(key));
    });
    // undici may hold a request back on a real timer.
    subscribe('undici:request:create', ({ request }: any) => this.unsent.add(request));
    for (const end of ['bodySent', 'error'])
      subscribe(`undici:request:${end}`, ({ request }: any) => this.unsent.delete(request));
  }

  /** All bytes so far, or NaN while some are under way. */
  delivered(): number {
    if (this.unsent.size > 0) return NaN;
    let total = 0;
    for (const [near, known] of this.pairs) {
      const far = known ?? (near.connecting ? undefined : this.accepted.get(`${near.localPort} ${near.remotePort}`));
      if (!far || far.destroyed) return NaN;
      if (!known) this.pairs.set(near, far);
      if (near.bytesWritten !== far.bytesRead || far.bytesWritten !== near.bytesRead) return NaN;
      total += near.bytesRead + far.bytesRead;
    }
    return total;
  }
}

/** One to a process, made before its first socket. It takes over `performance.now`, by which the witness ages Nodes. */
export class VirtualTime implements Clock {
  readonly start = Date.UTC(2026, 0, 5);
  private time = this.start;
  /** Latest first. */
  private readonly timers: { at: number; run: (() => void) | undefined }[] = [];
  private readonly traffic = new Traffic();

  constructor() {
    performance.now = () => this.time - this.start;
  }

  now = () => this.time;

  after = (ms: number, run: () => void) => {
    // Like a real timer, it takes at least a millisecond.
    const timer: (typeof this.timers)[number] = { at: this.time + Math.max(1, Math.ceil(ms)), run };
    this.timers.splice(this.timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => void (timer.run = undefined);
  };

  async runFor(ms: number): Promise<void> {
    const end = this.time + ms;
    this.after(ms, () => {});
    while (this.time < end) {
      await this.quiet();
      while (!this.timers.at(-1)!.run) this.timers.pop();
      this.time = this.timers.at(-1)!.at;
      while (this.timers.at(-1)?.at === this.time) this.timers.pop()!.run?.();
    }
  }

  private async quiet(): Promise<void> {
    const began = Date.now();
    for (let [turns, before] = [0, NaN]; turns < QUIET_TURNS;) {
      await turn();
      const bytes = this.traffic.delivered();
      turns = bytes === before ? turns + 1 : 0;
      before = bytes;
      if (Date.now() - began > STUCK_MS) throw new Error('virtual time is stuck: some bytes never arrived');
    }
  }
}
