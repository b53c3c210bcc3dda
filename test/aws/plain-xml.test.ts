import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readPlainXml } from '../../src/providers/aws/plain-xml.ts';
import { TAGS, type XmlElement } from '../../src/providers/aws/xml-model.ts';
import { readAnyXml, readXml } from '../../src/providers/aws/xml.ts';
import { hasSamples, sample } from '../support/samples.ts';

const KEPT = new Set<string>(TAGS);
const shape = ({ name, start, end, text, firstChild }: XmlElement): object => {
  const children = [];
  for (let each = firstChild; each; each = each.nextSibling) if (KEPT.has(each.name)) children.push(shape(each));
  return { name, start, end, text, children };
};
const byFullParser = (xml: string) => shape(readAnyXml(xml)!);
const readPlain = (xml: string) => readPlainXml(Buffer.from(xml), xml);

const { tree } = fc.letrec<{ tree: string }>((tie) => ({
  tree: fc.oneof(
    { depthSize: 'small' },
    fc.constantFrom('', '90', ' \n', 'a &amp;lt; b > "c"', 'é', '\u{1F600}', '\u013C', '<a/>', '<member/>'),
    fc
      .tuple(
        fc.constantFrom('a', 'V2', 'member', 'memben', 'InstanceId', 'Instances', 'Overrides'),
        fc.array(tie('tree'), { maxLength: 3 }),
      )
      .map(([name, inner]) => `<${name}>${inner.join('')}</${name}>`),
  ),
}));
const documents = fc
  .tuple(fc.constantFrom('', '<?xml version="1.0"?>\n'), fc.constantFrom('', ' xmlns="http://x/y-1.0/"'), tree)
  .map(([prolog, attribute, inner]) => `${prolog}<R${attribute}>${inner}</R>\n`);

test('it reads plain XML just as the full parser does', () => {
  fc.assert(
    fc.property(documents, (xml) => {
      expect(shape(readPlain(xml)!)).toEqual(byFullParser(xml));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('whatever is done to a document, it agrees with the full parser or gives up', () => {
  const junk = fc.constantFrom(
    '',
    '<',
    '>',
    '/',
    '&',
    ' ',
    '\r',
    '\0',
    '1',
    '</a>',
    '<a>',
    '</member>',
    '\uFFFE',
    '\x7F',
    ']]>',
    '<!--a-->',
    '<![CDATA[1]]>',
    '&#57;',
    '<R>',
    ' b="c"',
  );
  fc.assert(
    fc.property(documents, fc.nat(), fc.nat(3), junk, (xml, place, cut, added) => {
      const at = place % xml.length;
      const spoiled = Buffer.from(xml.slice(0, at) + added + xml.slice(at + cut)).toString();
      const root = readPlain(spoiled);
      if (root) expect(shape(root)).toEqual(byFullParser(spoiled));
    }),
    { seed: 1, numRuns: 10_000 },
  );
});

test('an attribute that holds a > ends no tag', () => {
  const { root } = readXml(Buffer.from('<R xmlns="x>y"><member>90</member></R>'));
  expect([root.text, root.firstChild?.start, root.firstChild?.text]).toEqual(['90', 15, '90']);
});

test.skipIf(!hasSamples)('a recorded reply is plain', () => {
  const xml = sample('aws/describe-groups.xml');
  expect(shape(readPlain(xml)!)).toEqual(byFullParser(xml));
});
