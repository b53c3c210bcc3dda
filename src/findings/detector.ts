/** What each kind of finding gives the loop that reports and repairs it. */
import type { Attempt } from '../engine/ports.ts';
import type { Notice } from '../kubernetes/events.ts';

export interface Problem {
  readonly subject: string;
  readonly cause: string;
  readonly fix: string;
  /** The object that its events go on, if not the autoscaler's pod. */
  readonly about?: Notice['about'];
  /** Looks again before it acts, and throws if it fails. Absent where there is no repair. */
  readonly repair?: (() => Promise<Attempt>) | undefined;
}

export interface Detector {
  readonly name: string;
  /** Every problem that stands now, or undefined if that is unknown. */
  scan(): Promise<Problem[] | undefined>;
  stop?(): void;
}
