/** What the autoscaler's loop asks of a cloud provider. Each client makes the calls that the real one makes. */
import type { Clock } from '../../../src/lib/clock.ts';
import type { Node } from '../model/cluster.ts';
import type { Wire } from './wire.ts';

export interface Client {
  /** At the start of each loop. */
  refresh(nodes: readonly Node[]): Promise<void>;
  size(group: string): Promise<number>;
  /** Those that are not being deleted. A negative id is a placeholder. */
  instances(group: string): Promise<number[]>;
  /** The instances that the cloud has failed to create. */
  failed?(group: string): number[];
  increase(group: string, by: number): Promise<void>;
  decrease(group: string, by: number): Promise<void>;
  remove(group: string, ids: readonly number[]): Promise<void>;
}

/** What a write does to a group: it sets a size, changes it, or names its victims. */
export type Effect = { readonly size: number } | { readonly by: number } | 'named';

export interface Surroundings {
  readonly wire: Wire;
  readonly clock: Clock;
  readonly groups: readonly string[];
  /** Every attempt at a write goes through here. */
  audit<T>(group: string, effect: Effect, send: () => Promise<T>): Promise<T>;
}

/** Runs calls one after another, as under a mutex. */
export function mutex() {
  let last: Promise<unknown> = Promise.resolve();
  return <T>(work: () => Promise<T>): Promise<T> => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}
