/** Runs the detectors, reports what they find and paces the repairs. No call through the proxy waits on any of it. */
import { LRUCache } from 'lru-cache';
import type { Counter, Registry } from 'prom-client';
import { causeOf } from '../lib/errors.ts';
import type { Attempt, Log } from '../engine/ports.ts';
import { type Clock, waitAtMost } from '../lib/clock.ts';
import { statusOf } from '../kubernetes/access.ts';
import type { Notice } from '../kubernetes/events.ts';
import type { Finding } from '../telemetry/finding.ts';
import { counter, gauge } from '../telemetry/instruments.ts';
import type { Detector, Problem } from './detector.ts';

const SCAN_MS = 1000;
/** Of one kind. Further ones show as these close. */
const MAX_OPEN = 200;
/** Of one kind, at most one repair starts in this time. */
const REPAIR_GAP_MS = 5000;
/** One subject is tried again after this long, or at the next turn after a conflict. */
const RETRY_MS = 60_000;
/** For one subject in `WINDOW_MS`, so that the guard never fights another controller for long. */
const MAX_ATTEMPTS = 5;
const WINDOW_MS = 3_600_000;
/** How long shutdown waits for a repair under way. */
const STOP_MS = 5000;
const MAX_SUBJECTS_REMEMBERED = 5000;
const OUTCOMES = ['repaired', 'conflict', 'skipped', 'failed'] as const;

export interface FindingsOptions {
  readonly clock: Clock;
  readonly log: Log;
  readonly registry: Registry;
  /** The kinds whose repair is on. */
  readonly repairs: readonly string[];
  /** False in observe mode. */
  readonly mayRepair: boolean;
  post(notice: Notice): void;
}

export class Findings {
  /** By kind, then by subject. */
  private readonly open = new Map<string, Map<string, Finding>>();
  private readonly repairedAt = new Map<string, number>();
  /** Outlives a finding, which may close and open again. */
  private readonly tried = new LRUCache<string, { times: number[]; next: number }>({ max: MAX_SUBJECTS_REMEMBERED });
  private readonly counter: Counter;
  private stopped = false;

  constructor(private readonly options: FindingsOptions) {
    const { registry, repairs } = options;
    gauge(
      registry,
      'capacity_guard_finding',
      '1 while a reason for stuck capacity stands',
      ['finding', 'subject'],
      () => this.list().map(({ name, subject }) => [{ finding: name, subject }, 1]),
    );
    const labels = { finding: repairs, outcome: OUTCOMES };
    this.counter = counter(registry, 'capacity_guard_repairs_total', 'Attempts to repair a finding', labels);
  }

  list(): Finding[] {
    return [...this.open.values()].flatMap((each) => [...each.values()]);
  }

  /** Each detector has a loop of its own. Returns a function that ends them. */
  run(detectors: readonly Detector[]): () => Promise<void> {
    const wakers = new Map<Detector, () => void>();
    const loops = detectors.map(async (detector) => {
      while (!this.stopped) {
        await this.turn(detector);
        if (this.stopped) return;
        await new Promise<void>((resolve) => {
          const cancel = this.options.clock.after(SCAN_MS, resolve);
          wakers.set(detector, () => resolve(cancel()));
        });
      }
    });
    return async () => {
      this.stopped = true;
      for (const detector of detectors) detector.stop?.();
      for (const wake of wakers.values()) wake();
      await waitAtMost(this.options.clock, STOP_MS, Promise.all(loops));
    };
  }

  /** One scan, and at most one repair. Never rejects. */
  async turn(detector: Detector): Promise<void> {
    const { name } = detector;
    const { log, repairs, mayRepair } = this.options;
    try {
      const problems = await detector.scan();
      if (!problems || this.stopped) return;
      const shown = this.record(name, problems);
      if (mayRepair && repairs.includes(name)) await this.repairOne(name, shown);
    } catch (error) {
      log.error({ event: 'scan-failed', finding: name }, causeOf(error));
    }
  }

  /** Opens and closes findings. Returns the problems that are now open. */
  private record(name: string, problems: readonly Problem[]): Problem[] {
    const { clock, log, post } = this.options;
    const before = this.open.get(name) ?? new Map<string, Finding>();
    const isOpen = ({ subject }: Problem): number => Number(before.has(subject));
    const shown = problems.toSorted((a, b) => isOpen(b) - isOpen(a)).slice(0, MAX_OPEN);
    const now = new Map<string, Finding>();
    for (const { subject, cause, fix, about } of shown) {
      now.set(subject, { name, subject, cause, fix, since: before.get(subject)?.since ?? clock.now() });
      if (before.has(subject)) continue;
      log.warn({ event: 'finding', finding: name, subject, fix }, cause);
      post({ type: 'Warning', reason: reasonOf(name), message: `${cause} ${fix}`, about });
    }
    for (const subject of before.keys()) {
      if (now.has(subject)) continue;
      log.info({ event: 'finding-cleared', finding: name, subject }, `${name} no longer holds for ${subject}`);
    }
    this.open.set(name, now);
    return shown;
  }

  private async repairOne(name: string, problems: readonly Problem[]): Promise<void> {
    const { clock, log, post } = this.options;
    const now = clock.now();
    if (now - (this.repairedAt.get(name) ?? -Infinity) < REPAIR_GAP_MS) return;
    for (const { subject, about, repair } of problems) {
      const key = `${name} ${subject}`;
      const { times = [], next = 0 } = this.tried.get(key) ?? {};
      const recent = times.filter((time) => now - time < WINDOW_MS);
      if (!repair || now < next || recent.length >= MAX_ATTEMPTS) continue;

      this.repairedAt.set(name, now);
      const { outcome, detail } = await repair().catch(failure);
      this.tried.set(key, { times: [...recent, now], next: outcome === 'conflict' ? now : now + RETRY_MS });
      this.counter.inc({ finding: name, outcome });
      const message = `Repair of ${name} on ${subject}: ${outcome}, ${detail}`;
      log[outcome === 'failed' ? 'warn' : 'info']({ event: 'repair', finding: name, subject, outcome }, message);
      if (outcome === 'repaired') post({ type: 'Normal', reason: 'CapacityGuardRepaired', message, about });
      return;
    }
  }
}

function failure(error: unknown): Attempt | { outcome: 'failed'; detail: string } {
  const status = statusOf(error);
  return { outcome: status === 409 || status === 404 ? 'conflict' : 'failed', detail: causeOf(error) };
}

/** `startup-taint` is `StartupTaint`. */
function reasonOf(name: string): string {
  return name.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());
}
