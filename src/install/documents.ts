/** Reads a stream of YAML or JSON documents, and writes it again with the text of every unchanged document intact. */
import { isDeepStrictEqual } from 'node:util';
import { type Document, isCollection, isMap, isScalar, Lexer, LineCounter, parseAllDocuments, visit } from 'yaml';
import type { DocumentOptions, Pair, SchemaOptions } from 'yaml';
import { naming } from '../lib/errors.ts';
import { isObject } from '../transport/json.ts';
import { CannotInject } from './errors.ts';
import { LIMITS } from './limits.ts';
import { AS_TEXT, rewrite, toYaml } from './rewrite.ts';

/** A Kubernetes object. Numbers that were read are text, so that a name such as 007 keeps its spelling. */
export type Manifest = Readonly<Record<string, unknown>>;

export interface Source {
  readonly text: string;
  readonly tree: Document;
  /** Undefined for a document of nothing but comments. */
  readonly value: Manifest | undefined;
}

type Fail = (offset: number, problem: string) => never;

/** Helm reads YAML 1.1, but takes a date or a time for text. */
const AS_HELM: DocumentOptions & SchemaOptions = {
  version: '1.1',
  logLevel: 'error',
  customTags: (tags) =>
    tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || tag.format === 'TIME')),
};

/** `what` names the input in errors. */
export function readDocuments(bytes: Uint8Array, what: string): Source[] {
  const { text, trees, fail } = parseStream(bytes, what, AS_TEXT, 'rendered Kubernetes manifests, in YAML or JSON');
  let start = 0;
  return trees.map((tree, index) => {
    const value = valueOf(tree, fail);
    if (value && typeof value.kind !== 'string') fail(startOf(tree), 'this is not an object with a kind');
    let end = index + 1 < trees.length ? tree.range[2] : text.length;
    // The parser ends an empty document at its "---", and leaves its line ends to the next one.
    if (!value) while (/\s/.test(text[end] ?? '')) end++;
    const source = { text: text.slice(start, end), tree, value };
    start = end;
    return source;
  });
}

/** The documents of a Helm values file. */
export function readValues(bytes: Uint8Array, what: string): Manifest[] {
  const { trees, fail } = parseStream(bytes, what, AS_HELM, "the chart's values, in YAML or JSON");
  return trees.map((tree) => valueOf(tree, fail) ?? {});
}

function parseStream(
  bytes: Uint8Array,
  what: string,
  options: DocumentOptions & SchemaOptions,
  expected: string,
): { text: string; trees: readonly Document.Parsed[]; fail: Fail } {
  const decoded = naming(what, () => new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  // Files that were joined with `cat` can have a byte order mark each.
  const text = decoded.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
  expectParsable(text, what);
  const lineCounter = new LineCounter();
  const trees = parseAllDocuments(text, { ...options, lineCounter, prettyErrors: false, uniqueKeys: false });
  const fail: Fail = (offset, problem) => {
    throw new CannotInject(`line ${lineCounter.linePos(offset).line} of ${what}: ${problem}`, `Give it ${expected}`);
  };
  return { text, trees, fail };
}

function startOf(tree: Document.Parsed): number {
  return tree.contents?.range[0] ?? tree.range[0];
}

/** Counts ahead of the parser, whose trees take some hundred times the memory of their text. */
function expectParsable(text: string, what: string): void {
  let [tokens, documents, brackets] = [0, 0, 0];
  for (const token of new Lexer().lex(text)) {
    if (token === '---' || token === '...') documents++;
    if (token === '[' || token === '{') brackets++;
    if (token === ']' || token === '}') brackets--;
    const excess =
      (++tokens > LIMITS.tokens && `has over ${LIMITS.tokens} YAML tokens`) ||
      (documents > LIMITS.documents && `has over ${LIMITS.documents} documents`) ||
      (brackets > LIMITS.depth && `is nested more than ${LIMITS.depth} deep`);
    if (excess) throw new CannotInject(`${what} ${excess}`, "Leave out what is not the autoscaler's");
  }
}

function valueOf(tree: Document.Parsed, fail: Fail): Manifest | undefined {
  const start = startOf(tree);
  const tooDeep = `it is nested more than ${LIMITS.depth} deep`;
  // The parser's own messages can quote the input, so only their codes are shown.
  for (const { code, pos } of tree.errors) {
    const kind = code.toLowerCase().replaceAll('_', ' ');
    fail(pos[0], code === 'RESOURCE_EXHAUSTION' ? tooDeep : `it is not valid YAML or JSON (${kind})`);
  }
  visit(tree, {
    Alias(_key, alias, path): void {
      if (path.some((node) => isCollection(node) && node.anchor === alias.source)) fail(start, tooDeep);
    },
    Collection(_key, node, path): void {
      if (path.filter(isCollection).length >= LIMITS.depth) fail(node.range?.[0] ?? start, tooDeep);
      if (!isMap(node)) return;
      const keyOf = ({ key }: Pair): unknown =>
        isScalar(key)
          ? key.value
          : fail(node.range?.[0] ?? start, 'a key is not text, as in a template that is not rendered');
      // For Helm and kubectl the last of two equal keys wins. A second kind, though, would swallow a whole object.
      const last = new Map(node.items.map((pair) => [keyOf(pair), pair]));
      const overridden = node.items.filter((pair) => last.get(keyOf(pair)) !== pair);
      if (node === tree.contents && overridden.some((pair) => keyOf(pair) === 'kind')) {
        fail(start, 'kind is given twice, so a line "---" is missing between two objects');
      }
      if (overridden.length > 0) node.items = node.items.filter((pair) => last.get(keyOf(pair)) === pair);
    },
  });

  let value: unknown;
  try {
    value = tree.toJS({ maxAliasCount: LIMITS.aliases });
  } catch {
    fail(start, `an alias has no fitting anchor, or expands over ${LIMITS.aliases} times`);
  }
  if (value === null) return undefined;
  return isObject(value) ? value : fail(start, 'this is not an object');
}

/** Every object, with each List opened. */
export function manifestsOf(sources: readonly Source[]): Manifest[] {
  const open = (object: Manifest): Manifest[] => itemsOf(object)?.filter(isObject).flatMap(open) ?? [object];
  return sources.flatMap(({ value }) => (value ? open(value) : []));
}

function itemsOf({ kind, items }: Manifest): unknown[] | undefined {
  return typeof kind === 'string' && kind.endsWith('List') && Array.isArray(items) ? items : undefined;
}

/** `changes` maps an object of `manifestsOf` to its successor, or to undefined to drop it. */
export function writeDocuments(
  sources: readonly Source[],
  changes: ReadonlyMap<Manifest, Manifest | undefined>,
  added: readonly Manifest[],
): string {
  const changed = (object: Manifest): Manifest | undefined => {
    const items = itemsOf(object)?.flatMap((item) => (isObject(item) ? (changed(item) ?? []) : [item]));
    if (items) return { ...object, items };
    return changes.has(object) ? changes.get(object) : object;
  };
  const kept = sources.flatMap(({ text, tree, value }) => {
    const next = value && changed(value);
    if (isDeepStrictEqual(value, next)) return text.endsWith('\n') ? text : `${text}\n`;
    return next ? rewrite(text, tree, value, next) : [];
  });
  return [...kept, ...added.map((object) => `---\n${toYaml(object)}`)].join('');
}
