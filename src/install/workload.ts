/** The parts of a Deployment that `inject` reads or changes, and how it tells the autoscaler from other programs. */
import * as z from 'zod';
import { isObject, listAt } from '../transport/json.ts';
import type { Manifest } from './documents.ts';
import { CannotInject } from './errors.ts';

export const KINDS: readonly string[] = ['Deployment', 'StatefulSet', 'DaemonSet'];

const text = z.string().nullish();
const texts = z.record(z.string(), z.string().nullable()).nullish();
const keyRef = z.looseObject({ name: z.string(), key: z.string() }).nullish();
const wholeRef = z.looseObject({ name: z.string() }).nullish();
const keyToPath = z.array(z.looseObject({ key: z.string(), path: z.string() })).nullish();
const files = z.looseObject({ name: text, secretName: text, items: keyToPath }).nullish();

export const envVar = z.looseObject({
  name: z.string(),
  value: text,
  valueFrom: z.looseObject({ configMapKeyRef: keyRef, secretKeyRef: keyRef }).nullish(),
});
const envFrom = z.looseObject({ prefix: text, configMapRef: wholeRef, secretRef: wholeRef });
const mount = z.looseObject({ name: z.string(), mountPath: z.string(), subPath: text, subPathExpr: text });
const securityContext = z.looseObject({}).nullish();
const volume = z.looseObject({
  name: z.string(),
  configMap: files,
  secret: files,
  projected: z.looseObject({ sources: z.array(z.looseObject({ configMap: files, secret: files })) }).nullish(),
});
const container = z.looseObject({
  name: z.string(),
  image: text,
  command: z.array(z.string()).nullish(),
  args: z.array(z.string()).nullish(),
  env: z.array(envVar).nullish(),
  envFrom: z.array(envFrom).nullish(),
  ports: z.array(z.looseObject({ name: text, containerPort: z.unknown() })).nullish(),
  volumeMounts: z.array(mount).nullish(),
  securityContext,
});
const template = z.looseObject({
  metadata: z.looseObject({ labels: texts, annotations: texts }),
  spec: z.looseObject({
    serviceAccountName: text,
    serviceAccount: text,
    securityContext,
    initContainers: z.array(container).nullish(),
    containers: z.array(container),
    volumes: z.array(volume).nullish(),
  }),
});
const workload = z.looseObject({
  kind: z.string(),
  metadata: z.looseObject({ name: z.string(), namespace: text, labels: texts, annotations: texts }),
  spec: z.looseObject({ selector: z.looseObject({}), template }),
});

export type EnvVar = z.infer<typeof envVar>;
export type EnvFrom = z.infer<typeof envFrom>;
export type Mount = z.infer<typeof mount>;
export type Volume = z.infer<typeof volume>;
export type Container = z.infer<typeof container>;
export type Template = z.infer<typeof template>;
export type Workload = z.infer<typeof workload>;

/** A mirror may put its own prefix before the name, and a single-architecture image has a suffix. */
const IMAGE = /(^|[/_-])cluster-autoscaler(-(amd64|arm64|s390x))?(:[^/]*|@.*)?$/;
/** The program as a word of the command, or inside a shell's script. */
const PROGRAM = /^cluster-autoscaler(\s|$)|(^|\s)(exec |[\w./-]{0,200}\/)cluster-autoscaler(\s|$)/;

export function isAutoscaler({ image, command, args }: Manifest): boolean {
  if (typeof image === 'string' && IMAGE.test(image)) return true;
  const words: unknown[] = [command, args].flat();
  const runs = (word: unknown): boolean => typeof word === 'string' && PROGRAM.test(word);
  // Further on, the name could be any program's argument, unless the autoscaler's own flag is there too.
  return runs(words[0]) || (words.some(runs) && words.some((word) => /--cloud[-_]provider/.test(String(word))));
}

export function autoscalerIn({ spec }: Template): Container {
  const [found, second] = spec.containers.filter(isAutoscaler);
  if (found && !second) return found;
  throw new CannotInject('more than one container of the pod is an autoscaler', 'Give each a pod of its own');
}

/** Undefined for any object that does not run the autoscaler. A Deployment's ReplicaSets and Pods follow it. */
export function workloadOf(object: Manifest): Workload | undefined {
  const containers = listAt(object, 'spec', 'template', 'spec', 'containers');
  if (!KINDS.includes(String(object.kind)) || !containers.filter(isObject).some(isAutoscaler)) return undefined;
  const { data, error } = workload.safeParse(object);
  if (data) return data;
  const problems = error.issues.slice(0, 3).map(({ path, message }) => `${path.join('.')} (${message})`);
  throw new CannotInject(
    `the autoscaler's ${String(object.kind)} is not valid at ${problems.join(', ')}`,
    'Correct the manifest',
  );
}

export function withTemplate(object: Workload, next: Template): Workload {
  return { ...object, spec: { ...object.spec, template: next } };
}
