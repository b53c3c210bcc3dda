/** What an auditor relies on: each way round the policy would show in the source. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

/** The file of each match in the guard's code, without comments. The simulated clouds are no part of the guard. */
function placesOf(pattern: RegExp): string[] {
  return readdirSync('src', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts') && !file.startsWith('simulator'))
    .sort()
    .flatMap((file) => {
      const code = readFileSync(`src/${file}`, 'utf8').replace(/^\s*(\/\/|\/?\*).*$/gm, '');
      return [...code.matchAll(pattern)].map(() => file);
    });
}

test('one place makes a permit', () => {
  expect(placesOf(/\bnew Permit\b/g)).toEqual(['control/writes.ts']);
});

test('one call writes upstream, and nothing else can send', () => {
  expect(placesOf(/\brelay\.write\(/g)).toEqual(['engine/writes.ts']);
  // `check` sends one fixed GET.
  expect(placesOf(/\bprovider\.send\(/g)).toEqual(['admin/check.ts', 'engine/relay.ts']);
  expect(placesOf(/\bsdk\.(?!describe|config)\w+\(/g)).toEqual([]);
});

test("the only other writes to an API server are two repairs, the guard's events, its state and its access reviews", () => {
  expect([...new Set(placesOf(/\.json\((?!'GET')/g))]).toEqual([
    'findings/mountpoint.ts',
    'findings/startup-taint.ts',
    'kubernetes/client.ts',
    'kubernetes/events.ts',
    'state/backends.ts',
  ]);
});

test('only the policy reads the mode', () => {
  const reads = /(?<!stats)\.mode\b|[{,] mode(?!, flush)[, ]|[=!]== '(enforce|observe)'/g;
  expect([...new Set(placesOf(reads))]).toEqual(['control/mode.ts']);
});
