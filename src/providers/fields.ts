/** The two errors with which every provider's classification fails closed. */

/** For a write that holds a field which the autoscaler never sends. Such a field might replace every instance. */
export function unexpectedField(name: string): Error {
  return new Error(`it cannot tell what ${name.slice(0, 100)} does to the instances in this call`);
}

/**
 * For an unknown call that must not be classified as `unknown`, because `--passthrough` could then forward it
 * unchecked. `why` completes "it …", such as "carries a size".
 */
export function notForPassthrough(call: string, why: string): Error {
  return new Error(
    `${call.slice(0, 300)} is not a call of the autoscaler's, and it ${why}, so --passthrough cannot allow it`,
  );
}
