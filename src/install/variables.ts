/** A container's environment, as far as the manifests show it. */
import { CannotInject, SHOW_IT } from './errors.ts';
import { LIMITS } from './limits.ts';
import type { StoreName, Stores } from './stores.ts';
import type { Container, EnvVar } from './workload.ts';

const REFERENCE = /\$\$|\$\(([^()]+)\)/g;

export interface Variable {
  /** Gives another container the same value, without copying a secret out of its Secret. */
  readonly entry: EnvVar;
  /** Undefined if only the cluster knows it. */
  readonly value: string | undefined;
  /** Where the value is kept, for messages. */
  readonly origin: string;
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
    if (variable && variable.value === undefined) {
      throw new CannotInject(`${variable.entry.name} comes from ${variable.origin}, which inject cannot see`, SHOW_IT);
    }
    return variable?.value;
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

  /** Replaces each `$(NAME)` as the kubelet would. */
  expand(text: string): Omit<Variable, 'entry'> {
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
    const unseen = used.find((variable) => variable.value === undefined);
    return unseen ? { value: undefined, origin: unseen.origin } : { value, origin: 'the manifest' };
  }

  private define(entry: EnvVar): void {
    const { configMapKeyRef, secretKeyRef } = entry.valueFrom ?? {};
    const store = storeOf(configMapKeyRef, secretKeyRef);
    const stored = {
      value: store && this.stores.read(store)?.get((configMapKeyRef ?? secretKeyRef)?.key ?? ''),
      origin: store ? `${store.kind} ${store.name}` : 'a field of the running pod',
    };
    const variable = { entry, ...(entry.valueFrom ? stored : this.expand(entry.value ?? '')) };
    this.known.delete(entry.name);
    this.known.set(entry.name, variable);
    if (this.known.size > LIMITS.variables) {
      throw new CannotInject(`the autoscaler has over ${LIMITS.variables} variables`, 'Remove some');
    }
  }
}

type Reference = { readonly name: string } | null | undefined;

function storeOf(configMap: Reference, secret: Reference): StoreName | undefined {
  if (configMap) return { kind: 'ConfigMap', name: configMap.name };
  return secret ? { kind: 'Secret', name: secret.name } : undefined;
}
