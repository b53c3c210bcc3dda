/** What the manifests say of one autoscaler: its version, flags, variables and files. */
import { posix } from 'node:path';
import { CannotInject, SHOW_IT } from './errors.ts';
import { findFlag } from './flags.ts';
import type { Stores } from './stores.ts';
import { Variables } from './variables.ts';
import { type Container, isAutoscaler, type Mount, type Template } from './workload.ts';

/** Release 1.`minor`.`patch`. */
export interface Version {
  readonly minor: number;
  readonly patch: number;
}

/** A file's content, or why `inject` cannot read it and what would help. */
export type MountedFile =
  | { readonly text: string; readonly secret: boolean }
  | { readonly text?: undefined; readonly unseen: string; readonly wayOut: string };

export class Autoscaler {
  readonly container: Container;
  readonly variables: Variables;

  constructor(
    readonly template: Template,
    private readonly stores: Stores,
  ) {
    const [container, second] = template.spec.containers.filter(isAutoscaler);
    if (!container || second) {
      throw new CannotInject('more than one container of the pod is an autoscaler', 'Give each a pod of its own');
    }
    this.container = container;
    this.variables = new Variables(container, stores);
  }

  /** From the image's tag. A vendor's suffix does not matter, but a pre-release may lack what the release has. */
  get version(): Version | undefined {
    const tag = /:v?1\.(\d+)\.(\d+)(?![\d.]|-?(alpha|beta|rc))[^/]*$/.exec(this.container.image ?? '');
    return tag ? { minor: Number(tag[1]), patch: Number(tag[2]) } : undefined;
  }

  /** Undefined if the flag is absent or empty. */
  flag(name: string, isSwitch = false): string | undefined {
    const { value, origin } = this.variables.expand(findFlag(this.container, name, isSwitch)?.value ?? '');
    if (value === undefined || value.includes('$(')) {
      const from = value === undefined ? origin : 'a variable';
      throw new CannotInject(`--${name} comes from ${from}, which inject cannot see`, `${SHOW_IT}, or spell it out`);
    }
    return value || undefined;
  }

  /** The innermost mount that holds a path. */
  mountOf(path: string): Mount | undefined {
    return (this.container.volumeMounts ?? [])
      .filter(({ mountPath }) => isInside(path, mountPath))
      .toSorted((a, b) => b.mountPath.length - a.mountPath.length)[0];
  }

  /** The file that `--cloud-config` names, if the flag is set. */
  cloudConfig(): MountedFile | undefined {
    const path = this.flag('cloud-config');
    if (path === undefined) return undefined;
    const mount = this.mountOf(path);
    const volume = this.template.spec.volumes?.find(({ name }) => name === mount?.name);
    const inVolume = posix.join(mount?.subPath ?? '', posix.relative(absolute(mount?.mountPath ?? ''), absolute(path)));
    const lacking: string[] = [];
    for (const { configMap, secret } of volume?.projected?.sources ?? (volume ? [volume] : [])) {
      const source = configMap ?? secret;
      const key = source?.items?.length ? source.items.find((item) => item.path === inVolume)?.key : inVolume;
      if (!source || key === undefined) continue;
      const store = { kind: configMap ? 'ConfigMap' : 'Secret', name: source.secretName ?? source.name ?? '' } as const;
      const text = this.stores.read(store)?.get(key);
      if (text !== undefined) return { text, secret: !configMap };
      lacking.push(`the key ${key} of ${store.kind} ${store.name}`);
    }
    const unseen = `inject cannot see the cloud config ${path}`;
    return lacking.length > 0
      ? { unseen: `${unseen}: the input lacks ${lacking.join(' or ')}`, wayOut: SHOW_IT }
      : { unseen: `${unseen}: it is in no ConfigMap or Secret`, wayOut: 'Mount it from one that is in the input' };
  }
}

/** The autoscaler's image works in the root folder. */
export function absolute(path: string): string {
  return posix.resolve('/', path);
}

export function isInside(path: string, folder: string): boolean {
  return `${absolute(path)}/`.startsWith(posix.join(absolute(folder), '/'));
}
