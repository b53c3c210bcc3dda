// Bundles src/ into dist/. Splitting keeps each provider and its SDK out of memory until it is selected.
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { build } from 'esbuild';
import { BUNDLE } from './bundle.js';

const BIN = resolve('dist/capacity-guard.js');

const { outputFiles } = await build({
  ...BUNDLE,
  entryPoints: { 'capacity-guard': 'src/cli/main.ts' },
  outdir: 'dist',
  splitting: true,
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: 'linked',
  write: false,
});

// A file that has not changed is left alone, because a test may be running it.
mkdirSync('dist', { recursive: true });
const built = new Map(
  outputFiles.map(({ path, text }) => [path, path === BIN ? `#!/usr/bin/env node\n${text}` : text]),
);
for (const path of readdirSync('dist').map((name) => resolve('dist', name))) {
  if (!built.has(path)) rmSync(path, { recursive: true });
}
for (const [path, text] of built) {
  if (!existsSync(path) || readFileSync(path, 'utf8') !== text) writeFileSync(path, text);
}
chmodSync(BIN, 0o755);
