/** Puts the guard and its route into a pod template, and takes them out again. */
import { createHash } from 'node:crypto';
import { absolute, type Autoscaler } from './autoscaler.ts';
import { CannotInject } from './errors.ts';
import { findFlag, withWord, wordsOf } from './flags.ts';
import { RECEIPT, type Receipt } from './receipt.ts';
import { type Route, ROUTE_FOLDER } from './routes/route.ts';
import { SIDECAR, type Sidecar } from './sidecar.ts';
import { type Container, type EnvVar, isAutoscaler, type Mount, type Template, type Volume } from './workload.ts';

const LOOPBACK_URL = /^http:\/\/(127\.[\d.]+|localhost|\[::1\]):\d+\/?$/i;

/** The guard's container keeps the value that the autoscaler's variable NAME had as ORIGINAL_NAME, and does not read it. */
const ORIGINAL = 'ORIGINAL_';

export interface Addition extends Pick<Receipt, 'choices' | 'derived'> {
  readonly route: Route;
  readonly sidecar: Sidecar;
  /** The ConfigMap or Secret with the route's files. */
  readonly filesName: string;
}

export function addGuard({ template, container }: Autoscaler, addition: Addition): Template {
  const { metadata, spec } = template;
  const { route, sidecar, filesName, choices, derived } = addition;
  const { files, variables = {}, annotations = {} } = route;
  const volumes: Volume[] = [...sidecar.volumes, ...(route.volumes ?? [])];
  const mounts: Mount[] = [...(route.mounts ?? [])];
  if (files) {
    const source = files.secret ? { secret: { secretName: filesName } } : { configMap: { name: filesName } };
    volumes.push({ name: 'guard-route', ...source });
    mounts.push({ name: 'guard-route', mountPath: ROUTE_FOLDER, readOnly: true });
  }
  expectFree(template, container, volumes, mounts);

  const flagged = files && withCloudConfig(container, `${ROUTE_FOLDER}/${files.cloudConfig}`);
  const routed: Container = {
    ...(flagged?.container ?? container),
    ...(route.variables && { env: withVariables(container.env ?? [], variables) }),
    ...(mounts.length > 0 && { volumeMounts: [...(container.volumeMounts ?? []), ...mounts] }),
  };
  const replaced = Object.entries(before(variables, (name) => container.env?.findLast((entry) => entry.name === name)));
  const moved = replaced.flatMap(([, entry]) => (entry?.value ? entry : []));
  const originals = moved.map((entry) => ({ ...entry, name: ORIGINAL + entry.name }));
  const guard: Container = { ...sidecar.container, env: [...(sidecar.container.env ?? []), ...originals] };
  const receipt: Receipt = {
    choices,
    derived,
    variables: Object.fromEntries(replaced.filter(([, entry]) => !entry?.value)),
    moved: moved.length > 0 ? moved.map(({ name }) => name) : undefined,
    annotations: before(annotations, (name) => metadata.annotations?.[name]),
    written:
      route.variables && Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, digestOf(value)])),
    word: flagged?.word,
    remembered: route.remembered,
    volumes: volumes.map(({ name }) => name),
    blanks: blanksOf(template, container),
    checksum: files && digestOf(files.content),
  };
  return {
    ...template,
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations, [RECEIPT]: canonical(receipt) } },
    spec: {
      ...spec,
      // Last, because an init container of the user's may write a file that the guard reads.
      initContainers: [...(spec.initContainers ?? []), guard],
      containers: spec.containers.map((each) => (each === container ? routed : each)),
      volumes: [...(spec.volumes ?? []), ...volumes],
    },
  };
}

export function removeGuard(template: Template, receipt: Receipt): Template {
  const { metadata, spec } = template;
  const isUsers = ({ name }: { name: string }): boolean => !receipt.volumes.includes(name);
  /** Sets a list or a map. An empty one is spelled as it was before, which is mostly not at all. */
  const put = <T extends object>(object: T, key: keyof T & string, value: object): T => {
    const next = Object.keys(value).length > 0 ? value : receipt.blanks[key];
    const result = { ...object, [key]: next };
    if (next === undefined) Reflect.deleteProperty(result, key);
    return result;
  };
  const originals = originalsOf(template, receipt);
  const unroute = (container: Container): Container => {
    const entries = container.env ?? [];
    const env = entries.flatMap((entry, index) => {
      const ours = Object.hasOwn(originals, entry.name) && index === lastIndexOf(entries, entry.name);
      return ours && !isEdited(entry, receipt) ? (originals[entry.name] ?? []) : entry;
    });
    const index = receipt.word ? wordsOf(container).lastIndexOf(receipt.word.now) : -1;
    const unflagged = index < 0 ? container : withWord(container, index, receipt.word?.was);
    return put(put(unflagged, 'env', env), 'volumeMounts', (container.volumeMounts ?? []).filter(isUsers));
  };

  const ours = { ...receipt.annotations, [RECEIPT]: null };
  const annotations = Object.entries({ ...metadata.annotations, ...ours }).filter(
    ([name, value]) => value !== null || !Object.hasOwn(ours, name),
  );
  const containers = spec.containers.map((each) => (isAutoscaler(each) ? unroute(each) : each));
  const initContainers = (spec.initContainers ?? []).filter(({ name }) => name !== SIDECAR);
  const volumes = (spec.volumes ?? []).filter(isUsers);
  return {
    ...template,
    metadata: put(metadata, 'annotations', Object.fromEntries(annotations)),
    spec: put(put({ ...spec, containers }, 'initContainers', initContainers), 'volumes', volumes),
  };
}

/** What each variable that the route set was before. */
function originalsOf({ spec }: Template, { variables, moved = [] }: Receipt): Receipt['variables'] {
  const guard = spec.initContainers?.find(({ name }) => name === SIDECAR);
  const kept = moved.map((name): [string, EnvVar] => {
    const entry = guard?.env?.find((each) => each.name === ORIGINAL + name);
    if (entry) return [name, { ...entry, name }];
    throw new CannotInject(
      `the guard's variable ${ORIGINAL}${name} is gone, and it held the autoscaler's own ${name}`,
      'Put it back, or start again from the manifests without the guard',
    );
  });
  return { ...variables, ...Object.fromEntries(kept) };
}

/** A variable that was changed since is the user's again, unless it still leads to the guard on some loopback port. */
function isEdited({ name, value }: EnvVar, { written }: Receipt): boolean {
  const digest = written?.[name];
  return digest !== undefined && digest !== digestOf(value ?? '') && !LOOPBACK_URL.test(value ?? '');
}

function digestOf(value: string | object): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);
}

function expectFree({ spec }: Template, container: Container, volumes: Volume[], mounts: Mount[]): void {
  const volume = volumes.find(({ name }) => spec.volumes?.some((own) => own.name === name));
  if (volume) throw new CannotInject(`the pod has a volume named ${volume.name}, as the guard does`, 'Rename yours');
  const paths = (container.volumeMounts ?? []).map(({ mountPath }) => absolute(mountPath));
  const mount = mounts.find(({ mountPath }) => paths.includes(absolute(mountPath)));
  if (mount) throw new CannotInject(`the route needs the mount path ${mount.mountPath}`, 'Mount yours elsewhere');
}

function withCloudConfig(container: Container, path: string): { container: Container; word: Receipt['word'] } {
  const words = wordsOf(container);
  const { index, prefix } = findFlag(container, 'cloud-config') ?? { index: words.length, prefix: '--cloud-config=' };
  return { container: withWord(container, index, prefix + path), word: { now: prefix + path, was: words[index] } };
}

function withVariables(entries: readonly EnvVar[], variables: Readonly<Record<string, string>>): EnvVar[] {
  const env = [...entries];
  for (const [name, value] of Object.entries(variables)) {
    const index = lastIndexOf(env, name);
    // Without the null, `kubectl apply` can merge the new value into the old entry, and an entry may not have both.
    env[index < 0 ? env.length : index] = { name, value, ...(env[index]?.valueFrom && { valueFrom: null }) };
  }
  return env;
}

function lastIndexOf(entries: readonly EnvVar[], name: string): number {
  return entries.findLastIndex((entry) => entry.name === name);
}

function before<T>(changed: object, read: (name: string) => T | null | undefined): Record<string, T | null> {
  return Object.fromEntries(Object.keys(changed).map((name) => [name, read(name) ?? null]));
}

function blanksOf({ metadata, spec }: Template, { env, volumeMounts }: Container): Receipt['blanks'] {
  const { initContainers, volumes } = spec;
  const fields = { annotations: metadata.annotations, initContainers, volumes, env, volumeMounts };
  const blanks: Receipt['blanks'] = {};
  for (const [name, value] of Object.entries(fields)) {
    if (value === null) blanks[name] = null;
    else if (value && Object.keys(value).length === 0) blanks[name] = Array.isArray(value) ? [] : {};
  }
  return blanks;
}

/** With sorted keys: another order would be another pod template, and restart the autoscaler for nothing. */
function canonical(receipt: Receipt): string {
  return JSON.stringify(receipt, (_key, value: unknown) =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
}
