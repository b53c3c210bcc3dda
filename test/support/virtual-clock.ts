/** A clock that moves only when it is told to. Its users differ in how they tell that all work has come to rest. */

interface Timer {
  readonly at: number;
  /** Undefined once it is cancelled. */
  run: (() => void) | undefined;
}

export class VirtualClock {
  /** Latest first. */
  private readonly timers: Timer[] = [];

  constructor(private time = 0) {}

  now = () => this.time;

  after = (ms: number, run: () => void) => {
    const timer: Timer = { at: this.time + Math.max(0, ms), run };
    this.timers.splice(this.timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => void (timer.run = undefined);
  };

  wait = (ms: number) => new Promise<void>((resolve) => this.after(ms, resolve));

  /** Moves the time on, and fires no timer. */
  skip = (ms: number) => void (this.time += ms);

  /** Fires the timers that are due, but none that they set. */
  fireDue() {
    const due = this.timers.splice(this.timers.findLastIndex(({ at }) => at > this.time) + 1);
    for (const timer of due.reverse()) timer.run?.();
  }

  /** Moves the time to that of the next timer. */
  skipToNext() {
    while (this.timers.length > 0 && !this.timers.at(-1)!.run) this.timers.pop();
    if (this.timers.length === 0) throw new Error('deadlock: work is unfinished and no timer is set');
    this.time = this.timers.at(-1)!.at;
  }

  /** For work with no I/O: fires timers one by one, letting promises settle between them, until `work` is done. */
  async run<T>(work: Promise<T>): Promise<T> {
    let done = false;
    const finish = () => (done = true);
    work.then(finish, finish);
    for (;;) {
      await new Promise((resolve) => process.nextTick(resolve));
      if (done) return work;
      this.skipToNext();
      this.timers.pop()!.run!();
    }
  }
}
