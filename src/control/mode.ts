/** The one place that reads the mode. It never changes a verdict, only whether the guard acts on it. */
import type { Config } from './facts.ts';

/** In observe mode every reply goes to the caller as it came: never cached, and never an error of the guard's. */
export function onlyObserves({ mode }: Pick<Config, 'mode'>): boolean {
  return mode === 'observe';
}

/** A paused group is treated as in observe mode. */
export function enforces(
  config: Pick<Config, 'mode'>,
  { pausedUntil }: { readonly pausedUntil: number },
  now: number,
): boolean {
  return !onlyObserves(config) && now >= pausedUntil;
}

/** For display. */
export function modeName({ mode }: Pick<Config, 'mode'>): Config['mode'] {
  return mode;
}
