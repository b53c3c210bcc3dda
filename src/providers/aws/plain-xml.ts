/**
 * A quick reader for XML as AWS writes it: elements and text, with attributes on the root alone. A full parser takes
 * several times as long over a large group list. It gives up on anything else, broken XML included, and never guesses.
 */
import { TAGS, type XmlElement } from './xml-model.ts';

const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };
const OTHER_ENTITY = /&(?!(?:amp|lt|gt|quot|apos);)/;
const ROOT = /^(?:<\?xml version="1\.0"(?: encoding="UTF-8")?\?>)?[ \t\n]*(<([A-Za-z]+)(?: xmlns="[\w:/.-]*")?>)/;
const MAX_DEPTH = 64;
const OPEN = 60;
const SLASH = 47;
const CLOSE = 62;

/** By character code, what may stand in a text, in a name and at the start of a name. */
const IN_TEXT = tableOf(/[\t\n -;=-~]/);
const IN_NAME = tableOf(/[A-Za-z\d]/);
const STARTS_NAME = tableOf(/[A-Za-z]/);
const TAGS_BY_LENGTH = Array.from({ length: 64 }, (_, length) =>
  TAGS.filter((name) => name.length === length).map((name) => ({ name, codes: Buffer.from(name) })),
);

interface Document {
  readonly source: string;
  /** One byte for each character of `source`. They are quicker to scan. */
  readonly codes: Uint8Array;
  readonly escapes: boolean;
}

class PlainElement implements XmlElement {
  firstChild: PlainElement | undefined;
  nextSibling: PlainElement | undefined;
  end = 0;
  /** It holds elements, kept or not. */
  nests = false;
  readonly name: string;
  readonly start: number;
  private readonly document: Document;

  constructor(document: Document, name: string, start: number) {
    this.document = document;
    this.name = name;
    this.start = start;
  }

  get text(): string {
    const { document, name, start, end } = this;
    const raw = this.nests
      ? document.source.slice(start, end).replace(/<[^<>]*>/g, '')
      : document.source.slice(start + name.length + 2, Math.max(0, end - name.length - 3));
    return document.escapes ? raw.replace(/&(\w+);/g, (_, entity: string) => ENTITIES[entity] ?? '') : raw;
  }
}

/** The root element, or undefined for any other document. `source` is `body` as text. */
export function readPlainXml(body: Buffer, source: string): XmlElement | undefined {
  const [opening, tag, name] = ROOT.exec(source) ?? [];
  const escapes = source.includes('&');
  if (!opening || !tag || !name || source.includes(']]>') || (escapes && OTHER_ENTITY.test(source))) return undefined;
  const codes = body.length === source.length ? body : Buffer.from(source.replace(/[\x80-\uFFFD]/g, '?'), 'latin1');
  const document = { source, codes, escapes };
  const root = new PlainElement(document, name, opening.length - tag.length);
  root.nests = true;
  root.end = scanInside(document, root, root.start, name.length, opening.length, 1);
  return root.end > 0 && /^[ \t\n]*$/.test(source.slice(root.end)) ? root : undefined;
}

/**
 * Checks the content and the end tag of the element at `outer`, and gives `parent` its children, if it is one to keep.
 * Returns where the element ends, or 0 to give up.
 */
function scanInside(
  document: Document,
  parent: PlainElement | undefined,
  outer: number,
  outerLength: number,
  from: number,
  depth: number,
): number {
  const { codes } = document;
  let last: PlainElement | undefined;
  for (let at = from; at > 0 && depth <= MAX_DEPTH;) {
    while (IN_TEXT[codes[at] ?? 0]) at += 1;
    const start = at;
    if (codes[at++] !== OPEN) break;
    if (codes[at] === SLASH) {
      const close = at + 1 + outerLength;
      return codes[close] === CLOSE && alike(codes, outer + 1, codes, at + 1, outerLength) ? close + 1 : 0;
    }
    if (!STARTS_NAME[codes[at] ?? 0]) break;
    while (IN_NAME[codes[at] ?? 0]) at += 1;
    const length = at - start - 1;
    const name = parent && tagAt(codes, start + 1, length);
    const element = name ? new PlainElement(document, name, start) : undefined;
    if (codes[at] === CLOSE) at = scanInside(document, element, start, length, at + 1, depth + 1);
    else at = codes[at] === SLASH && codes[at + 1] === CLOSE ? at + 2 : 0;

    if (parent) parent.nests = true;
    if (!parent || !element) continue;
    element.end = at;
    if (last) last.nextSibling = element;
    else parent.firstChild = element;
    last = element;
  }
  return 0;
}

function tagAt(codes: Uint8Array, at: number, length: number): string | undefined {
  for (const tag of TAGS_BY_LENGTH[length] ?? []) if (alike(tag.codes, 0, codes, at, length)) return tag.name;
  return undefined;
}

function alike(one: Uint8Array, from: number, other: Uint8Array, at: number, length: number): boolean {
  for (let index = 0; index < length; index += 1) if (one[from + index] !== other[at + index]) return false;
  return true;
}

function tableOf(allowed: RegExp): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, code) => Number(allowed.test(String.fromCharCode(code))));
}
