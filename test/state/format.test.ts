import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { recordDelete } from '../../src/policy/ledger.ts';
import { EMPTY_LEDGER, NO_NODES } from '../../src/policy/model.ts';
import { decode, encode, savesAlike } from '../../src/state/format.ts';

/** Released guards wrote this format. Never edit the file: a new format gets a file of its own. */
const V1 = readFileSync(new URL('state-v1.json', import.meta.url));

const ledger = {
  identity: '6f1c9e0a',
  trusted: 6,
  shown: 8,
  suspect: false,
  members: new Map([
    ['i-a', { weight: 2 }],
    ['i-b', { weight: 1 }],
  ]),
  deletes: new Map([['i-b', { at: 1767225500000, shrinks: true, confirmed: false, unvouched: true }]]),
  departed: new Map([['i-c', 1767225400000]]),
  raise: { target: 7, at: 1767225550000 },
  lowering: { target: 6, at: 1767225600000 },
};
const entries = new Map<string, any>([
  ['gpu-pool', { changedAt: 1767225600500.25, seenAt: 1767225000000, ledger }],
  ['new-pool', { changedAt: 1767225600000, seenAt: 1767225600000, ledger: EMPTY_LEDGER }],
]);

test.each([
  ['from a folder', V1],
  ['from a ConfigMap', gzipSync(V1)],
  ['after an editor on Windows', Buffer.from(`\uFEFF${String(V1).replaceAll('\n', '\r\n')}`)],
])('version 1 opens %s', (_, data) => {
  expect(decode(data)).toEqual({ kind: 'readable', entries });
});

test('this release writes version 1', () => {
  expect(JSON.parse(String(encode(entries)))).toEqual(JSON.parse(String(V1)));
});

test('deletes beyond what a list showed do not make the whole state unreadable', () => {
  const world = { now: 1, nodes: NO_NODES, confirmAfter: 0, settle: 0 };
  const after = recordDelete({ ...ledger, shown: 1 }, { ids: ['i-a'], shrinks: true }, true, world);
  expect(decode(encode(new Map([['a', { changedAt: 1, seenAt: 1, ledger: after }]]))).kind).toBe('readable');
});

test('timers and doubts are no change to save', () => {
  const members = new Map([...ledger.members].map(([id, each]) => [id, { ...each, missing: true, absentSince: 5 }]));
  expect(savesAlike({ seenAt: 1, ledger }, { seenAt: 1, ledger: { ...ledger, members, suspect: true } })).toBe(true);
  expect(savesAlike({ seenAt: 1, ledger }, { seenAt: 1, ledger: { ...ledger, trusted: 5 } })).toBe(false);
});

test.each([
  ['{"version":2,"anything":[]}', 'newer', 'version 2'],
  ['', 'damaged', 'not valid JSON'],
  ['null', 'damaged', 'its content'],
  ['{"groups":[]}', 'damaged', 'version'],
  [String(V1).replace('"trusted": 6', '"trusted": -6'), 'damaged', 'groups.0.trusted'],
])('tells newer state from damaged: %#', (text, kind, cause) => {
  expect(decode(Buffer.from(text))).toEqual({ kind, cause: expect.stringContaining(cause) });
});

test('state that is cut short is damaged, never partly read', () => {
  for (const whole of [encode(entries).subarray(0, -1), gzipSync(V1)]) {
    for (let end = 0; end < whole.length; end += 1) expect(decode(whole.subarray(0, end)).kind).toBe('damaged');
  }
});

test('whatever opens can be saved and opened again', () => {
  const edit = fc.tuple(fc.nat(V1.length - 1), fc.nat(255));
  const property = fc.property(fc.array(edit, { maxLength: 3 }), (edits) => {
    const data = Buffer.from(V1);
    for (const [index, byte] of edits) data[index] = byte;
    const decoded = decode(data);
    if (decoded.kind === 'readable') expect(decode(encode(decoded.entries))).toEqual(decoded);
    else expect(decoded.cause).not.toBe('');
  });
  fc.assert(property, { seed: 5, numRuns: 2000 });
});
