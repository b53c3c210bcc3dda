/** A container's environment, as far as the manifests show it. */
import { textAt } from '../transport/json.ts';
import { CannotInject, SHOW_FINAL, SHOW_IT } from './errors.ts';
import { LIMITS } from './limits.ts';
import { ifFinal, type StoreName, type Stores } from './stores.ts';
import type { Container, EnvVar } from './workload.ts';

const REFERENCE = /\$\$|\$\(([^()]+)\)/g;

/** Text, or where it will come from and what would let `inject` see it. */
export type Value =
  { readonly value: string } | { readonly value: undefined; readonly origin: string; readonly wayOut: string };

/** `entry` gives another container the same value, without copying a secret out of its Secret. */
export type Variable = Value & { readonly entry: EnvVar };

/** Throws if the value is unknown. `subject` names it in the error. */
export function known(subject: string, found: Value): string {
  if (found.value !== undefined) return found.value;
  throw new CannotInject(`${subject} comes from ${found.origin}, which inject cannot see`, found.wayOut);
}

export class Variables {
  /** The sources in `envFrom` that are not in the input, and so may set any variable. */
  readonly unseenSources: string[] = [];
  /** In the order of definition. */
  private readonly known = new Map<string, Variable>();

  constructor(
    { env, envFrom }: Container,
    private readonly stores: Stores,
  ) {
    for (const { prefix, configMapRef, secretRef } of envFrom ?? []) {
      const store = storeOf(configMapRef, secretRef);
      const content = store && stores.read(store);
      if (store && !content) this.unseenSources.push(`${store.kind} ${store.name}`);
      for (const key of content?.keys() ?? []) {
        const valueFrom = configMapRef
          ? { configMapKeyRef: { name: configMapRef.name, key } }
          : { secretKeyRef: secretRef && { name: secretRef.name, key } };
        this.define({ name: (prefix ?? '') + key, valueFrom });
      }
    }
    for (const entry of env ?? []) this.define(entry);
  }

  /** The first of these that is set and not empty. */
  get(...names: string[]): Variable | undefined {
    return names.map((name) => this.known.get(name)).find((variable) => variable && variable.value !== '');
  }

  /** As `get`, for a value that the route depends on. */
  need(...names: string[]): string | undefined {
    const variable = this.get(...names);
    return variable && known(variable.entry.name, variable);
  }

  /** The entries that define these variables, after those that they refer to. */
  entriesFor(wanted: (name: string) => boolean): EnvVar[] {
    const referred = new Set<string | undefined>();
    const entries: EnvVar[] = [];
    for (const { entry } of [...this.known.values()].toReversed()) {
      if (!wanted(entry.name) && !referred.has(entry.name)) continue;
      entries.unshift(entry);
      for (const [, name] of (entry.value ?? '').matchAll(REFERENCE)) referred.add(name);
    }
    return entries;
  }

  /** The entries that define each `$(NAME)` in these texts. */
  entriesIn(texts: readonly string[]): EnvVar[] {
    const names = new Set(texts.flatMap((text) => [...text.matchAll(REFERENCE)].map(([, name]) => name)));
    return this.entriesFor((name) => names.has(name));
  }

  /** Replaces each `$(NAME)` as the kubelet would. */
  expand(text: string): Value {
    if (ifFinal(text) === undefined) {
      return {
        value: undefined,
        origin: 'a placeholder',
        wayOut: 'Give inject the manifests with that value filled in',
      };
    }
    const used: Variable[] = [];
    let length = text.length;
    const value = text.replace(REFERENCE, (whole, name: string | undefined) => {
      if (name === undefined) return '$';
      const variable = this.known.get(name);
      if (variable) used.push(variable);
      length += variable?.value?.length ?? 0;
      if (length > LIMITS.valueLength) {
        throw new CannotInject(`$(${name}) makes a value of over ${LIMITS.valueLength} characters`, 'Shorten it');
      }
      return variable?.value ?? whole;
    });
    return used.find((variable) => variable.value === undefined) ?? { value };
  }

  private define(entry: EnvVar): void {
    const found = entry.valueFrom ? this.lookUp(entry.valueFrom) : this.expand(entry.value ?? '');
    if (!found) return;
    this.known.delete(entry.name);
    this.known.set(entry.name, { ...found, entry });
    if (this.known.size > LIMITS.variables) {
      throw new CannotInject(`the autoscaler has over ${LIMITS.variables} variables`, 'Remove some');
    }
  }

  /** Undefined for an optional key that is absent, which sets no variable. */
  private lookUp(source: NonNullable<EnvVar['valueFrom']>): Value | undefined {
    const store = storeOf(source.configMapKeyRef, source.secretKeyRef);
    const reference = source.configMapKeyRef ?? source.secretKeyRef;
    if (!store || !reference) {
      const { namespace } = this.stores;
      if (namespace && textAt(source, 'fieldRef', 'fieldPath') === 'metadata.namespace') return { value: namespace };
      return { value: undefined, origin: 'a field of the running pod', wayOut: 'Write the value out' };
    }
    const content = this.stores.read(store);
    const value = content?.get(reference.key);
    if (value !== undefined) return { value };
    const origin = `${store.kind} ${store.name}`;
    if (!content) return { value, origin, wayOut: SHOW_IT };
    if (content.has(reference.key)) return { value, origin: `an encrypted or templated ${origin}`, wayOut: SHOW_FINAL };
    if (/^(true|yes|on|y)$/i.test(String(reference.optional))) return undefined;
    return { value, origin: `the missing key ${reference.key} of ${origin}`, wayOut: 'Add that key' };
  }
}

type Reference = { readonly name: string } | null | undefined;

function storeOf(configMap: Reference, secret: Reference): StoreName | undefined {
  if (configMap) return { kind: 'ConfigMap', name: configMap.name };
  return secret ? { kind: 'Secret', name: secret.name } : undefined;
}
