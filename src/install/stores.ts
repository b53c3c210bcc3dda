/** The ConfigMaps and Secrets that `inject` can see in the autoscaler's namespace. */
import { isObject } from '../transport/json.ts';
import type { Manifest } from './documents.ts';

export interface StoreName {
  readonly kind: 'ConfigMap' | 'Secret';
  readonly name: string;
}

/** An object without a namespace goes wherever the others are applied, so it matches any. */
export function isNamed({ metadata }: Manifest, name: string, namespace: string | undefined): boolean {
  if (!isObject(metadata) || metadata.name !== name) return false;
  return !namespace || !metadata.namespace || metadata.namespace === namespace;
}

export class Stores {
  constructor(
    private readonly objects: readonly Manifest[],
    private readonly namespace: string | undefined,
  ) {}

  /** Its content by key, as text. Undefined if it is not in the input. */
  read({ kind, name }: StoreName): ReadonlyMap<string, string> | undefined {
    const object = this.objects.findLast((each) => each.kind === kind && isNamed(each, name, this.namespace));
    if (!object) return undefined;
    const [encoded, plain] = kind === 'Secret' ? [object.data, object.stringData] : [object.binaryData, object.data];
    const decoded = entriesOf(encoded).map(([key, value]): [string, string] => [
      key,
      new TextDecoder().decode(Buffer.from(value, 'base64')),
    ]);
    return new Map([...decoded, ...entriesOf(plain)]);
  }
}

function entriesOf(fields: unknown): [string, string][] {
  return Object.entries(isObject(fields) ? fields : {}).map(([key, value]) => [
    key,
    typeof value === 'string' || typeof value === 'boolean' ? String(value) : '',
  ]);
}
