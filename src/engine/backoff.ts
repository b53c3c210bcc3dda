import { LIMITS } from '../lib/limits.ts';
import { Throttled } from './provider.ts';
import { type Clock, within } from '../lib/clock.ts';

/** Runs one kind of call about one group under a time limit, and honours `Retry-After`. */
export class Backoff {
  private readonly clock: Clock;
  private until = 0;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  async run<T>(ms: number, ask: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const left = this.until - this.clock.now();
    if (left > 0) throw new Error(`the cloud is throttling requests for another ${Math.ceil(left / 1000)} s`);
    try {
      return await within(this.clock, ms, ask);
    } catch (error) {
      if (error instanceof Throttled) this.until = this.clock.now() + Math.min(error.retryAfterMs, LIMITS.retryAfterMs);
      throw error;
    }
  }
}
