/** Figures beside their targets. */
import { KNOWN_MISSES } from './known-misses.ts';
import type { Provider } from './model/cloud.ts';

export interface Options {
  readonly providers: readonly Provider[];
  readonly days: number;
  readonly hours: number;
  /** On the real API server. */
  readonly pods: number;
  readonly verbose: boolean;
}

export type Target = { readonly most: number } | { readonly under: number };

export const misses = { known: [] as string[], unknown: [] as string[] };
let section = '';

/** `name` is the first part of each figure's key in `KNOWN_MISSES`. */
export function heading(name: string, about: string): void {
  section = name;
  console.log(`\n${name}: ${about}`);
}

export function figure(what: string, value: number, unit: string, target?: Target, note = ''): void {
  const key = `${section}: ${what}`;
  const met = !target || ('most' in target ? value <= target.most : value < target.under);
  const known = KNOWN_MISSES[key];
  if (!met) misses[known ? 'known' : 'unknown'].push(key);
  const goal = target ? ('most' in target ? `at most ${target.most}` : `under ${target.under}`) : '';
  const verdict = !target ? '' : met ? 'meets' : known ? 'misses' : 'MISSES';
  const digits = Number.isInteger(value) || Math.abs(value) >= 100 ? 0 : unit === '×' || unit === '%' ? 3 : 1;
  const shown = Number.isFinite(value) ? value.toFixed(digits) : 'none';
  const line = `  ${what.padEnd(46)}${shown.padStart(8)} ${unit.padEnd(4)}${verdict.padEnd(7)}${goal.padEnd(14)}${note}`;
  console.log(line.trimEnd());
  if (known) console.log(`    ${met ? 'Listed as a known miss, but met.' : `Known: ${known}`}`);
}

export function remarks(lines: readonly string[]): void {
  for (const line of lines) console.log(`    ${line}`);
}
