/** Editing a body's text in place. */

export interface Splice {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/** The source with each range replaced, and everything between them as it was. Ranges must not overlap. */
export function spliced(source: string, splices: readonly Splice[]): string {
  let [result, done] = ['', 0];
  for (const { start, end, text } of splices.toSorted((a, b) => a.start - b.start)) {
    result += source.slice(done, start) + text;
    done = end;
  }
  return result + source.slice(done);
}
