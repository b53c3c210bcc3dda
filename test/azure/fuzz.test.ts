import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Intent } from '../../src/engine/provider.ts';
import { classify } from '../../src/providers/azure/classify.ts';
import { pathOnUpstream } from '../../src/providers/azure/links.ts';
import { canonical } from '../../src/providers/azure/paths.ts';
import { ResourceManager } from '../../src/simulator/azure/resource-manager.ts';
import { Fleet } from '../../src/simulator/fleet.ts';
import { editJson, parseUnambiguous } from '../../src/transport/json.ts';
import { GROUP } from '../support/stage.ts';
import { SET } from './support.ts';

const RUNS = { seed: 90, numRuns: 2000 };
const hex = (character: string, width: number) => character.charCodeAt(0).toString(16).padStart(width, '0');

/** Each character in any of its spellings. */
const spelled = (text: string, ways: (character: string) => string[]) =>
  fc.tuple(...text.split('').map((each) => fc.constantFrom(...ways(each)))).map((parts) => parts.join(''));
const path = (text: string) =>
  spelled(text, (each) => (each === '/' ? ['/', '//'] : [each, each.toUpperCase(), `%${hex(each, 2)}`]));
const key = (text: string) => spelled(text, (each) => [each, each.toUpperCase(), `\\u${hex(each, 4)}`]);
const space = fc.string({ unit: fc.constantFrom(' ', '\t', '\r', '\n'), maxLength: 2 });

/** The text, at times with a piece put in or taken out. */
const damaged = (text: fc.Arbitrary<string>, pieces: string[]) =>
  fc.oneof(
    text,
    fc
      .tuple(text, fc.nat(), fc.nat(2), fc.constantFrom('', ...pieces))
      .map(
        ([whole, at, cut, piece]) =>
          whole.slice(0, at % (whole.length + 1)) + piece + whole.slice((at % (whole.length + 1)) + cut),
      ),
  );

function intentOf(method: string, target: string, body: string): Intent | undefined {
  const call = {
    method,
    path: target,
    origin: 'http://guard',
    headers: {},
    body: Buffer.from(body),
    gone: () => false,
  };
  try {
    return classify(call, () => expect.unreachable()) as Intent;
  } catch (error) {
    // A refusal is a plain Error. A TypeError or RangeError would be a fault in the parser.
    expect((error as Error).constructor).toBe(Error);
    return undefined;
  }
}

test('every spelling of a resize means the same', () => {
  fc.assert(
    fc.property(path(SET), key('sku'), key('capacity'), space, fc.nat(), (target, sku, capacity, gap, to) => {
      const body = ['', '{', `"${sku}"`, ':', '{', `"${capacity}"`, ':', to, '}', '}', ''].join(gap);
      expect(intentOf('PATCH', target, body)).toEqual({ kind: 'set', group: SET.toLowerCase(), size: to });
    }),
    RUNS,
  );
});

test('whatever loses VMs in the simulator is refused, or checked as the very size that it sets', () => {
  const targets = fc
    .constantFrom('', '', '/delete', '/poweroff', '/start', '/virtualMachines/1')
    .chain((end) => path(SET + end));
  const bodies = fc.constantFrom(
    '{"sku":{"capacity":2}}',
    '{"Sku":{"capacity":"3"}}',
    '{"instanceIds":["1","2"]}',
    '{"tags":{}}',
    '',
  );
  let losses = 0;
  fc.assert(
    fc.property(
      fc.constantFrom('PUT', 'PATCH', 'POST', 'DELETE'),
      damaged(targets, ['/', '/.', '/..', '/x/..', '%2F', '%2e', '%', '\\', '?', '#', ';', '*', '%20', '%C5%BF']),
      damaged(bodies, [
        '"',
        '*',
        ',',
        '0',
        '-',
        '.0',
        'e0',
        ' ',
        '"capacity":1,',
        '"SKU":{"capacity":1},',
        '"instanceids":[],',
      ]),
      (method, target, body) => {
        fc.pre(target.startsWith('/'));
        const intent = intentOf(method, target, body);
        const fleet = new Fleet();
        const pool = fleet.add(GROUP, 5);
        const url = new URL(`http://cloud${target}`);
        try {
          new ResourceManager(fleet, {}).answer({ method, url, headers: { authorization: 'x' }, body });
        } catch {
          return;
        }
        if (pool.lost === 0 || intent === undefined || intent.kind === 'unknown') return;
        losses += 1;
        expect(intent).toMatchObject({ kind: 'set', size: pool.target });
      },
    ),
    { ...RUNS, numRuns: 5000 },
  );
  expect(losses).toBeGreaterThan(200);
});

test('a canonical path is the one that a URL parser finds, and stays so', () => {
  const unit = fc.constantFrom('/', '/', 'a', 'B', '.', '%2e', '%41', '%2F', '%25', '%', '\\', '?', '#', '%C3%89');
  fc.assert(
    fc.property(fc.string({ unit, maxLength: 8 }), (rest) => {
      const found = canonical(`/${rest}`);
      if (found === undefined) return;
      const parsed = decodeURIComponent(new URL(`http://cloud/${rest}`).pathname);
      expect(found).toBe(parsed.toLowerCase().replace(/\/+/g, '/').replace(/\/$/, ''));
      expect(canonical(encodeURI(found))).toBe(found);
    }),
    RUNS,
  );
});

test('a link that is accepted leads a URL parser to the upstream', () => {
  const upstream = new URL('https://cloud.test');
  const links = fc.constantFrom('https://cloud.test/a?b', 'HTTPS://Cloud.Test:443/a', '/a/b', 'https://cloud.test');
  fc.assert(
    fc.property(
      damaged(links, ['/', '\\', '@', '@other.test', '.other.test', ':1', '#', '?', '\t/', '\n/']),
      (link) => {
        let rest: string;
        try {
          rest = pathOnUpstream(link, upstream);
        } catch (error) {
          expect((error as Error).message).toContain('not the upstream');
          return;
        }
        expect(new URL(`http://guard:1${rest}`).origin).toBe('http://guard:1');
      },
    ),
    RUNS,
  );
});

const json = fc.json({ maxDepth: 3, stringUnit: 'binary' });

test('an edit changes its number and no other byte', () => {
  fc.assert(
    fc.property(json, json, json, space, fc.nat(), (before, old, after, gap, value) => {
      const text = (capacity: unknown) =>
        ['{"value":[', before, ',{"x":', after, ',"sku":{"capacity":', capacity, '}},', after, ']}'].join(gap);
      const edited = editJson(Buffer.from(text(old)), [{ path: ['value', 1, 'sku', 'capacity'], value }]);
      expect(edited.toString()).toBe(text(value));
    }),
    RUNS,
  );
});

test('an edit makes the objects that are missing, and keeps the rest', () => {
  const sets = fc.dictionary(
    fc.constantFrom('sku', 'a', 'b'),
    fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constant({})),
  );
  fc.assert(
    fc.property(sets, fc.nat(2), fc.nat(), (set, indent, value) => {
      const text = JSON.stringify(set, null, indent);
      const { sku, ...rest } = JSON.parse(text);
      const kept = typeof sku === 'object' && !Array.isArray(sku) ? sku : {};
      const edited = editJson(Buffer.from(text), [{ path: ['sku', 'capacity'], value }]);
      expect(JSON.parse(edited.toString())).toEqual({ ...rest, sku: { ...kept, capacity: value } });
    }),
    RUNS,
  );
});

test('the strict parser agrees with JSON.parse, and finds a repeated key behind any value', () => {
  fc.assert(
    fc.property(json, fc.string({ unit: 'binary' }), (text, name) => {
      expect(parseUnambiguous(Buffer.from(text))).toEqual(JSON.parse(text));
      const repeated = `[${text},{${JSON.stringify(name)}:${text},${JSON.stringify(name)}:1}]`;
      expect(() => parseUnambiguous(Buffer.from(repeated))).toThrow('repeats the key');
    }),
    RUNS,
  );
});

test('the strict parser takes no damaged text that JSON.parse rejects', () => {
  fc.assert(
    fc.property(damaged(json, [',', '/**/', '//', '"', '\\', '\0', 'NaN', '{', ']']), (text) => {
      const bytes = Buffer.from(text);
      let expected: unknown;
      try {
        expected = JSON.parse(bytes.toString());
      } catch {
        expect(() => parseUnambiguous(bytes)).toThrow('not valid JSON');
        return;
      }
      expect(parseUnambiguous(bytes)).toEqual(expected);
    }),
    RUNS,
  );
});
