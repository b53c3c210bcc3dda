import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_MEMORY } from '../../src/control/records.ts';
import { payFor } from '../../src/control/written.ts';
import { decode, encode, savesAlike } from '../../src/state/format.ts';

/** Released guards wrote this format. Never edit the file: a new format gets a file of its own. */
const V1 = readFileSync(new URL('state-v1.json', import.meta.url));

const memory: any = {
  identity: '6f1c9e0a',
  trusted: 6,
  largestListSeen: 8,
  records: new Map<string, object>([
    ['i-a', { is: 'listed', weight: 2 }],
    ['i-b', { is: 'listed', weight: 1, deleteSent: { at: 1767225500000, shrinks: true }, nodeWentDown: true }],
    ['i-c', { is: 'gone', weight: 1, at: 1767225400000, why: 'seen-leaving', nodeWentDown: false }],
  ]),
  raise: { to: 7, at: 1767225550000 },
  lowering: { to: 6, at: 1767225600000 },
};
const entries = new Map<string, any>([
  ['gpu-pool', { changedAt: 1767225600500.25, seenAt: 1767225000000, memory }],
  ['new-pool', { changedAt: 1767225600000, seenAt: 1767225600000, memory: NO_MEMORY }],
]);
const saving = (saved: any) => new Map([['a', { changedAt: 1, seenAt: 1, memory: saved }]]);

test.each([
  ['from a folder', V1],
  ['from a ConfigMap', gzipSync(V1)],
  ['after an editor on Windows', Buffer.from(`\uFEFF${String(V1).replaceAll('\n', '\r\n')}`)],
])('version 1 opens %s', (_, data) => {
  expect(decode(data)).toEqual({ kind: 'readable', entries });
});

test('this release writes version 1, with only optional fields added', () => {
  expect(JSON.parse(String(encode(entries)))).toMatchObject(JSON.parse(String(V1)));
});

test.each([
  [1767225560000, 'delete-accepted'],
  [1767225500000, 'deleted-by-name'],
])('a confirmed delete of version 1 outweighs a list only if no raise came after it: %#', (at, why) => {
  const state = JSON.parse(String(V1));
  state.groups[0].deletes.push({ id: 'i-d', at, shrinks: true, confirmed: true, unvouched: false });
  const decoded: any = decode(Buffer.from(JSON.stringify(state)));
  expect(decoded.entries.get('gpu-pool').memory.records.get('i-d')).toMatchObject({ is: 'gone', at, why });
});

test('what version 1 first lacked is saved too', () => {
  const records = new Map<string, object>([
    ['a', { is: 'listed', weight: 1, identity: 'vm-1', markPaidFor: 2 }],
    ['b', { is: 'listed', weight: 1, neverListed: true }],
    ['c', { is: 'gone', weight: 3, at: 5, why: 'node-down', nodeWentDown: true }],
    ['d', { is: 'gone', weight: 4, at: 6, why: 'delete-accepted', nodeWentDown: true }],
  ]);
  const lives = new Map<string, object>([
    ['a', { node: 'node-a', ran: true, spot: true, arrivedAt: 2, named: { at: 3, loss: 'busy-delete' } }],
    ['c', { node: 'node-c', targetFell: true, end: { at: 5, stage: 'due' } }],
  ]);
  const saved = saving({ records, lives, lastWritten: 2, observedWrite: { at: 4, harmful: true } });
  expect(decode(encode(saved))).toEqual({ kind: 'readable', entries: saved });
});

test('deletes beyond what a list showed do not make the whole state unreadable', () => {
  expect(decode(encode(saving(payFor({ ...memory, largestListSeen: 1 }, { weight: 2 })))).kind).toBe('readable');
});

test('timers and doubts are no change to save', () => {
  const records = new Map(memory.records).set('i-a', { is: 'unlisted', weight: 2, absentSince: 5, probe: 'gone' });
  expect(savesAlike({ seenAt: 1, memory }, { seenAt: 1, memory: { ...memory, records } })).toBe(true);
  expect(savesAlike({ seenAt: 1, memory }, { seenAt: 1, memory: { ...memory, trusted: 5 } })).toBe(false);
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
