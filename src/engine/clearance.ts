/**
 * How a Permit reaches the wire. Each transport calls `expectCleared` before it sends anything but a read, and only
 * `withClearance` can satisfy it. So whatever holds a provider, an upstream or a client can only read with it.
 */
import type { Write } from '../control/facts.ts';
import { Permit } from '../kernel/permit.ts';
import { attachmentOf } from './classify.ts';
import type { Call, Sender } from './provider.ts';

/** The calls that may go out right now, by their clearance. */
const cleared = new Map<symbol | undefined, Call>();

/** Uses up the Permits, and lets `transmit` send the call that is inside them, until it settles. */
export async function withClearance<Result>(
  permits: readonly Permit<Write>[],
  transmit: (call: Call, sender: Sender) => Promise<Result>,
): Promise<Result> {
  const judged = permits.map((permit) => Permit.redeem(permit));
  if (!judged[0]) throw new Error('a write needs a Permit');
  const { classified } = attachmentOf(judged[0].write);
  let { call } = classified;
  for (const part of classified.parts) {
    const permitted = judged.find(({ write }) => write === part.write);
    if (!permitted) throw new Error('a write needs a Permit from each group that it touches');
    if (!permitted.cutTo) continue;
    const { rewrite } = attachmentOf(part.write);
    if (!rewrite) throw new Error('this write cannot be cut to its safe part');
    call = rewrite(permitted.cutTo);
  }

  const clearance = Symbol('clearance');
  cleared.set(clearance, call);
  try {
    return await transmit({ ...call, clearance }, classified.sender);
  } finally {
    cleared.delete(clearance);
  }
}

/** Throws unless this very request is being sent under its Permits. Its headers may differ, since they are signed. */
export function expectCleared(
  request: Pick<Call, 'method' | 'path' | 'clearance'> & { readonly body?: Buffer | undefined },
): void {
  const { method, path, body, clearance } = request;
  const call = cleared.get(clearance);
  if (call?.method === method && call.path === path && body?.equals(call.body)) return;
  throw new Error(
    'this request could change the cloud and has no Permit, so it was not sent. That is a bug in capacity-guard',
  );
}
