/** Stands in for the kubelet: runs a pod's containers as processes, with its volumes in a folder. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Defer } from './outside.ts';

/** `objects` holds the ConfigMaps and Secrets. `edit` changes each file and variable on its way to a process. */
export function podOf(spec: any, objects: any[], folder: string, defer: Defer, edit: (text: string) => string) {
  const dataOf = (kind: string, name: string): Record<string, string> => {
    const { data } = objects.find((each) => each.kind === kind && each.metadata.name === name);
    return Object.fromEntries(
      Object.entries<string>(data).map(([key, text]) => [key, kind === 'Secret' ? atob(text) : text]),
    );
  };
  for (const { name, configMap, secret } of spec.volumes) {
    mkdirSync(join(folder, name));
    const files = configMap ? dataOf('ConfigMap', configMap.name) : secret ? dataOf('Secret', secret.secretName) : {};
    for (const [key, text] of Object.entries(files)) writeFileSync(join(folder, name, key), edit(text));
  }

  /** The process inherits nothing, and a path leads to a volume only if this container mounts it. Temporary files stay. */
  return function start(container: any, [program, ...script]: [string, ...string[]], words: string[]) {
    const env: Record<string, string> = {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'test',
      XDG_STATE_HOME: join(folder, 'state'),
    };
    const known = (name: string) => (name === 'KUBERNETES_SERVICE_HOST' ? '127.0.0.1' : env[name]!);
    const resolve = (text: string) =>
      text
        .replace(/\$\((\w+)\)/g, (_, name) => known(name))
        .replace(/(?<=^|=)\/[^:]*$/, (path) => {
          const mount = container.volumeMounts.find(({ mountPath }: any) => `${path}/`.startsWith(`${mountPath}/`));
          return mount && !path.startsWith(tmpdir())
            ? join(folder, mount.name, path.slice(mount.mountPath.length))
            : path;
        });
    for (const { name, value, valueFrom } of container.env ?? []) {
      const key = valueFrom?.secretKeyRef;
      env[name] = key ? dataOf('Secret', key.name)[key.key]! : valueFrom ? 'pod' : resolve(edit(value));
    }
    const file = join(folder, `${container.name}.log`);
    const log = openSync(file, 'w');
    const child = spawn(program, [...script, ...words.map(resolve)], { env, stdio: ['ignore', log, log] });
    closeSync(log);
    const exited = once(child, 'close');
    defer(() => (child.kill('SIGKILL'), exited));
    return { child, lines: () => readFileSync(file, 'utf8').split('\n').slice(0, -1) };
  };
}
