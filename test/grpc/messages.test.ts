import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as messages from '../../src/providers/grpc/messages.ts';
import { frame, FrameBuffer } from '../../src/transport/grpc.ts';
import { SERVICE } from './peers.ts';

fc.configureGlobal({ seed: 4, numRuns: 500 });
const { requestSerialize: encode, requestDeserialize: decode } = SERVICE.NodeGroupIncreaseSize!;
const text = fc.string({ unit: 'grapheme' });
const resize = fc.record({ delta: fc.integer(), id: text });

test('a resize reads as protobuf.js reads it, even with every field sent twice, and a new delta changes nothing else', () => {
  fc.assert(
    fc.property(fc.array(resize, { minLength: 1, maxLength: 2 }), fc.integer(), (parts, delta) => {
      const bytes = Buffer.concat(parts.map((part) => encode(part)));
      const expected: any = decode(bytes);
      expect(messages.readResize(bytes)).toEqual({ group: expected.id, delta: expected.delta });
      expect(decode(messages.withNumber(bytes, delta))).toEqual({ ...expected, delta });
    }),
  );
});

test('any bytes are read or rejected with a reason', () => {
  const { readDelete, readDescriptions, readInstances, readNode, readResize, readSize } = messages;
  const likely = fc.array(fc.constantFrom(0, 1, 2, 3, 8, 10, 11, 12, 18, 26, 0x80, 0xff), { maxLength: 24 });
  const reasons = new Set<string>();
  fc.assert(
    fc.property(fc.oneof(likely, fc.uint8Array()), (bytes) => {
      for (const read of [readDelete, readDescriptions, readInstances, readNode, readResize, readSize]) {
        try {
          read(Buffer.from(bytes));
        } catch (error) {
          reasons.add((error as Error).message);
        }
      }
    }),
    { numRuns: 3000 },
  );
  expect(reasons.size).toBeGreaterThan(1);
  for (const reason of reasons) expect(reason).toMatch(/the message|utf-8|what field \d+ does/);
});

test('a frame is the same however it is split, and no part of one passes for the whole', () => {
  fc.assert(
    fc.property(fc.uint8Array(), fc.integer({ min: 1, max: 9 }), (message, step) => {
      const whole = frame(message);
      const buffer = new FrameBuffer(1000);
      for (let at = 0; at < whole.length; at += step) {
        if (at > 0) expect(() => buffer.end()).toThrow('cut short');
        buffer.add(whole.subarray(at, at + step));
      }
      expect(buffer.end()).toEqual(whole);
    }),
  );
});

test('a repeated id counts once, and each instance with no id counts', () => {
  const instances = [{ id: 'a' }, { id: 'a', status: { state: 3 } }, {}, {}];
  const read = messages.readInstances(SERVICE.NodeGroupNodes!.responseSerialize({ instances }));
  expect(read.map(({ status }) => status)).toEqual(['counts', 'counts', 'counts']);
});
