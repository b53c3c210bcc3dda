/** What the manifests say of one autoscaler: its version, flags, variables and files. */
import { posix } from 'node:path';
import { CannotInject, SHOW_FINAL, SHOW_IT } from './errors.ts';
import { findFlag } from './flags.ts';
import type { Stores } from './stores.ts';
import { known, Variables } from './variables.ts';
import { autoscalerIn, type Container, type Mount, type Template, type Volume } from './workload.ts';

/** Release 1.`minor`.`patch`. */
export interface Version {
  readonly minor: number;
  readonly patch: number;
}

/** A file's content, or why `inject` cannot read it and what would help. */
export type MountedFile =
  | { readonly text: string; readonly secret: boolean; readonly isAbsent?: undefined }
  | {
      readonly text?: undefined;
      readonly unseen: string;
      readonly wayOut: string;
      /** The manifests show that its volume has no such file. */
      readonly isAbsent?: boolean;
    };

export class Autoscaler {
  readonly container: Container;
  readonly variables: Variables;

  constructor(
    readonly template: Template,
    private readonly stores: Stores,
  ) {
    this.container = autoscalerIn(template);
    this.variables = new Variables(this.container, stores);
  }

  /** From the image's tag. A vendor's suffix does not matter, but a pre-release may lack what the release has. */
  get version(): Version | undefined {
    const tag = /:v?1\.(\d+)\.(\d+)(?![\d.]|-?(alpha|beta|rc))[^/]*$/.exec(this.container.image ?? '');
    return tag ? { minor: Number(tag[1]), patch: Number(tag[2]) } : undefined;
  }

  /** Undefined if the flag is absent or empty. */
  flag(name: string, isSwitch = false): string | undefined {
    const value = known(`--${name}`, this.variables.expand(findFlag(this.container, name, isSwitch)?.value ?? ''));
    if (value.includes('$(')) {
      throw new CannotInject(`--${name} comes from a variable that inject cannot see`, `${SHOW_IT}, or spell it out`);
    }
    return value || undefined;
  }

  /** As `flag`, for a value that the guard only repeats. One that only the running pod knows stays as it is written. */
  flagToRepeat(name: string): string | undefined {
    const written = findFlag(this.container, name)?.value ?? '';
    return this.variables.expand(written).value === undefined ? written : this.flag(name);
  }

  /** The innermost mount that holds a path. */
  mountOf(path: string): Mount | undefined {
    return (this.container.volumeMounts ?? [])
      .filter(({ mountPath }) => isInside(path, mountPath))
      .toSorted((a, b) => b.mountPath.length - a.mountPath.length)[0];
  }

  volumeOf(mount: Mount | undefined): Volume | undefined {
    return this.template.spec.volumes?.find(({ name }) => name === mount?.name);
  }

  /** The file that `--cloud-config` names, if the flag is set. */
  cloudConfig(): MountedFile | undefined {
    const path = this.flag('cloud-config');
    return path === undefined ? undefined : this.file(path, 'the cloud config');
  }

  /** `role` names the file in messages. */
  file(path: string, role = 'the file'): MountedFile {
    const mount = this.mountOf(path);
    const volume = this.volumeOf(mount);
    const inVolume = posix.join(mount?.subPath ?? '', posix.relative(absolute(mount?.mountPath ?? ''), absolute(path)));
    const unseen = `inject cannot see ${role} ${path}`;
    const lacking: string[] = [];
    let isAbsent = Boolean(volume) && !mount?.subPathExpr;
    for (const { configMap, secret } of volume?.projected?.sources ?? (volume ? [volume] : [])) {
      const source = configMap ?? secret;
      if (!source) isAbsent = false;
      const key = source?.items?.length ? source.items.find((item) => item.path === inVolume)?.key : inVolume;
      if (!source || key === undefined) continue;
      const store = { kind: configMap ? 'ConfigMap' : 'Secret', name: source.secretName ?? source.name ?? '' } as const;
      const content = this.stores.read(store);
      const text = content?.get(key);
      if (text !== undefined) return { text, secret: !configMap };
      const place = `the key ${key} of ${store.kind} ${store.name}`;
      if (content?.has(key)) return { unseen: `${unseen}: ${place} is encrypted or templated`, wayOut: SHOW_FINAL };
      // An empty one is there for a controller to fill, as cert-manager does.
      if (!content?.size) isAbsent = false;
      lacking.push(place);
    }
    return lacking.length > 0
      ? { unseen: `${unseen}: the input lacks ${lacking.join(' or ')}`, wayOut: SHOW_IT, isAbsent }
      : { unseen: `${unseen}: it is in no ConfigMap or Secret`, wayOut: 'Mount it from one in the input', isAbsent };
  }
}

/** The autoscaler's image works in the root folder. */
export function absolute(path: string): string {
  return posix.resolve('/', path);
}

export function isInside(path: string, folder: string): boolean {
  return `${absolute(path)}/`.startsWith(posix.join(absolute(folder), '/'));
}
