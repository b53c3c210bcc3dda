/** How long the guard's own calls wait after the cloud has throttled one, and how they start again. */
import { LIMITS } from '../lib/limits.ts';
import type { Need } from '../control/questions.ts';

/** The pause after throttling with no `Retry-After`. It doubles while the throttling lasts. */
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 30_000;
/** A write's census obeys `Retry-After`, but waits out only this much of a pause that the guard chose itself. */
const LONGEST_WRITE_PAUSE_MS = 1000;
/** This long after a pause, a write's census no longer waits to see how another call fares. */
const WRITES_ONE_AT_A_TIME_MS = 5000;

export class Backoff {
  private writesResumeAt = 0;
  private othersResumeAt = 0;
  private nextPause = FIRST_PAUSE_MS;
  /** No call has succeeded since the last pause. */
  private recovering = false;

  noteThrottled(retryAfterMs: number | undefined, now: number): void {
    const asked = retryAfterMs && Math.min(retryAfterMs, LIMITS.retryAfterMs);
    const writePause = asked || Math.min(this.nextPause, LONGEST_WRITE_PAUSE_MS);
    this.writesResumeAt = Math.max(this.writesResumeAt, now + writePause);
    if (!asked && now >= this.othersResumeAt) {
      this.othersResumeAt = now + this.nextPause;
      this.nextPause = Math.min(2 * this.nextPause, LONGEST_PAUSE_MS);
    }
    this.othersResumeAt = Math.max(this.othersResumeAt, this.writesResumeAt);
    this.recovering = true;
  }

  /** A call that was already under way when the pause began proves nothing. */
  noteSuccess(now: number): void {
    if (now < this.writesResumeAt) return;
    this.recovering = false;
    this.nextPause = FIRST_PAUSE_MS;
  }

  /** The milliseconds until a call with this need may start. */
  waitFor(need: Need, now: number): number {
    return Math.max(0, (need === 'write' ? this.writesResumeAt : this.othersResumeAt) - now);
  }

  /** After a pause, calls go one at a time until one succeeds. */
  allowsOnlyOne(need: Need, now: number): boolean {
    return this.recovering && (need !== 'write' || now < this.writesResumeAt + WRITES_ONE_AT_A_TIME_MS);
  }

  isLongOver(now: number): boolean {
    return now >= this.othersResumeAt + LONGEST_PAUSE_MS;
  }
}
