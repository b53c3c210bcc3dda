import { expect, test } from 'vitest';
import { instancesOf } from '../../src/providers/azure/replies.ts';
import { readInstances } from '../../src/providers/grpc/messages.ts';

const LISTS = {
  Azure: (count: number) => instancesOf(Array.from({ length: count }, () => ({}))).instances,
  gRPC: (count: number) => readInstances(Buffer.alloc(2 * count, Buffer.of(0x0a, 0))),
};

test.each(Object.entries(LISTS))('a list on %s may hold 50,000 instances', (_, read) => {
  expect(read(50_000)).toHaveLength(50_000);
  expect(() => read(50_001)).toThrow('over 50000 instances');
});
