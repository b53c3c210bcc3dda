/** The ConfigMaps and Secrets that `inject` can see in the autoscaler's namespace. */
import { isObject } from '../transport/json.ts';
import type { Manifest } from './documents.ts';

/** A value that SOPS has encrypted, or one that Flux or envsubst will fill in. */
const NOT_FINAL = /^ENC\[\w+,data:|\$\{[^{}]+\}/;
const BASE64 = /^[\w+/=\s-]*$/;

export interface StoreName {
  readonly kind: 'ConfigMap' | 'Secret';
  readonly name: string;
}

/** Text by key. Undefined for a key whose final value is not in the input. */
export type Content = ReadonlyMap<string, string | undefined>;

/** The text, unless another tool will replace it before it reaches the cluster. */
export function ifFinal(text: string): string | undefined {
  return NOT_FINAL.test(text) ? undefined : text;
}

/** An object without a namespace goes wherever the others are applied, so it matches any. */
export function isNamed({ metadata }: Manifest, name: string, namespace: string | undefined): boolean {
  if (!isObject(metadata) || metadata.name !== name) return false;
  return !namespace || !metadata.namespace || metadata.namespace === namespace;
}

export class Stores {
  constructor(
    private readonly objects: readonly Manifest[],
    readonly namespace: string | undefined,
  ) {}

  /** Undefined if it is not in the input. */
  read({ kind, name }: StoreName): Content | undefined {
    const object = this.objects.findLast((each) => each.kind === kind && isNamed(each, name, this.namespace));
    if (!object) return undefined;
    const [encoded, plain] = kind === 'Secret' ? [object.data, object.stringData] : [object.binaryData, object.data];
    return new Map([...entriesOf(encoded, fromBase64), ...entriesOf(plain, ifFinal)]);
  }
}

/** Ciphertext and placeholders are not base64. */
function fromBase64(text: string): string | undefined {
  return BASE64.test(text) ? new TextDecoder().decode(Buffer.from(text, 'base64')) : undefined;
}

function entriesOf(fields: unknown, read: (text: string) => string | undefined): [string, string | undefined][] {
  return Object.entries(isObject(fields) ? fields : {}).map(([key, value]) => [
    key,
    read(typeof value === 'string' || typeof value === 'boolean' ? String(value) : ''),
  ]);
}
