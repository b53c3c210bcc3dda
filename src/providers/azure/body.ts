/** A write's body, read as Azure reads it or not at all. */
import { asSize, type InstanceId, type Write } from '../../control/facts.ts';
import type { Call } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { isObject, parseUnambiguous } from '../../transport/json.ts';
import { unexpectedField } from '../fields.ts';
import { requireSize } from '../sizes.ts';

/** Upper case first: it also folds letters such as ſ and ı, which .NET takes for s and i. */
export function fold(key: string): string {
  return key.toUpperCase().toLowerCase();
}

/** An empty body reads as `{}`. */
export function bodyOf({ headers, body }: Call): Record<string, unknown> {
  const encoding = header(headers, 'content-encoding')?.toLowerCase() ?? 'identity';
  if (encoding !== 'identity') throw new Error('the request body is compressed');
  const charset = /charset\s*=\s*"?([^";\s]*)/i.exec(header(headers, 'content-type') ?? '')?.[1] ?? 'utf-8';
  if (!/^(utf-?8|us-ascii)$/i.test(charset)) throw new Error('the request body is not UTF-8');
  const value = body.length === 0 ? {} : parseUnambiguous(body, fold);
  if (!isObject(value)) throw new Error('the request body is not a JSON object');
  return value;
}

/** The fields that an object may have, in lower case. `true` stands for a plain value, or a list of plain values. */
export interface Shape {
  readonly [field: string]: Shape | true;
}

/** The path of the first field that `shape` does not allow, if there is one. A shape also applies to each item of a list. */
function fieldOutside(shape: Shape | true, value: unknown, path: string = ''): string | undefined {
  if (Array.isArray(value))
    return value.map((item) => fieldOutside(shape, item, path)).find((found) => found !== undefined);
  for (const [key, inner] of isObject(value) ? Object.entries(value) : []) {
    const allowed = shape !== true && Object.hasOwn(shape, fold(key)) ? shape[fold(key)] : undefined;
    const here = path ? `${path}.${key}` : key;
    const found = allowed ? fieldOutside(allowed, inner, here) : here;
    if (found !== undefined) return found;
  }
  return undefined;
}

/** The body of a write that may hold only the fields of `shape`. */
export function bodyWithin(shape: Shape, call: Call): Record<string, unknown> {
  const body = bodyOf(call);
  const extra = fieldOutside(shape, body);
  if (extra !== undefined) throw unexpectedField(extra);
  return body;
}

/** The value at a path of keys in any letter case. Undefined if absent; throws if the way leads through a non-object. */
export function field(value: unknown, ...keys: string[]): unknown {
  let current = value;
  for (const key of keys) {
    if (current === undefined) return undefined;
    if (!isObject(current)) throw new Error(`${keys.join('.')} is not inside an object`);
    current = Object.entries(current).find(([name]) => fold(name) === fold(key))?.[1];
  }
  return current;
}

/** Azure also takes a number in quotes. */
export function sizeOf(value: unknown, name: string): number {
  const quoted = typeof value === 'string' && /^(0|[1-9]\d*)$/.test(value);
  return requireSize(name, value, asSize(quoted ? Number(value) : value));
}

/** The instances that a list names. Empty when it means all of them: absent, null, empty or with a wildcard. */
export function namesOf(value: unknown, name: string): string[] {
  if (value === undefined || value === null) return [];
  if (!Array.isArray(value)) throw new Error(`${name} is not a list`);
  const names = value.map((each: unknown) => (typeof each === 'string' ? each : String(asSize(each) ?? '')));
  if (names.some((each) => each.includes('*'))) return [];
  if (!names.every((each) => /^[\p{L}\p{N}_][\p{L}\p{N}_.-]*$/u.test(each))) {
    throw new Error(`${name} holds something that is not an instance id`);
  }
  return names;
}

/** Makes the call again with only some of the `names` in its one field. `ids` are the instances that they stand for. */
export function withFewerNames(
  call: Call,
  key: string,
  names: readonly string[],
  ids: readonly InstanceId[],
): (cut: Write) => Call {
  return (cut) => {
    const wanted = new Set('ids' in cut ? cut.ids : []);
    const kept = names.filter((_, index) => wanted.has(ids[index] ?? ''));
    // To Azure an empty list means every instance.
    if (kept.length === 0) throw new Error('no instance is left to name');
    return { ...call, body: Buffer.from(JSON.stringify({ [key]: kept })) };
  };
}
