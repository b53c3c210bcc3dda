/** What each simulated cloud offers the demo and the tests. */
import type { Fleet } from './fleet.ts';

export interface SimulatedCloud {
  readonly url: string;
  /** One line for each request received, in order. */
  readonly calls: string[];
  /** Those of them that a quota turned away. Absent where the cloud can have none. */
  readonly throttled?: string[];
  /** The settings, by their camel-case names, and the environment that point a guard at this cloud. */
  readonly settings: Readonly<Record<string, string>>;
  readonly env?: Readonly<Record<string, string>>;
  close(): Promise<void>;
}

/** Speaks to a cloud, or to a guard before it, as cluster-autoscaler does. A call that fails throws `Rejected`. */
export interface Scaler {
  /** One request. A missing size reads as 0. */
  read(group: string): Promise<number>;
  /** Asks for `target`. Where writes are relative, it sends the difference from `believed`. */
  write(group: string, target: number, believed: number): Promise<void>;
  /** Deletes instances by name, and lowers the target with them. */
  remove(group: string, ids: readonly number[]): Promise<void>;
  /** Deletes the whole group. Absent where the API cannot. */
  destroy?(group: string): Promise<void>;
}

export interface Rig {
  /** Completes "gpu-pool is …". */
  readonly describes: string;
  /** Serves the fleet on a free loopback port. */
  start(fleet: Fleet): Promise<SimulatedCloud>;
  scaler(url: string, credential?: string): Scaler;
}

export class Rejected extends Error {
  /** `refused` and `unverifiable` only for the guard's own status and code. */
  readonly kind: 'refused' | 'unverifiable' | 'error';

  constructor(kind: Rejected['kind'], message: string) {
    super(message);
    this.kind = kind;
  }
}
