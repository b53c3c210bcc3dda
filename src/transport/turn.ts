import { setImmediate } from 'node:timers/promises';

let ending: Promise<void> | undefined;

/**
 * Resolves once the event loop has read every socket that is ready. Calls that wait for this go through the pipeline
 * side by side and their writes leave together, which under load wakes the peer once instead of once for each.
 */
export function endOfTurn(): Promise<void> {
  return (ending ??= setImmediate().then(() => (ending = undefined)));
}
