/** What an auditor relies on: each way round the policy would show in the source. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

/** The file of each match in the guard's code, without comments. The simulated clouds, `inject` and `audit` do not run in it. */
function placesOf(pattern: RegExp): string[] {
  return readdirSync('src', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts') && !/^(simulator|install|audit)\//.test(file))
    .sort()
    .flatMap((file) => {
      const code = readFileSync(`src/${file}`, 'utf8').replace(/^\s*(\/\/|\/?\*).*$/gm, '');
      return [...code.matchAll(pattern)].map(() => file);
    });
}

test('one place makes a permit', () => {
  expect(placesOf(/\bnew Permit\b/g)).toEqual(['kernel/permit.ts']);
  expect(placesOf(/(?<!function )\bauthorize\(/g)).toEqual(['control/decide.ts']);
});

test('one place gives a call its clearance, and each transport asks for it', () => {
  expect(placesOf(/\bPermit\.redeem\(/g)).toEqual(['engine/clearance.ts']);
  expect(placesOf(/(?<!function )\bwithClearance\(/g)).toEqual(['engine/relay.ts']);
  expect(placesOf(/(?<!function )\bexpectCleared\(/g)).toEqual(['transport/grpc-channel.ts', 'transport/upstream.ts']);
});

test('only the providers and the Kubernetes client open a way upstream, and so say what a read is', () => {
  expect([...new Set(placesOf(/\bnew (Upstream|Channel)\(/g))]).toEqual([
    'kubernetes/client.ts',
    'providers/aws/connection.ts',
    'providers/azure/index.ts',
    'providers/grpc/index.ts',
  ]);
});

test('in the running guard, one file reads the mode', () => {
  const reads = /(?<!stats)\.mode\b|[{,] mode(?!, flush)[, ]|[=!]== '(enforce|observe)'/g;
  expect([...new Set(placesOf(reads).filter((file) => !/^(audit|install)/.test(file)))]).toEqual(['control/mode.ts']);
});
