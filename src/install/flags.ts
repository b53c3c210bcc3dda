/** The autoscaler's command line, read as its own parser reads it. */
import type { Container } from './workload.ts';

export interface FlagPlace {
  /** The place of the word that holds the value, counted through `command` and then `args`. */
  readonly index: number;
  /** What that word has before the value: `--name=`, or nothing if the name is the word before. */
  readonly prefix: string;
  readonly value: string;
}

export function wordsOf({ command, args }: Container): string[] {
  return [...(command ?? []), ...(args ?? [])];
}

/** The last use of a flag wins, and `_` in its name counts as `-`. A switch alone means true. */
export function findFlag(container: Container, name: string, isSwitch = false): FlagPlace | undefined {
  const words = wordsOf(container);
  const index = words.findLastIndex((word) => word.split('=', 1)[0]?.replaceAll('_', '-') === `--${name}`);
  const word = words[index];
  if (word === undefined) return undefined;
  const prefix = word.slice(0, word.indexOf('=') + 1);
  if (prefix) return { index, prefix, value: word.slice(prefix.length) };
  if (isSwitch) return { index, prefix, value: 'true' };
  const value = words[index + 1];
  return value === undefined ? undefined : { index: index + 1, prefix, value };
}

/** Replaces the word at `index`, or drops it for undefined. An index past the end adds a word. */
export function withWord(container: Container, index: number, word: string | undefined): Container {
  const { command, args } = container;
  const inArgs = index - (command?.length ?? 0);
  const words = word === undefined ? [] : [word];
  return args?.length && inArgs >= 0
    ? { ...container, args: args.toSpliced(inArgs, 1, ...words) }
    : { ...container, command: (command ?? []).toSpliced(index, 1, ...words) };
}

/** The spellings that Go takes for true. */
export function isTrue(value: string | undefined): boolean {
  return /^(1|t|true)$/i.test(value?.trim() ?? '');
}
