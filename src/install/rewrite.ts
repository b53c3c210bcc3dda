/** Changes a parsed YAML document to hold a new value, and leaves the comments and spelling of all that stays. */
import { isDeepStrictEqual } from 'node:util';
import { type Document, isAlias, isCollection, isMap, isNode, isScalar, isSeq, type Node, visit } from 'yaml';
import { type DocumentOptions, Pair, parseDocument, type SchemaOptions, stringify } from 'yaml';
import type { YAMLMap, YAMLSeq } from 'yaml';
import { isObject } from '../transport/json.ts';

type Fields = Readonly<Record<string, unknown>>;

/** No number or date is interpreted, so none is spelled differently on the way out: the mode 0644 stays 0644. */
export const AS_TEXT: DocumentOptions & SchemaOptions = {
  schema: 'failsafe',
  customTags: ['null', 'bool'],
  merge: true,
  logLevel: 'error',
};

/** A key that needs no quotes in any version of YAML. */
const PLAIN_KEY = /^(?!(y|n|yes|no|on|off|true|false|null|e[\d-]+)$)[a-z][\w./-]*$/i;
const UNFOLDED = { lineWidth: 0, doubleQuotedMinMultiLineLength: Infinity };
const LAYOUTS = [true, false].flatMap((indentSeq) =>
  [true, false].map((flowCollectionPadding) => ({ indentSeq, flowCollectionPadding })),
);

/** Quotes whatever YAML 1.1, which kubectl reads, or YAML 1.2 would not take for text. */
export function toYaml(value: unknown): string {
  return stringify(value, { version: '1.1', compat: 'core', lineWidth: 0, aliasDuplicateObjects: false });
}

/** `text` is the source of `tree`, and `before` its value. Returns the new text. */
export function rewrite(text: string, tree: Document, before: unknown, after: unknown): string {
  // kubectl takes a stream that starts with a brace for JSON, and would stop at the YAML that follows.
  if (isCollection(tree.contents) && tree.contents.flow) {
    visit(tree, {
      Collection: (_key, node): void => void (node.flow = node.items.length === 0),
      Scalar(place, node): void {
        if (place === 'key' && PLAIN_KEY.test(String(node.value))) node.type = 'PLAIN';
      },
    });
  }
  update(tree, tree.contents, before, after);
  // The layout that keeps most of the old lines makes the smallest diff.
  const lines = new Set(text.split('\n'));
  const kept = (written: string): number => written.split('\n').filter((line) => lines.has(line)).length;
  const candidates = LAYOUTS.map((layout) => tree.toString({ ...layout, ...UNFOLDED }));
  return candidates.reduce((best, next) => (kept(next) > kept(best) ? next : best));
}

function update(tree: Document, old: unknown, before: unknown, after: unknown): unknown {
  if (isDeepStrictEqual(before, after)) return old;
  const node = unshared(tree, old);
  if (isCollection(node) && node.items.length === 0) node.flow = false;
  if (isMap(node) && isObject(before) && isObject(after)) return updateMap(tree, node, before, after);
  if (isSeq(node) && Array.isArray(before) && Array.isArray(after)) return updateSeq(tree, node, before, after);
  const fresh = nodeOf(after);
  if (isScalar(node) && fresh) Object.assign(fresh, { comment: node.comment, commentBefore: node.commentBefore });
  return fresh;
}

function updateMap(tree: Document, node: YAMLMap, before: Fields, after: Fields): YAMLMap {
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    if (isDeepStrictEqual(before[key], after[key])) continue;
    const pair = node.items.find((each) => isScalar(each.key) && each.key.value === key) ?? inherit(tree, node, key);
    if (after[key] === undefined) node.delete(key);
    else if (pair) pair.value = update(tree, pair.value, before[key], after[key]);
    else node.items.push(new Pair(nodeOf(key), nodeOf(after[key])));
  }
  // A mapping that has become empty is written on its key's line.
  node.flow ||= node.items.length === 0;
  return node;
}

/** Gives a mapping its own copy of a key that it has through `<<`. */
function inherit(tree: Document, node: YAMLMap, key: string): Pair | undefined {
  const find = (from: unknown): Pair | undefined => {
    if (isAlias(from)) return find(from.resolve(tree));
    if (isSeq(from)) return from.items.map(find).find(Boolean);
    if (!isMap(from)) return undefined;
    const merged = from.items.find((each) => isScalar(each.key) && each.key.source === '<<');
    return from.items.find((each) => isScalar(each.key) && each.key.value === key) ?? find(merged?.value);
  };
  const copy = find(node)?.clone();
  if (copy) node.items.push(copy);
  return copy;
}

/** Items keep their order, so where the lengths differ, each new item continues the next old one of its name. */
function updateSeq(tree: Document, node: YAMLSeq, before: readonly unknown[], after: readonly unknown[]): YAMLSeq {
  let next = 0;
  const items = after.map((item, place) => {
    const continues = (old: unknown, at: number): boolean =>
      at >= next && isDeepStrictEqual(identityOf(old), identityOf(item));
    const index = before.length === after.length ? place : before.findIndex(continues);
    if (index < 0) return nodeOf(item);
    next = index + 1;
    return (node.items[index] = update(tree, node.items[index], before[index], item));
  });
  node.items = items;
  node.flow ||= items.length === 0;
  return node;
}

function identityOf(item: unknown): unknown {
  if (!isObject(item)) return item;
  return isObject(item.metadata) ? [item.kind, item.metadata.namespace, item.metadata.name] : (item.name ?? item);
}

/** A node that is safe to change: no alias stands for it, and it is no alias itself. */
function unshared(tree: Document, node: unknown): unknown {
  const copyOf = (original: Node): Node | undefined => {
    const copy = Object.assign(original.clone(), { anchor: undefined });
    return isNode(copy) ? copy : undefined;
  };
  if (isAlias(node)) return copyOf(node.resolve(tree) ?? node);
  if (isNode(node) && node.anchor) {
    visit(tree, { Alias: (_key, alias) => (alias.resolve(tree) === node ? copyOf(node) : undefined) });
  }
  return node;
}

function nodeOf(value: unknown): Node | null {
  return parseDocument(toYaml(value), AS_TEXT).contents;
}
