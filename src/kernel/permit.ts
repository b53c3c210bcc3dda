/** `authorize` is the only code that makes a Permit, and nothing can change the cloud without one. */
import type { Census, World, Write } from './facts.ts';
import { judge, type Verdict } from './judge.ts';
import type { Ledger } from './ledger.ts';

/** The very request that was judged, and the part of it that may go out if not all of it may. */
export type Judged<Request> = { readonly write: Request; readonly cutTo: Verdict['cutTo'] };

/** No other file has this, so no other file can make a Permit. */
const KEY = Symbol('Permit');

/** Holds the request that it was made for, so it cannot be lent to another call. */
export class Permit<Request> {
  #judged: Judged<Request> | undefined;

  constructor(key: typeof KEY, judged: Judged<Request>) {
    if (key !== KEY) throw new Error('only authorize can make a Permit');
    this.#judged = judged;
  }

  /** Gives up the request, once. Throws for a Permit that was already used, and for any look-alike. */
  static redeem<Request>(permit: Permit<Request>): Judged<Request> {
    const judged = permit.#judged;
    if (!judged) throw new Error('this Permit was already used');
    permit.#judged = undefined;
    return judged;
  }
}

/** `enforced` is false only in observe mode and during an operator's pause. */
type Grounds = World & { readonly census: Census | undefined; readonly enforced: boolean };
/** Without a Permit, the write is refused. */
type Answer<Request> = { readonly verdict: Verdict; readonly permit?: Permit<Request> };

/** Unless it is `enforced`, the verdict is only reported, and the write goes out as it came. */
export function authorize<Request extends Write>(ledger: Ledger, write: Request, on: Grounds): Answer<Request> {
  const verdict = judge(ledger, write, on.census, on);
  const passes = verdict.outcome === 'forwarded' || verdict.outcome === 'clamped';
  if (!passes && (on.enforced || write.kind === 'forbidden')) return { verdict };
  return { verdict, permit: new Permit(KEY, { write, cutTo: on.enforced ? verdict.cutTo : undefined }) };
}
