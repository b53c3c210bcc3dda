import type { Groups } from './groups.ts';
import type { Context } from './ports.ts';
import type { Call } from './provider.ts';
import type { Relay } from './relay.ts';
import type { Surveyor } from './surveyor.ts';

/** What the read and write paths share. */
export interface Pipeline extends Context {
  readonly groups: Groups;
  readonly surveyor: Surveyor;
  readonly relay: Relay;
  /** The latest read that the cloud answered, else the first write. A census outside any call borrows its credentials or region. */
  lastCall?: Call;
  /** Set at shutdown, to end background work. */
  stopped: boolean;
}

/** `ms`, or half of the caller's remaining time if that is less: the other half is for the cloud's own answer. */
export function budget({ clock }: Context, call: Call, ms: number): number {
  return call.deadline === undefined ? ms : Math.max(0, Math.min(ms, (call.deadline - clock.now()) / 2));
}
