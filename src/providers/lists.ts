/** The bound on a group's list, for clouds that can spell an instance in a few bytes. */

/** Each becomes a record, which costs far more than its bytes. */
const MAX_LISTED = 50_000;

export function bounded<Row>(rows: readonly Row[]): readonly Row[] {
  if (rows.length > MAX_LISTED) throw new Error(`the list holds over ${MAX_LISTED} instances`);
  return rows;
}
