/** Every bound of the pipeline and the wire, with what happens on reaching it. */
const MIB = 1024 * 1024;

export const LIMITS = {
  /** A larger request is answered with an error and not forwarded. */
  requestBytes: 8 * MIB,
  /** A larger reply is an upstream error. */
  replyBytes: 128 * MIB,
  /** A longer list fails its census. */
  pages: 1000,
  /** A slower census fails. */
  censusMs: 10_000,
  /** Further censuses for reads queue, lowest reading first. A write's census never queues. */
  censusesAtOnce: 8,
  /** A read is then served from the ledger. */
  readWaitMs: 3000,
  /** A write that still waits on probes or on a named delete is then unverifiable. */
  confirmWaitMs: 10_000,
  /** Where no lists pass through, a read starts a census in the background if the last is older. */
  refreshMs: 2 * 60_000,
  /** Per group; further probes queue. */
  probesAtOnce: 8,
  /** A slower probe fails. */
  probeMs: 10_000,
  /** An older probe result is asked for again. */
  probeStandsMs: 30_000,
  /** A longer `Retry-After` is cut to this. */
  retryAfterMs: 5 * 60_000,
  /** Per group; a further write is unverifiable. */
  queuedWrites: 256,
  /** A write that has not had its group's lock by then is unverifiable. */
  lockWaitMs: 60_000,
  /** The least recently used reply is dropped. */
  cacheBytes: 32 * MIB,
  /** A reply that is kept until the next write is dropped after this all the same. */
  lastingReplyMs: 60_000,
  /** Calls about a further group fail. */
  groups: 10_000,
  /** A group unseen for this long is forgotten, with its metrics. */
  forgetMs: 24 * 3_600_000,
  /** After this long without traffic another replica may have led, so saved state is loaded again. */
  standbyMs: 15_000,
  /** How often a group is checked for late launches after its target was lowered. */
  lateLaunchPollMs: 2000,
} as const;
