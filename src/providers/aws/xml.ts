/** Strict XML, with the offsets that editing a reply in place needs. */
import { isUtf8 } from 'node:buffer';
import sax from 'sax';
import type { Reply } from '../../engine/provider.ts';
import { TAGS, type XmlElement } from './xml-model.ts';

/** Deeper nesting is an error. */
const MAX_DEPTH = 64;
/** So are more attributes and kept elements, since each costs far more than its bytes. */
const MAX_ITEMS = 500_000;
/** `sax` refuses a name, attribute or comment of over 64 KiB, but looks only between two writes. */
const CHUNK = 64 * 1024;
const KEPT = new Set<string>(TAGS);
const OPTIONS = { position: true, strictEntities: true, maxTagDepth: MAX_DEPTH };
/** XML forbids these, and `sax` lets them pass. */
const FORBIDDEN_CHARACTER = /[^\t\n\r -\uFFFD]/;

/** Throws on a body that is blank, cut off, malformed, not UTF-8 or nested too deep. */
export function readXml(body: Buffer): { text: string; root: XmlElement } {
  const text = body.toString();
  if (!isUtf8(body) || FORBIDDEN_CHARACTER.test(text)) reject();
  const parser = sax.parser(true, OPTIONS);
  const open: XmlElement[] = [];
  let root: XmlElement | undefined;
  let latest: XmlElement | undefined;
  let items = 0;
  const count = (): void => {
    if (++items > MAX_ITEMS) throw new Error(`the reply holds over ${MAX_ITEMS} attributes and elements to read`);
  };

  parser.onerror = parser.onsgmldeclaration = reject;
  parser.onattribute = count;
  parser.onopentag = ({ name }): void => {
    const parent = open.at(-1);
    if (root && !parent) reject();
    if (parent) parent.text = '';
    latest = { name, start: parser.startTagPosition - 1, end: 0, text: '', children: [] };
    if (KEPT.has(name)) {
      count();
      parent?.children.push(latest);
    }
    open.push(latest);
    root ??= latest;
  };
  parser.ontext = parser.oncdata = (part): void => {
    if (latest && latest === open.at(-1)) latest.text += part;
  };
  parser.onclosetag = (): void => {
    const closed = open.pop() ?? reject();
    closed.end = parser.position;
    if (!parser.tag.isSelfClosing) closed.endTag = parser.startTagPosition - 1;
  };
  for (let at = 0; at < text.length; at += CHUNK) parser.write(text.slice(at, at + CHUNK));
  parser.close();
  return { text, root: root ?? reject() };
}

/** In place of the parser's message, which quotes the body. */
function reject(): never {
  throw new Error('the reply is not a whole XML document');
}

export function element(name: string, text: string | number): string {
  const escaped = String(text).replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  return `<${name}>${escaped.replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, ' ')}</${name}>`;
}

/** Only the code: an error's message can quote the signed request or the identity behind it. */
export function errorCodeOf({ body }: Reply): string | undefined {
  return /<Code>([\w.]{1,80})<\/Code>/.exec(body.toString('latin1', 0, 4096))?.[1];
}

/** AWS throttles with a 400. */
export function isThrottled(reply: Reply): boolean {
  return (
    reply.status === 429 || (reply.status >= 400 && /Throttl|^RequestLimitExceeded$/.test(errorCodeOf(reply) ?? ''))
  );
}
