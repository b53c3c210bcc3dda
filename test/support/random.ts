/** Seeded chance: a seed and a commit replay a run exactly. */

export function randomOf(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 0;
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const between = (low: number, high: number) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    chance: (odds: number) => next() < odds,
    seconds: (low: number, high: number) => between(low * 1000, high * 1000),
    pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)]!,
  };
}

export type Random = ReturnType<typeof randomOf>;
