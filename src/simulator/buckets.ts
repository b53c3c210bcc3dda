/** The token buckets behind a simulated cloud's API quotas. */

export interface Rate {
  /** The most calls at once. A bucket starts full. */
  readonly size: number;
  readonly perSecond: number;
}

export class Buckets {
  private readonly now: () => number;
  private readonly levels = new Map<string, { readonly tokens: number; readonly at: number }>();

  constructor(now: () => number) {
    this.now = now;
  }

  left(name: string, { size, perSecond }: Rate): number {
    const { tokens, at } = this.levels.get(name) ?? { tokens: size, at: this.now() };
    return Math.min(size, tokens + ((this.now() - at) * perSecond) / 1000);
  }

  /** Takes a token from each bucket and returns 0, or takes none and returns the seconds until all have one. */
  take(drawn: readonly (readonly [name: string, rate: Rate])[]): number {
    const wait = Math.max(0, ...drawn.map(([name, rate]) => (1 - this.left(name, rate)) / rate.perSecond));
    if (wait > 0) return wait;
    for (const [name, rate] of drawn) this.levels.set(name, { tokens: this.left(name, rate) - 1, at: this.now() });
    return 0;
  }
}
