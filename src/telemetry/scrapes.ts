/** Answers `/metrics`. Requests that wait together share one rendering, which always starts after they arrived. */
import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'prom-client';

/** Each rendering is followed by a rest this many times as long, so scrapes take a fifth of the guard's time at most. */
const REST_FACTOR = 4;
/** Beyond this, the slowest readers of earlier renderings are cut off. */
const MAX_UNSENT_BYTES = 16 * 2 ** 20;

interface Rendering {
  readonly bytes: number;
  /** The replies that are not fully sent yet, and so keep it in memory. */
  readonly readers: Set<ServerResponse>;
}

export class Scrapes {
  private waiting = new Set<ServerResponse>();
  private newestFirst: Rendering[] = [];
  private busy = false;

  constructor(private readonly registry: Registry) {}

  answer(response: ServerResponse): void {
    const readers = this.waiting.add(response);
    response.once('close', () => readers.delete(response));
    if (!this.busy) void this.run();
  }

  private async run(): Promise<void> {
    this.busy = true;
    while (this.waiting.size > 0) {
      const [readers, started] = [this.waiting, performance.now()];
      this.waiting = new Set();
      await this.render(readers).catch(() => readers.forEach((response) => response.destroy()));
      await sleep(REST_FACTOR * (performance.now() - started), undefined, { ref: false });
    }
    this.busy = false;
  }

  private async render(readers: Set<ServerResponse>): Promise<void> {
    const body = Buffer.from(await this.registry.metrics());
    for (const response of readers) response.writeHead(200, { 'content-type': this.registry.contentType }).end(body);
    const earlier = this.newestFirst.filter((rendering) => rendering.readers.size > 0);
    let unsent = 0;
    for (const rendering of earlier) {
      unsent += rendering.bytes;
      if (unsent > MAX_UNSENT_BYTES) for (const response of rendering.readers) response.destroy();
    }
    this.newestFirst = [{ bytes: body.length, readers }, ...earlier];
  }
}
