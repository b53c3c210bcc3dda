/** Bounds the work and the memory of all the calls that one listener has taken in, beyond the limits on each call. */
import { LIMITS } from '../lib/limits.ts';
import type { Refusal } from '../engine/provider.ts';

export const INTAKE_LIMITS = {
  /** A further connection is closed at once. */
  connections: 1024,
  /** Calls that are arriving or being answered. A further one is refused. */
  calls: 512,
  /** Any call may have a body of this size, so that large ones cannot crowd out the autoscaler's. */
  smallBodyBytes: 32 * 1024,
  /** For all larger bodies together. The call that would go over it is refused. */
  sharedBodyBytes: 2 * LIMITS.requestBytes,
  /** A piece costs far more than its bytes. After this many, a body's pieces must average `pieceBytes`. */
  pieces: 1024,
  pieceBytes: 256,
} as const;

/** Why a listener turns a call away before the engine sees it. */
export class TurnedAway extends Error {
  readonly refusal: Refusal;

  constructor(kind: Refusal['kind'], why: string) {
    super(why);
    this.refusal = { kind, message: `capacity-guard did not forward the request: ${why}` };
  }
}

/** One call's share of its listener. */
export interface Share {
  /** Counts a piece of the body. Throws `TurnedAway` if there is no room for it. */
  add(bytes: number): void;
  release(): void;
}

export class Intake {
  private calls = 0;
  private sharedBytes = 0;

  /** Throws `TurnedAway` if the listener is full. The share must be released once. */
  admit(): Share {
    if (this.calls >= INTAKE_LIMITS.calls) {
      throw new TurnedAway('unverifiable', `it is already handling ${INTAKE_LIMITS.calls} calls. Try again`);
    }
    this.calls += 1;
    let [size, pieces, drawn] = [0, 0, 0];
    return {
      add: (bytes): void => {
        size += bytes;
        if (++pieces > INTAKE_LIMITS.pieces + size / INTAKE_LIMITS.pieceBytes) {
          throw new TurnedAway('bad-request', 'its body comes in too many tiny pieces');
        }
        const more = Math.max(0, size - INTAKE_LIMITS.smallBodyBytes) - drawn;
        if (this.sharedBytes + more > INTAKE_LIMITS.sharedBodyBytes) {
          const most = INTAKE_LIMITS.sharedBodyBytes / 2 ** 20;
          throw new TurnedAway('unverifiable', `it is already holding ${most} MiB of large requests. Try again`);
        }
        this.sharedBytes += more;
        drawn += more;
      },
      release: (): void => {
        this.calls -= 1;
        this.sharedBytes -= drawn;
      },
    };
  }
}
