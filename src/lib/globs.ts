/** One expression that matches what any of the globs does. `*` stands for any text, and letter case does not matter. */
export function patternOf(globs: readonly string[]): RegExp | undefined {
  const patterns = globs.map((glob) => glob.replace(/[\\^$.+?()[\]{}|]/g, '\\$&').replaceAll('*', '.*'));
  return patterns.length > 0 ? new RegExp(`^(?:${patterns.join('|')})$`, 'is') : undefined;
}
