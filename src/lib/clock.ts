/** Waiting, always on a `Clock` so that a simulation can own time. */

export interface Clock {
  /** Epoch milliseconds that never jump. */
  now(): number;
  /** Returns a function that cancels the timer. */
  after(ms: number, run: () => void): () => void;
}

export const SYSTEM_CLOCK: Clock = {
  now: () => performance.timeOrigin + performance.now(),
  after(ms: number, run: () => void): () => void {
    const timer = setTimeout(run, Math.max(0, ms));
    return () => clearTimeout(timer);
  },
};

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** Waits for work for at most `ms`, and leaves it running after that. */
export function waitAtMost(clock: Clock, ms: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, resolve);
    void work.then(() => resolve(), reject).finally(cancel);
  });
}

/** Runs work, and aborts it and rejects after `ms`. */
export async function within<T>(clock: Clock, ms: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  let cancel: (() => void) | undefined;
  const expiry = new Promise<never>((_, reject) => {
    cancel = clock.after(ms, () => {
      const error = new Error(`the cloud gave no whole answer within ${Math.round(ms / 100) / 10} s`);
      reject(error);
      controller.abort(error);
    });
  });
  try {
    return await Promise.race([work(controller.signal), expiry]);
  } finally {
    cancel?.();
  }
}
