/** JSON from the wire: reading it with certainty, and editing one value while every other byte stays. */
import { type Node, parseTree, visit } from 'jsonc-parser';
import type { Reply } from '../engine/provider.ts';
import { type Splice, spliced } from './bytes.ts';

/** A request with deeper nesting or more values is refused before it is parsed, since each costs far more than its bytes. */
const MAX_DEPTH = 64;
const MAX_VALUES = 200_000;
/** The same for any JSON, by a count that is cheap enough for replies. */
const MAX_BRACKETS = 500_000;
const [OPEN_OBJECT, OPEN_LIST] = Buffer.from('{[');
const UTF8 = new TextDecoder();

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value at a path of exact keys, or undefined. */
export function at(value: unknown, ...keys: string[]): unknown {
  let current = value;
  for (const key of keys) current = isObject(current) && Object.hasOwn(current, key) ? current[key] : undefined;
  return current;
}

export function textAt(value: unknown, ...keys: string[]): string | undefined {
  const found = at(value, ...keys);
  return typeof found === 'string' ? found : undefined;
}

/** Empty unless there is a list at that path. */
export function listAt(value: unknown, ...keys: string[]): unknown[] {
  const found = at(value, ...keys);
  return Array.isArray(found) ? found : [];
}

export function jsonReply(status: number, value: unknown): Reply {
  const headers = { 'content-type': 'application/json; charset=utf-8' };
  return { status, headers, body: Buffer.from(JSON.stringify(value)) };
}

/** `what` names the body in the error, which quotes none of it. */
export function parseJson(body: Buffer, what: string): unknown {
  if (body.length > MAX_BRACKETS && bracketsIn(body) > MAX_BRACKETS)
    throw new Error(`${what} holds over ${MAX_BRACKETS} objects and lists`);
  try {
    return JSON.parse(UTF8.decode(body));
  } catch {
    throw new Error(`${what} is not valid JSON`);
  }
}

function bracketsIn(body: Buffer): number {
  let brackets = 0;
  for (const byte of body) if (byte === OPEN_OBJECT || byte === OPEN_LIST) brackets += 1;
  return brackets;
}

/** Parses a request body, and throws where two parsers could differ: on keys that `fold` makes equal. */
export function parseUnambiguous(body: Buffer, fold: (key: string) => string = (key) => key): unknown {
  const open: Set<string>[] = [];
  let values = 0;
  const count = (): void => {
    if (++values > MAX_VALUES) throw new Error(`the request body has over ${MAX_VALUES} values`);
  };
  const enter = (): void => {
    count();
    if (open.push(new Set()) > MAX_DEPTH) throw new Error(`the request body nests deeper than ${MAX_DEPTH} levels`);
  };
  const leave = (): void => void open.pop();
  visit(UTF8.decode(body), {
    onObjectBegin: enter,
    onArrayBegin: enter,
    onLiteralValue: count,
    onObjectEnd: leave,
    onArrayEnd: leave,
    onObjectProperty(key: string): void {
      const keys = open.at(-1);
      if (keys?.has(fold(key))) throw new Error(`the request body repeats the key ${JSON.stringify(key.slice(0, 50))}`);
      keys?.add(fold(key));
    },
  });
  return parseJson(body, 'the request body');
}

export interface JsonEdit {
  /** Missing objects on the way are made. Array indexes must exist. */
  readonly path: readonly (string | number)[];
  readonly value: number;
}

/** Sets numbers in a valid JSON body. */
export function editJson(body: Buffer, edits: readonly JsonEdit[]): Buffer {
  // As latin1, offsets are byte offsets, and bytes that are not valid UTF-8 survive.
  const text = body.toString('latin1');
  const root = parseTree(text);
  if (!root) throw new Error('the reply is not valid JSON');
  const splices = edits.flatMap(({ path, value }) => splicesFor(root, path, value));
  return Buffer.from(spliced(text, splices), 'latin1');
}

function splicesFor(node: Node, path: JsonEdit['path'], value: number): Splice[] {
  const [key, ...rest] = path;
  const nested = (keys: JsonEdit['path']): string =>
    keys.reduceRight<string>((inner, each) => `{${JSON.stringify(each)}:${inner}}`, String(value));
  const children = node.children ?? [];
  if (typeof key === 'number') return children.slice(key, key + 1).flatMap((item) => splicesFor(item, rest, value));
  if (key === undefined || node.type !== 'object')
    return [{ start: node.offset, end: node.offset + node.length, text: nested(path) }];

  const matches = children.flatMap(({ children: [name, inner] = [] }) => (inner && name?.value === key ? [inner] : []));
  if (matches.length > 0) return matches.flatMap((inner) => splicesFor(inner, rest, value));
  const last = children.at(-1);
  const offset = last ? last.offset + last.length : node.offset + 1;
  return [{ start: offset, end: offset, text: `${last ? ',' : ''}${JSON.stringify(key)}:${nested(rest)}` }];
}
