/** The kinds of value that saved state holds. */
import * as z from 'zod';

/** Before compression. Larger state is neither saved nor opened. */
export const MAX_STATE_BYTES = 64 * 2 ** 20;

export const size = z.number().nonnegative();
/** Epoch milliseconds. */
export const time = z.number().nonnegative();

/** Stops at the first item that is not valid. `z.array` reports every one, which for damaged state can fill the memory. */
export function list<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.array(z.unknown()).transform((values, context) => {
    const items: Item[] = [];
    for (const [index, value] of values.entries()) {
      const { success, data, error } = item.safeParse(value);
      if (!success) {
        context.addIssue({ code: 'custom', path: [index, ...(error.issues[0]?.path ?? [])] });
        return z.NEVER;
      }
      items.push(data);
    }
    return items;
  });
}
