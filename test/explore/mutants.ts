/** Copies of the shipped code with one rule taken out, to show that a checker would notice. */
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

// esbuild cannot itself be bundled, and `npm run explore` bundles this file.
const load = createRequire(`${process.cwd()}/`);
const { build }: typeof import('esbuild') = load('esbuild');

/** The text to find, which must stand exactly once in the code, and what to put in its place. */
export type Edit = readonly [find: string | RegExp, replacement: string];

/** In the kernel, a rule is a statement under a one-line comment that states it. */
export const KERNEL_RULES: readonly string[] = readdirSync('src/kernel').flatMap((file) =>
  [...readFileSync(`src/kernel/${file}`, 'utf8').matchAll(/^ *\/\/ (.*)\n(?! *(const|return|\/\/) )/gm)].map(
    ([, rule]) => rule!,
  ),
);

/** Turns off the statement under the comment that starts with these words. */
export function withoutRule(words: string): Edit {
  const comment = `// ${words.replace(/[.*+?^${}()|[\]\\]/g, '\\$&')}.*\\n *`;
  return [new RegExp(`(${comment}(?:else )?if \\()|(${comment})`), ''];
}

function apply(source: string, [find, replacement]: Edit): string {
  if (typeof find === 'string') return source.replace(find, () => replacement);
  return source.replace(find, (whole, condition) => (condition ? `${whole}true ? false : ` : `${whole}if (false) `));
}

/** The exports of `entry`, built with the edit. Throws unless the edit changes exactly one file. */
export async function mutant(entry: string, edit: Edit): Promise<any> {
  let changed = 0;
  const edited = ({ path }: { path: string }) => {
    const source = readFileSync(path, 'utf8');
    const contents = apply(source, edit);
    if (contents !== source) changed += 1;
    return { contents, loader: 'ts' as const };
  };
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    packages: 'external',
    plugins: [{ name: 'edit', setup: (bundler) => bundler.onLoad({ filter: /\/src\/.*\.ts$/ }, edited) }],
  });
  if (changed !== 1) throw new Error(`${String(edit[0])} stands in ${changed} files`);
  const module = { exports: {} };
  // oxlint-disable-next-line typescript/no-implied-eval -- it runs this project's own code
  new Function('module', 'require', outputFiles[0]!.text)(module, load);
  return module.exports;
}
