/**
 * Virtual time over real sockets. The clock moves only while no byte is on its way, so a loopback hop and all
 * computing take no time, and every wait of the guard, the cloud and the autoscaler takes just what it asks for.
 * Both ends of every connection must be in this process.
 */
import { subscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { setImmediate as turn } from 'node:timers/promises';
import { VirtualClock } from '../../support/virtual-clock.ts';

export const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

const START = Date.UTC(2026, 0, 5);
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
export class VirtualTime extends VirtualClock {
  private readonly traffic = new Traffic();

  constructor() {
    super(START);
    performance.now = () => this.now() - START;
    // Like a real timer, each takes whole milliseconds, and at least one.
    const { after } = this;
    this.after = (ms, run) => after(Math.max(1, Math.ceil(ms)), run);
  }

  async runFor(ms: number): Promise<void> {
    const end = this.now() + ms;
    this.after(ms, () => {});
    while (this.now() < end) {
      await this.quiet();
      this.skipToNext();
      this.fireDue();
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
