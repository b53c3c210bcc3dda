/** The kinds of value that saved state holds. */
import * as z from 'zod';

export const size = z.number().nonnegative();
/** Epoch milliseconds. */
export const time = z.number().nonnegative();
