/** Manifests that version 0.1.0 guarded, as it wrote them. They upgrade by the changelog's steps. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { RECEIPT, receiptOf } from '../../src/install/receipt.ts';
import { BEHIND_A_PROXY, BY_ROUTE } from './autoscalers.ts';
import { injected, parsed, partsOf, removed } from './support.ts';

const ORIGINALS = Object.entries({ ...BY_ROUTE, 'behind-a-proxy': BEHIND_A_PROXY });
const guardedBefore = (name: string) => readFileSync(`test/install/guarded-by-0.1.0/${name}.yaml`, 'utf8');

test.each(ORIGINALS)('%s: removing gives the original, and injecting that gives a new install', (name, original) => {
  const unguarded = removed(guardedBefore(name));
  expect(parsed(unguarded)).toEqual(original);
  expect(injected(unguarded).objects).toEqual(injected(original).objects);
});

test.each(ORIGINALS)('%s: every field of the annotation is read', (name) => {
  const { metadata, spec } = partsOf(guardedBefore(name));
  expect(receiptOf({ metadata, spec })).toEqual(JSON.parse(metadata.annotations[RECEIPT]));
});

test.each(ORIGINALS)('%s: injecting without removing would keep the old defaults, so it is declined', (name) => {
  expect(() => injected(guardedBefore(name))).toThrow(/--busy-deletes and --on-unverifiable.*\n.*--remove.*CHANGELOG/);
});

test("the upgrade takes a proxy's password out of the annotation", () => {
  const before = guardedBefore('behind-a-proxy');
  expect(JSON.stringify(partsOf(before).metadata)).toContain('hunter2');
  expect(JSON.stringify(injected(removed(before)).metadata)).not.toContain('hunter2');
});

test("the Helm plugin has the package's version", () => {
  expect(parse(readFileSync('config/helm-plugin/plugin.yaml', 'utf8')).version).toBe(manifest.version);
});
