/** Strict XML, with the offsets that editing a reply in place needs. */
import { isUtf8 } from 'node:buffer';
import { parseXml, XmlElement as Parsed } from '@rgrove/parse-xml';
import type { Reply } from '../../engine/provider.ts';
import { textOf } from '../../transport/bytes.ts';
import { readPlainXml } from './plain-xml.ts';
import type { XmlElement } from './xml-model.ts';

export interface Xml {
  readonly text: string;
  readonly root: XmlElement;
}

/** Throws on a body that is blank, cut off, not UTF-8, or nested deeper than the call stack. */
export function readXml(body: Buffer): Xml {
  try {
    const text = textOf(body);
    const root = readPlainXml(body, text) ?? readAnyXml(text);
    if (root && isUtf8(body)) return { text, root };
  } catch {
    // The parser's message quotes the body.
  }
  throw new Error('the reply is not a whole XML document');
}

/** By the full parser. */
export function readAnyXml(text: string): XmlElement | undefined {
  const chain = (nextSibling: XmlElement | undefined, node: unknown): XmlElement | undefined => {
    if (!(node instanceof Parsed)) return nextSibling;
    const { name, start, end, children } = node;
    return {
      name,
      start,
      // After a character beyond 16 bits, the parser gives the end of the document as Infinity.
      end: Math.min(end, text.length),
      // On demand: the parser gathers it from every element inside.
      get text(): string {
        return node.text;
      },
      firstChild: children.reduceRight(chain, undefined),
      nextSibling,
    };
  };
  return chain(undefined, parseXml(text, { includeOffsets: true }).root);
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
