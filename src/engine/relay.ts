/** Sends the autoscaler's reads and all writes to the cloud, and caches the replies to reads. */
import { LRUCache } from 'lru-cache';
import { causeOf } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import { onlyObserves } from '../control/mode.ts';
import type { Permit } from '../kernel/permit.ts';
import type { Write } from '../control/facts.ts';
import { withClearance } from './clearance.ts';
import type { CallResult } from './ports.ts';
import type { Call, Outcome, ReadIntent, Readings, Reply, Sender } from './provider.ts';
import type { EngineDeps } from './surveyor.ts';

export interface Fetched {
  readonly reply: Reply;
  /** Undefined unless the reply is a success. */
  readonly parsed: Readings | undefined;
  /** False if it came from the cache, or from another call's request. */
  readonly fresh: boolean;
}

interface Entry {
  readonly fetched: Fetched;
  readonly at: number;
}

/** A reply's parsed form and bookkeeping, as an allowance on top of its bytes. */
const ENTRY_OVERHEAD_BYTES = 512;

export class Relay {
  private readonly context: EngineDeps;
  // Ages are checked here, on the guard's clock: to lru-cache a ttl of 0 means for ever.
  private readonly cache = new LRUCache<string, Entry>({
    maxSize: LIMITS.cacheBytes,
    sizeCalculation: ({ fetched }, key): number => fetched.reply.body.length + key.length + ENTRY_OVERHEAD_BYTES,
  });
  private inFlight = new Map<string, Promise<Fetched>>();

  constructor(context: EngineDeps) {
    this.context = context;
  }

  /** For a call that changes nothing. The transport refuses to send a write this way. */
  pass(call: Call): Promise<Reply> {
    return this.transmit(call);
  }

  private async transmit(call: Call, by: Sender = 'caller'): Promise<Reply> {
    const { provider, budget, clock, report } = this.context;
    const start = clock.now();
    let result: CallResult = 'failed';
    try {
      const reply = await provider.send(call);
      const outcome = provider.outcome(reply, call);
      if (outcome !== 'unknown') result = outcome === 'throttled' ? outcome : 'ok';
      if (outcome === 'throttled') {
        const { retryAfterMs, group } = provider.throttling?.(reply, call) ?? {};
        budget.slowDown(retryAfterMs, group);
      }
      if (outcome === 'throttled' || outcome === 'unknown') {
        const kind = outcome === 'throttled' ? outcome : 'server';
        report({
          type: 'upstream-error',
          kind,
          cause: causeOf(reply.reason ?? `the cloud answered with HTTP status ${reply.status}`),
        });
      }
      return reply;
    } catch (error) {
      report({ type: 'upstream-error', kind: 'transport', cause: causeOf(error) });
      throw error;
    } finally {
      report({ type: 'upstream', seconds: (clock.now() - start) / 1000 });
      report({ type: 'cloud-call', by: by === 'caller' ? by : 'guard', result });
    }
  }

  /**
   * The only way to change the cloud: sends the call that is inside these Permits, one from each group that it touches.
   * No reply from before the write has ended is cached or shared after it.
   */
  send(permits: readonly Permit<Write>[]): Promise<{ reply: Reply; outcome: Outcome }> {
    return withClearance(permits, async (call, sender) => {
      this.dropCache();
      try {
        const reply = await this.transmit(call, sender);
        return { reply, outcome: this.context.provider.outcome(reply, call) };
      } finally {
        this.dropCache();
      }
    });
  }

  async read(call: Call, intent: ReadIntent): Promise<Fetched> {
    const { policy, clock, report } = this.context;
    const key = intent.cacheKey;
    if (key === undefined || onlyObserves(policy) || (policy.cacheTtl === 0 && policy.staleFor === 0)) {
      return await this.fetch(call, intent);
    }
    if (policy.cacheTtl > 0) {
      const recalled = intent.recall && (await intent.recall());
      if (recalled) {
        report({ type: 'cache', result: 'hit' });
        return { reply: recalled, parsed: undefined, fresh: false };
      }
      const entry = this.cache.get(key);
      if (entry && clock.now() - entry.at < (intent.lasting ? LIMITS.lastingReplyMs : policy.cacheTtl)) {
        report({ type: 'cache', result: 'hit' });
        return entry.fetched;
      }
      const flight = this.inFlight.get(key);
      report({ type: 'cache', result: flight ? 'shared' : 'miss' });
      if (flight) return { ...(await flight), fresh: false };
    }
    const flights = this.inFlight;
    const flight = this.refresh(key, call, intent).finally(() => flights.delete(key));
    flights.set(key, flight);
    return flight;
  }

  private dropCache(): void {
    this.cache.clear();
    this.inFlight = new Map();
  }

  private async refresh(key: string, call: Call, intent: ReadIntent): Promise<Fetched> {
    const generation = this.inFlight;
    let fetched: Fetched;
    try {
      fetched = await this.fetch(call, intent);
    } catch (error) {
      const stale = this.stale(key);
      if (stale) return stale;
      throw error;
    }
    if (!fetched.parsed) {
      const outcome = this.context.provider.outcome(fetched.reply, call);
      return ((outcome === 'throttled' || outcome === 'unknown') && this.stale(key)) || fetched;
    }
    // A write replaces `inFlight`, and a reply from before that write must not be cached.
    if (generation === this.inFlight) {
      this.cache.set(key, { fetched: { ...fetched, fresh: false }, at: this.context.clock.now() });
    }
    return fetched;
  }

  /** An expired reply that `stale-for` still allows, for when the cloud fails. */
  private stale(key: string): Fetched | undefined {
    const { policy, clock, report } = this.context;
    const entry = this.cache.get(key);
    if (!entry || policy.staleFor === 0 || clock.now() - entry.at >= policy.cacheTtl + policy.staleFor)
      return undefined;
    report({ type: 'cache', result: 'stale' });
    return entry.fetched;
  }

  private async fetch(call: Call, intent: ReadIntent): Promise<Fetched> {
    const { provider, policy, report } = this.context;
    const reply = await this.transmit(call);
    try {
      return {
        reply,
        parsed: provider.outcome(reply, call) === 'accepted' ? intent.parse(reply) : undefined,
        fresh: true,
      };
    } catch (error) {
      report({ type: 'upstream-error', kind: 'unreadable', cause: causeOf(error) });
      if (!onlyObserves(policy)) throw error;
      return { reply, parsed: undefined, fresh: true };
    }
  }
}
