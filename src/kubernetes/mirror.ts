/**
 * A reduced copy of one kind of object, kept current by list and watch. The official client would do this, but it
 * crashes on Node 20 (2.x) or adds 65 MiB (1.4).
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { causeOf } from '../lib/errors.ts';
import type { Log } from '../engine/ports.ts';
import type { Ask } from '../engine/provider.ts';
import { at, parseJson, textAt } from '../transport/json.ts';
import { accessOf, ApiError, statusOf } from './access.ts';
import type { KubeClient } from './client.ts';
import { linesOf } from './lines.ts';

/** So many large Nodes are under 1 MB of JSON. Larger pages add much to the peak of memory. */
const PAGE_SIZE = 40;
/** A page that fails this many times in a row fails its list. */
const PAGE_ATTEMPTS = 6;

/** Milliseconds. */
export const TIMING = {
  /** Bookmarks are no heartbeat, so watches are short: each clean end shows that the connection was alive. */
  watch: 30_000,
  /** A watch that overruns by this much is taken for half-open. */
  overrun: 5000,
  /** With no word from the API server for this long, the copy is unknown. */
  stale: 45_000,
  /** A broken watch resumes if a list or a watch last worked within this time. After that the copy is listed again. */
  resume: 15_000,
  /** Retries back off between these two, until a watch brings an event or lasts for `brief`. */
  firstRetry: 250,
  lastRetry: 15_000,
  brief: 1000,
};

export interface MirrorOptions<T> {
  /** A collection, such as `/api/v1/nodes`; it may have a selector. */
  readonly path: string;
  readonly log: Log;
  /** Keeps the few fields that are needed. Undefined leaves the object out. */
  reduce(object: unknown): T | undefined;
  /** For each object that a list or an event shows, and each that is gone. */
  onChange?(next: T | undefined, previous: T | undefined): void;
  readonly timing?: typeof TIMING | undefined;
}

/** Starts at once, and retries for ever. */
export class Mirror<T> {
  /** Resolves when the first list has succeeded or failed. */
  readonly firstAttempt: Promise<void>;
  /** Resolves when a list has first succeeded, or was forbidden. */
  readonly firstAnswer: Promise<void>;
  /** Why the latest list or watch failed, until a watch opens again. */
  problem: string | undefined;
  private readonly timing: typeof TIMING;
  private readonly stopping = new AbortController();
  private copy = new Map<string, T>();
  private heardAt = -Infinity;
  /** The same, but a watch that merely opened does not count: it may be half-open. */
  private confirmedAt = -Infinity;
  /** Where a watch may resume. Undefined calls for a list. */
  private version: string | undefined;
  private failures = 0;
  private answered: (() => void) | undefined;

  constructor(
    private readonly client: KubeClient,
    private readonly options: MirrorOptions<T>,
  ) {
    this.timing = options.timing ?? TIMING;
    this.firstAnswer = new Promise((resolve) => (this.answered = resolve));
    this.firstAttempt = new Promise((resolve) => void this.run(resolve));
  }

  /** By `NAME` or `NAMESPACE/NAME`. Undefined, never empty, while the copy is unsynced or stale. */
  get items(): ReadonlyMap<string, T> | undefined {
    return performance.now() - this.heardAt < this.timing.stale ? this.copy : undefined;
  }

  stop(): void {
    this.stopping.abort();
  }

  private async run(attempted: () => void): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      try {
        if (this.version === undefined) await this.list();
        attempted();
        if (await this.watch()) continue;
      } catch (error) {
        attempted();
        if (!signal.aborted) this.fail(error);
      }
      await this.backOff(this.failures++);
      if (performance.now() - this.confirmedAt > this.timing.resume) this.version = undefined;
    }
  }

  /** Resolves early if the mirror is stopped. */
  private async backOff(failures: number, atLeastMs: number = 0): Promise<void> {
    const { firstRetry, lastRetry } = this.timing;
    const pause = Math.min(firstRetry * 2 ** failures, lastRetry) * (0.5 + Math.random() / 2);
    const { signal } = this.stopping;
    await sleep(Math.max(pause, Math.min(atLeastMs, lastRetry)), undefined, { signal }).catch(() => {});
  }

  private confirm(): void {
    this.heardAt = this.confirmedAt = performance.now();
  }

  private fail(error: unknown): void {
    const [status, cause] = [statusOf(error), causeOf(error)];
    if (status === 403 || status === 410) this.version = undefined;
    if (status === 403) {
      this.heardAt = -Infinity;
      this.answered?.();
    }
    // A 410 is routine, and the client's owner reports a 403.
    const level = status === 410 || status === 403 || cause === this.problem ? 'debug' : 'warn';
    this.options.log[level]({ event: 'watch-failed', path: this.options.path }, cause);
    this.problem = cause;
  }

  private async list(): Promise<void> {
    const { path, reduce, onChange } = this.options;
    const entryOf = (object: unknown): [string, T] | undefined => {
      const item = reduce(object);
      return item === undefined ? undefined : [keyOf(object), item];
    };
    // A first page that fails has cost nothing yet, so `run` reports it and starts again.
    let pages = 0;
    const ask: Ask = (send) => (pages++ === 0 ? send(this.stopping.signal) : this.retryPage(send));
    const { items, version } = await this.client.list(path, entryOf, ask, PAGE_SIZE);
    const previous = this.copy;
    this.copy = new Map(items);
    for (const [key, item] of previous) if (!this.copy.has(key)) onChange?.(undefined, item);
    for (const [key, item] of this.copy) onChange?.(item, previous.get(key));
    this.version = version;
    this.confirm();
    this.answered?.();
  }

  /** A busy API server fails some of the 125 pages of 5,000 Nodes, so a list that always started again would never end. */
  private async retryPage<Page>(send: (signal: AbortSignal) => Promise<Page>): Promise<Page> {
    const { signal } = this.stopping;
    for (let failures = 0; ; failures++) {
      try {
        return await send(signal);
      } catch (error) {
        const status = statusOf(error);
        const temporary = status === undefined || status === 429 || status >= 500;
        if (!temporary || signal.aborted || failures + 1 >= PAGE_ATTEMPTS) throw error;
        await this.backOff(failures, error instanceof ApiError ? error.retryAfterMs : 0);
      }
    }
  }

  /** Returns whether it ran its course: a watch that keeps breaking off proves nothing. */
  private async watch(): Promise<boolean> {
    this.stopping.signal.throwIfAborted();
    const { watch, overrun, brief } = this.timing;
    let opened = Infinity;
    const query = {
      resourceVersion: this.version ?? '',
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(watch / 1000),
    };
    const hangUp = new AbortController();
    const stop = (): void => hangUp.abort();
    const deadline = setTimeout(() => hangUp.abort(new Error('the watch went silent')), watch + overrun);
    this.stopping.signal.addEventListener('abort', stop);
    try {
      const stream = await this.client.watch(this.options.path, query, hangUp.signal);
      opened = performance.now();
      this.problem = undefined;
      if (this.items) this.heardAt = opened;
      for await (const line of linesOf(stream)) {
        this.version = this.apply(parseJson(line, 'a watch event'));
        this.confirm();
        this.failures = 0;
      }
      if (performance.now() - opened < watch / 2) return false;
      this.confirm();
      return true;
    } finally {
      if (performance.now() - opened >= brief) this.failures = 0;
      clearTimeout(deadline);
      this.stopping.signal.removeEventListener('abort', stop);
    }
  }

  /** Returns the event's version. */
  private apply(event: unknown): string | undefined {
    const { path, reduce, onChange } = this.options;
    const [type, object] = [textAt(event, 'type'), at(event, 'object')];
    if (type === 'ERROR') {
      const access = { ...accessOf('GET', path), verb: 'watch' };
      throw new ApiError(access, Number(at(object, 'code')), textAt(object, 'message') ?? '');
    }
    const version = textAt(object, 'metadata', 'resourceVersion');
    if (type === 'BOOKMARK') return version;
    if (!textAt(object, 'metadata', 'name')) throw new Error('a watch event has no object');
    const key = keyOf(object);
    const [next, previous] = [type === 'DELETED' ? undefined : reduce(object), this.copy.get(key)];
    if (next === undefined) this.copy.delete(key);
    else this.copy.set(key, next);
    if (next !== undefined || previous !== undefined) onChange?.(next, previous);
    return version;
  }
}

function keyOf(object: unknown): string {
  const [namespace, name = ''] = [textAt(object, 'metadata', 'namespace'), textAt(object, 'metadata', 'name')];
  return namespace ? `${namespace}/${name}` : name;
}
