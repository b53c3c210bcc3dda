/** Who overrode the guard, and why. The guard cannot verify either, and only keeps them for the record. */
import { causeOf } from '../lib/errors.ts';
import { textAt } from '../transport/json.ts';

export interface Signature {
  readonly author?: string | undefined;
  readonly reason?: string | undefined;
}

/** From a command's `--by` and `--reason`. `kubectl exec` passes on no login name, so there it takes `--by`. */
export function signatureIn(flags: object): Signature {
  const author = textAt(flags, 'by') || process.env.USER || process.env.USERNAME;
  return { author: author?.trim(), reason: textAt(flags, 'reason')?.trim() };
}

export function signed(message: string, { author, reason }: Signature): string {
  const why = reason ? `Reason: ${causeOf(reason)}` : 'No reason was given';
  return `${message}${author ? `, by ${causeOf(author)}` : ''}. ${why}`;
}
