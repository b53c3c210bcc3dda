/**
 * What a PUT or PATCH would do to a group, read from its body. A dry run could tell more, but it would send the write
 * before its verdict, and whatever ignores `dryRun` on the way would carry it out.
 */
import { isDeepStrictEqual } from 'node:util';
import { parse } from 'yaml';
import { asSize } from '../../control/facts.ts';
import type { Call } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { at, isObject, listAt, parseUnambiguous, textAt } from '../../transport/json.ts';
import { split } from '../../transport/target.ts';
import { answered } from '../adapter.ts';
import { requireSize } from '../sizes.ts';

export interface Effect {
  /** Undefined when the write leaves it alone. */
  readonly replicas: number | undefined;
  /** Another field that the write changes and that could cost Machines, as a new template does. */
  readonly changes?: string | undefined;
}

/** What becomes of a field that the body leaves out: it goes, it stays, or it goes if the sender last applied it. */
type Manner = 'replace' | 'merge' | 'apply';

/** Gets the object that the call is about. */
type LookUp = () => Promise<unknown>;

/** The parser takes several hundred bytes of memory for each byte of a crafted body. */
const MAX_YAML_BYTES = 128 * 1024;

const FORMS = new Map<string, readonly [Manner, (body: Buffer) => unknown]>([
  ['PUT application/json', ['replace', parseUnambiguous]],
  ['PUT application/yaml', ['replace', fromYaml]],
  ['PATCH application/merge-patch+json', ['merge', parseUnambiguous]],
  ['PATCH application/strategic-merge-patch+json', ['merge', parseUnambiguous]],
  ['PATCH application/json-patch+json', ['merge', fromJsonPatch]],
  ['PATCH application/apply-patch+yaml', ['apply', fromYaml]],
]);

export async function effectOf(call: Call, scale: boolean, lookUp: LookUp): Promise<Effect> {
  const type = (header(call.headers, 'content-type') || 'application/json').split(';')[0]?.trim().toLowerCase();
  const form = FORMS.get(`${call.method} ${type}`);
  if (!form) throw new Error(`it reads no ${call.method} of type ${type}`);
  const [manner, read] = form;
  const sent = read(call.body);
  const spec = at(sent, 'spec') ?? {};
  const known = hasOnly(sent, 'apiVersion', 'kind', 'metadata', 'spec', 'status');
  if (!known || !(scale ? hasOnly(spec, 'replicas') : isObject(spec))) throw new Error('its body has an unknown shape');

  const given = at(sent, 'spec') === null ? null : at(spec, 'replicas');
  // In a Scale, no size is a size of 0. In the group itself, a webhook would choose one.
  const size = given ?? (scale ? 0 : undefined);
  const replicas =
    given === undefined && manner === 'merge' ? undefined : requireSize('spec.replicas', size, asSize(size));
  return { replicas, changes: scale ? undefined : await otherChange(call, manner, sent, lookUp) };
}

/** Whether the body is plain JSON that sets this annotation. */
export function annotationIn({ body }: Call, key: string): boolean {
  try {
    return textAt(parseUnambiguous(body), 'metadata', 'annotations', key) !== undefined;
  } catch {
    return false;
  }
}

async function otherChange(call: Call, manner: Manner, sent: unknown, lookUp: LookUp): Promise<string | undefined> {
  const { query } = split(call.path);
  const fields = guardedFields(sent);
  if (manner === 'merge' && fields.length === 0) return undefined;
  const stored = await answered(lookUp());
  if (!isObject(at(stored, 'spec'))) throw new Error('the group has no spec to compare it with');
  if (manner === 'replace') fields.push(...guardedFields(stored));
  if (manner === 'apply') {
    const manager = new URLSearchParams(query).get('fieldManager');
    const owned = listAt(stored, 'metadata', 'managedFields').filter((each) => at(each, 'manager') === manager);
    fields.push(...owned.flatMap((each) => guardedFields(at(each, 'fieldsV1'), 'f:')));
  }
  return fields.find((field) => !isDeepStrictEqual(at(stored, ...field), at(sent, ...field)))?.join('.');
}

/** Those that the object has. In a record of field ownership, each key has a prefix. */
function guardedFields(object: unknown, prefix: string = ''): string[][] {
  const keysOf = (part: string): string[] =>
    Object.keys(at(object, prefix + part) ?? {}).map((key) => key.slice(prefix.length));
  return [
    ...keysOf('spec').flatMap((key) => (key === 'replicas' || key === '' ? [] : [['spec', key]])),
    ...keysOf('metadata').flatMap((key) => (key === 'ownerReferences' ? [['metadata', key]] : [])),
  ];
}

function fromYaml(body: Buffer): unknown {
  if (body.length > MAX_YAML_BYTES) throw new Error(`its YAML is over ${MAX_YAML_BYTES / 1024} KiB`);
  if (/<<\s*:/.test(body.toString())) throw new Error('parsers differ on the merge key in its YAML');
  try {
    // The API server's version, in which 010 is 8.
    return parse(body.toString(), { version: '1.1', logLevel: 'error' });
  } catch {
    throw new Error('the request body is not valid YAML');
  }
}

/** As a merge patch, less what it does to labels and annotations. */
function fromJsonPatch(body: Buffer): unknown {
  const steps = parseUnambiguous(body, (key) => key.toLowerCase());
  if (!Array.isArray(steps)) throw new Error('its JSON patch is not a list');
  const spec: { replicas?: unknown } = {};
  for (const step of steps) {
    const [op, path = ''] = [textAt(step, 'op'), textAt(step, 'path')];
    if (op === 'test') continue;
    const edits = op === 'add' || op === 'replace' || op === 'remove';
    if (edits && path === '/spec/replicas') spec.replicas = op === 'remove' ? null : (at(step, 'value') ?? null);
    else if (!edits || !/^\/metadata\/(labels|annotations|resourceVersion)(\/|$)/.test(path)) {
      throw new Error('its JSON patch does more than set replicas, labels or annotations');
    }
  }
  return { spec };
}

function hasOnly(value: unknown, ...keys: string[]): boolean {
  return isObject(value) && Object.keys(value).every((key) => keys.includes(key));
}
