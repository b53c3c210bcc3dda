import { expect, test } from 'vitest';
import { ExpiringMap } from '../../src/transport/expiring-map.ts';

test('an entry is freed once it has not been set for its time, or to make room', () => {
  let now = 0;
  const map = new ExpiringMap<string, number>({ now: () => now }, { ms: 100, maxSize: 3 });
  map.set('old', 1);
  map.set('renewed', 2);
  now = 60;
  map.set('renewed', 3);
  expect(map.get('old')).toBe(1);
  now = 100;
  expect([map.get('old'), map.get('renewed')]).toEqual([undefined, 3]);
  map.set('new', 4);
  expect(map.values()).toEqual([4, 3]);
  map.set('newer', 5);
  map.set('newest', 6);
  expect(map.values()).toEqual([6, 5, 4]);
});
