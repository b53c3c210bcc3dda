import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TAGS, type XmlElement } from '../../src/providers/aws/xml-model.ts';
import { readXml } from '../../src/providers/aws/xml.ts';

const read = (xml: string | Buffer) => readXml(Buffer.from(xml)).root;
const nested = (depth: number) => '<a>'.repeat(depth) + '</a>'.repeat(depth);

/** Some markup, and what a reader must make of it. An element has a name. */
type Part = { xml: string; text: string; name?: string; children?: Part[] };

const TEXTS: Part[] = [
  ...['90', ' \n', 'é', '\u{1F600}'].map((text) => ({ xml: text, text })),
  { xml: 'a &amp;lt; b > "c"', text: 'a &lt; b > "c"' },
  { xml: '&#57;<!-- </member> --><![CDATA[<0>]]>', text: '9<0>' },
];

function elementOf(name: string, attribute: string, parts: Part[]): Part {
  const inner = parts.map(({ xml }) => xml).join('');
  return {
    name,
    xml: inner ? `<${name}${attribute}>${inner}</${name}>` : `<${name}${attribute}/>`,
    text: parts.some((part) => part.name) ? '' : parts.map(({ text }) => text).join(''),
    children: parts.filter((part) => TAGS.some((tag) => tag === part.name)),
  };
}

const { element: elements } = fc.letrec<{ element: Part; part: Part }>((tie) => ({
  part: fc.oneof({ depthSize: 'small' }, fc.constantFrom(...TEXTS), tie('element')),
  element: fc
    .tuple(
      fc.constantFrom('a', 'V2', 'member', 'memben', 'InstanceId', 'Instances'),
      fc.constantFrom('', ' xmlns="x>y"'),
      fc.array(tie('part'), { maxLength: 3 }),
    )
    .map((parts) => elementOf(...parts)),
}));

test('it keeps the elements that are read, each with its text and its exact place', () => {
  const prologs = fc.constantFrom('', '\uFEFF<?xml version="1.0"?>\r\n');
  const property = fc.property(prologs, elements, (prolog, root) => {
    const xml = `${prolog}${root.xml}\n`;
    const partOf = ({ name, start, end, endTag, text, children }: XmlElement): Part => {
      expect(xml.slice(endTag ?? end - 2, end)).toBe(endTag ? `</${name}>` : '/>');
      return { name, xml: xml.slice(start, end), text, children: children.map(partOf) };
    };
    expect(partOf(read(xml))).toEqual(root);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each<[string, string | Buffer]>([
  ['no element', '<!-- a -->'],
  ['two roots', '<a/><a/>'],
  ['text after the root', '<a/>b'],
  ['a cut after the root', '<a/><'],
  ['crossed tags', '<a><b></a></b>'],
  ['a bare <', '<a>1 < 2</a>'],
  ['a bare &', '<a>&</a>'],
  ["HTML's entity", '<a>&nbsp;</a>'],
  ['an entity of its own', '<!DOCTYPE a [<!ENTITY b "0">]><a>&b;</a>'],
  ['an unknown declaration', '<a>9<!b>0</a>'],
  ['an unquoted attribute', '<a b=c/>'],
  ['a huge attribute', `<a b="${'c'.repeat(200_000)}"/>`],
  ['a huge comment', `<a><!--${'c'.repeat(200_000)}--></a>`],
  ['a control character', '<a>\0</a>'],
  ['a non-character', '<a>\uFFFE</a>'],
  ['bad UTF-8', Buffer.from('<a>\xE9</a>', 'latin1')],
])('a document with %s is an error that quotes none of it', (_, xml) => {
  expect(() => read(xml)).toThrow(/^the reply is not a whole XML document$/);
});

test('elements may nest 64 deep', () => {
  expect(read(nested(64)).name).toBe('a');
  expect(() => read(nested(65))).toThrow('not a whole XML document');
});

test('a long document keeps its text and places, wherever the parser takes it up again', () => {
  const member = '<member>é&amp;\u{1F600}9</member>';
  const xml = `<a>${member.repeat(70_000)}<member>${'9'.repeat(200_000)}</member></a>`;
  const { children } = read(xml);
  expect(children.pop()?.text).toHaveLength(200_000);
  const seen = new Set(children.map(({ start, end, text }) => xml.slice(start, end) + text));
  expect([...seen]).toEqual([`${member}é&\u{1F600}9`]);
});

test('over 500,000 attributes and kept elements are an error', () => {
  const members = '<member/>'.repeat(500_000);
  expect(() => read(`<a b="">${members}</a>`)).toThrow('over 500000 attributes and elements');
});
