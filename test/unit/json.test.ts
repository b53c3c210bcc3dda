import { expect, test } from 'vitest';
import { parseJson } from '../../src/transport/json.ts';

const parse = (text: string) => parseJson(Buffer.from(text), 'the reply');
const lists = (count: number) => `[${'[],'.repeat(count - 1)}0]`;

test('a body may hold 500,000 objects and lists', () => {
  expect(parse(lists(500_000))).toHaveLength(500_000);
  expect(() => parse(lists(500_001))).toThrow('over 500000 objects and lists');
});

test('the shortest body with more is not parsed', () => {
  expect(() => parse('['.repeat(500_001))).toThrow('over 500000 objects and lists');
});
