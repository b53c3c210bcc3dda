/** Proof that a request was judged. The request is inside it, so a Permit cannot be lent to another call. */

export class Permit<Request> {
  #request: Request | undefined;

  /** Only `authorize` calls this, and the linter checks that. */
  constructor(request: Request) {
    this.#request = request;
  }

  /** Gives up the request, once. Throws for a Permit that was already used, and for any look-alike. */
  static redeem<Request>(permit: Permit<Request>): Request {
    const request = permit.#request;
    if (request === undefined) throw new Error('this Permit was already used');
    permit.#request = undefined;
    return request;
  }
}
