/**
 * A clock that runs on turns of the event loop, about twenty times as fast as the real one. Work takes none of its
 * time, so a busy machine makes no deadline pass.
 */
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

/** One step has turns enough for a call over loopback and its answer. */
const STEP = { ms: 25, turns: 10 };

export function fastClock() {
  let now = Date.now();
  let running = true;
  const timers = new Set<{ at: number; run: () => void }>();

  const after = (ms: number, run: () => void) => {
    const timer = { at: now + ms, run };
    timers.add(timer);
    return () => void timers.delete(timer);
  };
  /** Jumps ahead. The timers that are then due fire at the next step. */
  const skip = (ms: number) => void (now += ms);
  const wait = (ms: number) => new Promise<void>((resolve) => after(ms, resolve));
  /** Lets a long time go by in jumps, each followed by a moment for background work. */
  const pass = async (ms: number, jump = 5000) => {
    for (const end = now + ms; now < end; await wait(4 * STEP.ms)) skip(Math.min(jump, end - now));
  };
  const clock = { now: () => now, after, skip, wait, pass, frozen: false };

  const run = async () => {
    while (running) {
      await pause(1);
      for (let turn = 0; turn < STEP.turns; turn += 1) await nextTurn();
      if (!clock.frozen) now += STEP.ms;
      const due = [...timers].filter(({ at }) => at <= now).toSorted((a, b) => a.at - b.at);
      for (const timer of due) if (timers.delete(timer)) timer.run();
    }
  };
  void run();
  // These hooks run last to first, so a guard that is started later still has a clock while it stops.
  onTestFinished(() => void (running = false));
  return clock;
}

export type FastClock = ReturnType<typeof fastClock>;
