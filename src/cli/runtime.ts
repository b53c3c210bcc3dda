import { Registry } from 'prom-client';
import { type Signature, signed } from '../admin/signature.ts';
import type { GuardEvent, Log, Report } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import { Journal } from '../lib/journal.ts';
import type { Adapter } from '../providers/adapter.ts';
import type { Settings } from './schema.ts';

type Step = () => void | Promise<void>;

/** What each part of a running guard is wired from. */
export class Runtime {
  readonly registry = new Registry();
  readonly journal = new Journal();
  /** When the autoscaler last called; 0 if it never has. */
  calledAt = 0;
  private readonly signatures = new Map<string, Signature>();
  private readonly listeners: Report[] = [];
  private readonly steps: Step[] = [(): Promise<void> => this.adapter.provider.close()];

  constructor(
    readonly settings: Settings,
    readonly adapter: Adapter,
    readonly log: Log,
    readonly clock: Clock,
  ) {}

  /** Adds a listener for the guard's events. A throw in it is logged and goes no further. */
  subscribe(listener: Report): void {
    this.listeners.push(listener);
  }

  /** Puts an author and a reason on the events of one kind of override. Returns a function that ends this. */
  sign(action: string, signature: Signature): () => void {
    this.signatures.set(action, signature);
    return () => void this.signatures.delete(action);
  }

  report(given: GuardEvent): void {
    const signature = given.type === 'operator' && this.signatures.get(given.action);
    const event = signature ? { ...given, message: signed(given.message, signature) } : given;
    if (event.type === 'request') this.calledAt = this.clock.now();
    for (const listener of this.listeners) {
      try {
        listener(event);
      } catch (error) {
        this.log.error({ event: 'report-failed' }, causeOf(error));
      }
    }
  }

  /** Adds a step to shutdown. Steps run last added first, also when start-up fails half-way. */
  onStop(step: Step): void {
    this.steps.unshift(step);
  }

  async stop(): Promise<void> {
    for (const step of this.steps) {
      try {
        await step();
      } catch (error) {
        this.log.error({ event: 'stop-failed' }, causeOf(error));
      }
    }
  }
}
