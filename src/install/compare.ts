/** Compares manifests that have passed through Helm or an API server, which reorder lists and fill in defaults. */
import { isObject } from '../transport/json.ts';

/** The path of the first part of `wanted` that `actual` lacks. `actual` may have further fields, but no further items. */
export function firstDifference(wanted: unknown, actual: unknown, path: string): string | undefined {
  if (Array.isArray(wanted)) return inList(wanted, Array.isArray(actual) ? actual : [], path);
  if (!isObject(wanted)) return textOf(wanted) === textOf(actual) ? undefined : path;
  for (const [key, value] of Object.entries(wanted)) {
    const found = firstDifference(value, isObject(actual) ? actual[key] : undefined, `${path}.${key}`);
    if (found) return found;
  }
  return undefined;
}

function inList(wanted: readonly unknown[], actual: readonly unknown[], path: string): string | undefined {
  for (const item of wanted) {
    const name = nameOf(item);
    const place = name ? `${path}[${name}]` : path;
    const differences = actual
      .filter((each) => nameOf(each) === name)
      .map((each) => firstDifference(item, each, place));
    if (!differences.includes(undefined)) return differences[0] ?? place;
  }
  return wanted.length === actual.length ? undefined : path;
}

function nameOf(item: unknown): string {
  return isObject(item) ? textOf(item.name) : '';
}

/** Manifests are read with their numbers as text. */
function textOf(value: unknown): string {
  return typeof value === 'string' ? value : value === undefined || value === null ? '' : JSON.stringify(value);
}
