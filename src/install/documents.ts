/** Reads a stream of YAML or JSON documents, and writes it again with the text of every unchanged document intact. */
import { isDeepStrictEqual } from 'node:util';
import { type Document, isCollection, isMap, isScalar, Lexer, LineCounter, parseAllDocuments, visit } from 'yaml';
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

/** `what` names the input in errors. */
export function readDocuments(bytes: Uint8Array, what: string): Source[] {
  const decoded = naming(what, () => new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  // Files that were joined with `cat` can have a byte order mark each.
  const text = decoded.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
  expectParsable(text, what);
  const lineCounter = new LineCounter();
  const trees = parseAllDocuments(text, { ...AS_TEXT, lineCounter, prettyErrors: false, uniqueKeys: false });
  const fail = (offset: number, problem: string): never => {
    const cause = `line ${lineCounter.linePos(offset).line} of ${what}: ${problem}`;
    throw new CannotInject(cause, 'Give it rendered Kubernetes manifests, in YAML or JSON');
  };
  return trees.map((tree, index) => ({
    text: text.slice(trees[index - 1]?.range[2] ?? 0, index + 1 < trees.length ? tree.range[2] : undefined),
    tree,
    value: valueOf(tree, fail),
  }));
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

function valueOf(tree: Document.Parsed, fail: (offset: number, problem: string) => never): Manifest | undefined {
  const start = tree.contents?.range[0] ?? tree.range[0];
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
      const seen = new Set<unknown>();
      for (const { key } of isMap(node) ? node.items : []) {
        if (!isScalar(key)) fail(node.range?.[0] ?? start, 'a key is not text, as in a template that is not rendered');
        else if (seen.has(key.value)) fail(key.range?.[0] ?? start, 'a key is given twice');
        else seen.add(key.value);
      }
    },
  });

  let value: unknown;
  try {
    value = tree.toJS({ maxAliasCount: LIMITS.aliases });
  } catch {
    fail(start, `an alias has no fitting anchor, or expands over ${LIMITS.aliases} times`);
  }
  if (value === null) return undefined;
  return isObject(value) && typeof value.kind === 'string' ? value : fail(start, 'this is not an object with a kind');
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
