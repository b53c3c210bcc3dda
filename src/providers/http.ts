/** What the providers that speak plain HTTP agree on. */
import { type Outcome, type Refusal, type Reply, Throttled } from '../engine/provider.ts';
import { retryAfterMs } from '../transport/headers.ts';

/** The error codes of the guard's own replies, where an API has room for one. */
export const REFUSAL_CODES: Record<Refusal['kind'], string> = {
  refused: 'CapacityGuardRefused',
  unverifiable: 'CapacityGuardUnverifiable',
  upstream: 'CapacityGuardUpstreamError',
  'bad-request': 'CapacityGuardBadRequest',
};

/** `final` is a status that the provider's clients do not retry. */
export function refusalStatus(kind: Refusal['kind'], final: number): number {
  return { refused: final, unverifiable: 503, upstream: 502, 'bad-request': 400 }[kind];
}

/** What an HTTP status says of a call. After a 408 or a 5xx the cloud may have acted all the same. */
export function outcomeOfStatus({ status }: Reply): Outcome {
  if (status === 429) return 'throttled';
  if (status >= 500 || status === 408) return 'unknown';
  return status >= 200 && status < 300 ? 'accepted' : 'rejected';
}

/** For the guard's own calls. A server error with `Retry-After` asks for a pause as well. */
export function throwIfThrottled(
  { status, headers }: Reply,
  { throttled = status === 429, oneGroup = false }: { throttled?: boolean; oneGroup?: boolean },
): void {
  const wait = retryAfterMs(headers);
  if (throttled || (status >= 500 && wait)) throw new Throttled(wait ?? 0, { oneGroup });
}
