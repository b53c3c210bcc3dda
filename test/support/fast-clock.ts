/**
 * A clock that runs on turns of the event loop, about twenty times as fast as the real one. Work takes none of its
 * time, so a busy machine makes no deadline pass.
 */
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { VirtualClock } from './virtual-clock.ts';

/** One step has turns enough for a call over loopback and its answer. */
const STEP = { ms: 25, turns: 10 };

export function fastClock() {
  let running = true;
  /** Lets a long time go by in jumps, each followed by a moment for background work. */
  const pass = async (ms: number, jump = 5000) => {
    const { now, wait, skip } = clock;
    for (const end = now() + ms; now() < end; await wait(4 * STEP.ms)) skip(Math.min(jump, end - now()));
  };
  const clock = Object.assign(new VirtualClock(Date.now()), { pass, frozen: false });

  const run = async () => {
    while (running) {
      await pause(1);
      for (let turn = 0; turn < STEP.turns; turn += 1) await nextTurn();
      if (!clock.frozen) clock.skip(STEP.ms);
      clock.fireDue();
    }
  };
  void run();
  // These hooks run last to first, so a guard that is started later still has a clock while it stops.
  onTestFinished(() => void (running = false));
  return clock;
}

export type FastClock = ReturnType<typeof fastClock>;
