import type { Registry } from 'prom-client';
import type { Log, Report } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import type { Adapter } from '../providers/adapter.ts';
import type { Settings } from './schema.ts';

/** What each part of a running guard is wired from. */
export interface Runtime {
  readonly settings: Settings;
  readonly adapter: Adapter;
  readonly log: Log;
  readonly clock: Clock;
  readonly registry: Registry;
  /** Adds a listener for the guard's events. A throw in it is logged and goes no further. */
  subscribe(listener: Report): void;
  /** Adds a step to shutdown. Steps run last added first, also when start-up fails half-way. */
  onStop(step: () => void | Promise<void>): void;
}
