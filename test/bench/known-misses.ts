/** Misses that do not fail the benchmark, as `heading: figure`, each with what bounds it. */
export const KNOWN_MISSES: Record<string, string> = {};
