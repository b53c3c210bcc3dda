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
import { unexpectedField } from '../fields.ts';
import { requireSize } from '../sizes.ts';

export interface Effect {
  /** Undefined when the write leaves it alone. */
  readonly replicas: number | undefined;
  /** The other fields that the write changes and that could cost Machines, as a new template does. */
  readonly changes: readonly string[];
}

/** What becomes of a field that the body leaves out: it goes, it stays, or it goes if the sender last applied it. */
type Manner = 'replace' | 'merge' | 'apply';

/** Gets the object that the call is about. */
type LookUp = () => Promise<unknown>;

/** The parser takes several hundred bytes of memory for each byte of a crafted body. */
const MAX_YAML_BYTES = 128 * 1024;

/** The API server keeps these fields of `metadata` itself, so a write cannot do anything with them. */
const BOOKKEEPING = ['name', 'namespace', 'uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields'];

const FORMS = new Map<string, readonly [Manner, (body: Buffer) => unknown]>([
  ['PUT application/json', ['replace', parseUnambiguous]],
  ['PUT application/yaml', ['replace', fromYaml]],
  ['PATCH application/merge-patch+json', ['merge', parseUnambiguous]],
  ['PATCH application/strategic-merge-patch+json', ['merge', parseUnambiguous]],
  ['PATCH application/json-patch+json', ['merge', fromJsonPatch]],
  ['PATCH application/apply-patch+yaml', ['apply', fromYaml]],
]);

function typeOf({ headers }: Call): string | undefined {
  return (header(headers, 'content-type') || 'application/json').split(';')[0]?.trim().toLowerCase();
}

/** For a call whose meaning is unknown. Throws unless the body is empty, JSON or YAML. */
export function anyBodyOf(call: Call): unknown {
  if (call.body.length === 0) return {};
  return typeOf(call)?.endsWith('yaml') ? fromYaml(call.body) : parseUnambiguous(call.body);
}

export async function effectOf(call: Call, scale: boolean, lookUp: LookUp): Promise<Effect> {
  const type = typeOf(call);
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
  return { replicas, changes: scale ? [] : await otherChanges(call, manner, sent, lookUp) };
}

/**
 * What a PUT or a merge patch does to a Machine's delete annotation, `mark`. Throws if it changes anything else:
 * another annotation, a label or an owner can each get a Machine deleted.
 */
export function machineEditOf(call: Call, stored: unknown, mark: string): 'mark' | 'unmark' | 'none' {
  const form = `${call.method} ${typeOf(call)}`;
  const replaces = form === 'PUT application/json';
  if (!replaces && form !== 'PATCH application/merge-patch+json') throw new Error(`it reads no ${form} of a Machine`);
  const sent = parseUnambiguous(call.body);
  const isMap = (...path: string[]): boolean => at(sent, ...path) === undefined || isObject(at(sent, ...path));
  const known = hasOnly(sent, 'apiVersion', 'kind', 'metadata', 'spec', 'status');
  if (!known || !isMap('spec') || !isMap('metadata') || !isMap('metadata', 'annotations')) {
    throw new Error('its body has an unknown shape');
  }

  const fieldsUnder = (path: string[], except: readonly string[]): string[][] =>
    (replaces ? [sent, stored] : [sent])
      .flatMap((object) => Object.keys(at(object, ...path) ?? {}))
      .flatMap((key) => (except.includes(key) ? [] : [[...path, key]]));
  const others = [
    ...fieldsUnder(['spec'], []),
    ...fieldsUnder(['metadata'], [...BOOKKEEPING, 'annotations']),
    ...fieldsUnder(['metadata', 'annotations'], [mark]),
  ];
  // A controller may have changed the Machine since the sender read it. The API server then rejects the write itself.
  const [sentVersion, storedVersion] = [sent, stored].map((each) => textAt(each, 'metadata', 'resourceVersion'));
  const outdated = sentVersion && storedVersion && sentVersion !== storedVersion;
  const changes = outdated ? [] : changedAmong(others, stored, sent);
  if (changes.length > 0) throw unexpectedField(changes.join(', '));

  const value = at(sent, 'metadata', 'annotations', mark);
  // A merge patch removes a null, while a PUT stores it as an empty text, which is a mark.
  if (value === null && replaces) throw new Error(`its ${mark} annotation is null`);
  if (value === undefined) return replaces ? 'unmark' : 'none';
  return value === null ? 'unmark' : 'mark';
}

async function otherChanges(call: Call, manner: Manner, sent: unknown, lookUp: LookUp): Promise<string[]> {
  const { query } = split(call.path);
  const fields = guardedFields(sent);
  if (manner === 'merge' && fields.length === 0) return [];
  const stored = await lookUp();
  if (!isObject(at(stored, 'spec'))) throw new Error('the group has no spec to compare it with');
  if (manner === 'replace') fields.push(...guardedFields(stored));
  if (manner === 'apply') {
    const manager = new URLSearchParams(query).get('fieldManager');
    const owned = listAt(stored, 'metadata', 'managedFields').filter((each) => at(each, 'manager') === manager);
    fields.push(...owned.flatMap((each) => guardedFields(at(each, 'fieldsV1'), 'f:')));
  }
  return changedAmong(fields, stored, sent);
}

function changedAmong(fields: readonly string[][], stored: unknown, sent: unknown): string[] {
  const changed = fields.filter((field) => !isDeepStrictEqual(at(stored, ...field), at(sent, ...field)));
  return [...new Set(changed.map((field) => field.join('.')))].sort();
}

/** Those that the object has. In a record of field ownership, each key has a prefix. */
function guardedFields(object: unknown, prefix: string = ''): string[][] {
  const keysOf = (part: string): string[] =>
    Object.keys(at(object, prefix + part) ?? {}).map((key) => key.slice(prefix.length));
  return [
    ...keysOf('spec').flatMap((key) => (key === 'replicas' || key === '' ? [] : [['spec', key]])),
    ...keysOf('metadata').flatMap((key) =>
      [...BOOKKEEPING, 'labels', 'annotations', ''].includes(key) ? [] : [['metadata', key]],
    ),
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
