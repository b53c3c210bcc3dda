/** The floor and every number that went into it, under the names that `status --json` and the logs use. */
import type { Floor } from '../control/floor-terms.ts';

export type Evidence = Omit<Floor, 'size'> & { readonly floor: number };

export function evidenceOf({ size, ...numbers }: Floor): Evidence {
  return { floor: size, ...numbers };
}
