/** The call budget: every call of the guard's own goes through it, so that the cloud's quota is left to the autoscaler. */
import { sleep, within } from '../lib/clock.ts';
import { LIMITS } from '../lib/limits.ts';
import { type Need, NEEDS } from '../control/questions.ts';
import type { CallResult, Context } from './ports.ts';
import { type Ask, Throttled } from './provider.ts';

/** How often a call that failed in passing is sent again, and the longest pause of the cloud's that it sits through. */
const PERSISTENCE: Record<Need, { readonly repeats: number; readonly patience: number }> = {
  write: { repeats: 3, patience: 20_000 },
  confirm: { repeats: 3, patience: 20_000 },
  drop: { repeats: 1, patience: 2000 },
  'first-sight': { repeats: 1, patience: 2000 },
  background: { repeats: 0, patience: 2000 },
};
/** Before a call is sent again, and after throttling with no `Retry-After`. Each doubles while the trouble lasts. */
const FIRST_REPEAT_MS = 250;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 30_000;
const LONGEST_WRITE_PAUSE_MS = 1000;
/** This long after a pause, a write's census no longer waits to see how another call fares. */
const WRITES_WARY_MS = 5000;
/** After this many failures in a row the trouble is not passing, and no call is sent again. */
const OUTAGE = 8;

/** The calls that answer one question. Its need can rise while it waits. */
interface Errand {
  readonly need: () => Need;
  readonly order: number;
  readonly deadline: number;
}

interface Waiter extends Errand {
  readonly go: () => void;
  readonly fail: (error: Error) => void;
}

export class Budget {
  private queue: Waiter[] = [];
  private errands = 0;
  private running = 0;
  private failures = 0;
  /** A token bucket, as it stood at `filledAt`. After throttling, that lies ahead. */
  private tokens = Infinity;
  private filledAt = 0;
  /** When a write's census may go out again. The cloud's `Retry-After` binds it, but of the guard's own pause only a part. */
  private retryAt = 0;
  /** No call of the guard's has succeeded since the last throttling, so they go one at a time. */
  private wary = false;
  private nextPause = FIRST_PAUSE_MS;
  private cancel: (() => void) | undefined;
  private stopped = false;

  constructor(private readonly context: Context) {}

  /** The way to send the calls of one question, which all end within `ms`. */
  budgetedCaller(need: () => Need, ms: number): Ask {
    const { clock } = this.context;
    const errand = { need, order: ++this.errands, deadline: clock.now() + ms };
    return async (send) => {
      for (let repeats = 0; ; repeats++) {
        await this.turnOf(errand);
        try {
          return await this.run(send, Math.min(LIMITS.ownCallMs, errand.deadline - clock.now()));
        } catch (error) {
          const pause = FIRST_REPEAT_MS * 2 ** repeats;
          const spent = repeats >= PERSISTENCE[need()].repeats || clock.now() + pause >= errand.deadline;
          if (spent || isFinal(error) || this.failures > OUTAGE) throw error;
          await sleep(clock, pause);
        }
      }
    };
  }

  /** Waits for room for one write of the guard's own, which the relay then sends. Throws if none comes within `ms`. */
  async token(need: Need, ms: number): Promise<void> {
    await this.turnOf({ need: () => need, order: ++this.errands, deadline: this.context.clock.now() + ms });
    this.running -= 1;
    this.admit();
  }

  /** For any throttled call, the caller's too: they share one quota. After the pause, calls start one by one. */
  slowDown(retryAfterMs: number | undefined): void {
    const now = this.context.clock.now();
    const asked = retryAfterMs && Math.min(retryAfterMs, LIMITS.retryAfterMs);
    this.retryAt = Math.max(this.retryAt, now + (asked || Math.min(this.nextPause, LONGEST_WRITE_PAUSE_MS)));
    if (!asked && now >= this.filledAt) {
      this.filledAt = now + this.nextPause;
      this.nextPause = Math.min(2 * this.nextPause, LONGEST_PAUSE_MS);
    }
    this.filledAt = Math.max(this.filledAt, this.retryAt);
    this.tokens = 1;
    this.wary = true;
  }

  stop(): void {
    this.stopped = true;
    this.admit();
  }

  private turnOf(errand: Errand): Promise<void> {
    return new Promise((go, fail) => {
      this.queue.push({ ...errand, go, fail });
      this.admit();
    });
  }

  private async run<T>(send: (signal: AbortSignal) => Promise<T>, ms: number): Promise<T> {
    const { clock, report } = this.context;
    let result: CallResult = 'ok';
    try {
      return await within(clock, ms, send);
    } catch (error) {
      if (!isFinal(error)) result = error instanceof Throttled ? 'throttled' : 'failed';
      if (error instanceof Throttled) this.slowDown(error.retryAfterMs);
      throw error;
    } finally {
      if (result === 'ok' && clock.now() >= this.retryAt) [this.wary, this.nextPause] = [false, FIRST_PAUSE_MS];
      this.failures = result === 'ok' ? 0 : this.failures + 1;
      report({ type: 'cloud-call', by: 'guard', result });
      this.running -= 1;
      this.admit();
    }
  }

  /** Starts the calls that may start, neediest first, and fails those that cannot in time. */
  private admit(): void {
    const { clock, provider } = this.context;
    const { burst, perSecond } = provider.budget;
    const now = clock.now();
    if (now >= this.filledAt) {
      this.tokens = Math.min(burst, this.tokens + ((now - this.filledAt) / 1000) * perSecond);
      this.filledAt = now;
    }
    const rank = ({ need }: Waiter): number => NEEDS.indexOf(need());
    const waiters = this.queue.toSorted((a, b) => rank(a) - rank(b) || a.order - b.order);
    this.queue = waiters.filter(({ need, deadline, go, fail }) => {
      const paused = Math.max(0, (need() === 'write' ? this.retryAt : this.filledAt) - now);
      if (paused > PERSISTENCE[need()].patience || (paused && now + paused >= deadline)) {
        return fail(new Throttled(paused, ` for another ${Math.ceil(paused / 1000)} s`));
      }
      if (now >= deadline || this.stopped) return fail(new Error('the call budget had no room for it in time'));
      const singly = this.wary && (need() !== 'write' || now < this.retryAt + WRITES_WARY_MS);
      if (paused || (singly && this.running > 0)) return true;
      // A write's census is paid for afterwards, so that the caller never waits for the budget.
      if (need() !== 'write' && (this.tokens < 1 || this.running >= LIMITS.ownCallsAtOnce)) return true;
      this.tokens = Math.max(-burst, this.tokens - 1);
      this.running += 1;
      return go();
    });
    this.cancel?.();
    if (this.queue.length > 0)
      this.cancel = clock.after(Math.max(this.retryAt - now, 1000 / perSecond), () => this.admit());
  }
}

/** The cloud has answered, and would answer the same again. */
function isFinal(error: unknown): boolean {
  const status = error instanceof Error && 'status' in error ? Number(error.status) : 500;
  return (status < 500 && status !== 408) || status === 501;
}
