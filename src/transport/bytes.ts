/** Bodies: joining their chunks, reading them as text, and editing that text. */
import { isAscii } from 'node:buffer';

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

/** The chunks as one buffer, with no copy if there is just one. */
export function joined(chunks: readonly Buffer[]): Buffer {
  return (chunks.length === 1 && chunks[0]) || Buffer.concat(chunks);
}

/** The body as UTF-8. Most are ASCII, which needs no decoding. */
export function textOf(body: Buffer): string {
  return body.toString(isAscii(body) ? 'latin1' : 'utf8');
}
