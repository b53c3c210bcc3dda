import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { SignatureV4 } from '@smithy/signature-v4';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Signer } from '../../src/providers/aws/signer.ts';

const [region, host] = ['eu-west-1', '127.0.0.1:8601'];
const { sha256 } = new AutoScaling({ region }).config;
const word = fc.stringMatching(/^[A-Za-z0-9/+=]{1,20}$/);

const calls = fc.record({
  method: fc.constantFrom('GET', 'POST'),
  path: fc.constantFrom('/', '/', '//', '/a%20b/', '/a/../b'),
  query: fc.uniqueArray(fc.tuple(fc.stringMatching(/^[Aa][a.12]{0,3}$/), fc.string({ unit: 'grapheme' })), {
    selector: ([key]) => key,
    maxLength: 4,
  }),
  type: fc.constantFrom(undefined, 'application/x-www-form-urlencoded', 'text/plain;  \tcharset=utf-8'),
  body: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  // Around a midnight, so that calls share a second or differ in their day.
  now: fc.integer({ min: -1500, max: 1500 }).map((offset) => Date.UTC(2027, 0, 1) + offset),
});
const keys = fc.record({ accessKeyId: word, secretAccessKey: word, sessionToken: fc.oneof(word, fc.constant('')) });

test("it signs as the SDK's signer does, as time passes and keys rotate", async () => {
  const signer = new Signer(region, host);
  const property = fc.asyncProperty(keys, fc.array(calls, { minLength: 1, maxLength: 4 }), async (credentials, all) => {
    const sdk = new SignatureV4({ service: 'autoscaling', region, credentials, sha256 });
    for (const { method, path, query, type, body, now } of all) {
      const headers = type ? { 'content-type': type } : {};
      const request = { method, protocol: 'http:', hostname: host, path, query: Object.fromEntries(query), body };
      const theirs = await sdk.sign({ ...request, headers: { host, ...headers } }, { signingDate: new Date(now) });
      const target = query.length > 0 ? `${path}?${new URLSearchParams(query).toString()}` : path;
      const ours = signer.sign({ method, path: target, headers, body }, credentials, now);
      for (const name of ['authorization', 'x-amz-content-sha256', 'x-amz-date', 'x-amz-security-token']) {
        expect(ours[name]).toBe(theirs.headers[name]);
      }
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
