/** Printing to a terminal: tables, sections and JSON. */
import { printable } from '../telemetry/status.ts';

export type Row = readonly (string | number | undefined)[];

/** The one way to the terminal, so that names and cloud text stay text. */
export function print(lines: readonly string[]): void {
  console.log(lines.map(printable).join('\n'));
}

export function jsonLines(value: unknown): string[] {
  return JSON.stringify(value, undefined, 2).split('\n');
}

export function section(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ['', title, ...lines] : [];
}

export function table(rows: readonly Row[]): string[] {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widths =
    cells[0]?.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0)) ?? [];
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}
