/** `inject --kustomize`: a plan as a Kustomize component. */
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../transport/json.ts';
import type { Plan } from './plan.ts';
import { toYaml } from './rewrite.ts';
import { autoscalerIn } from './workload.ts';

export const COMPONENT_HEADER =
  "# Written by capacity-guard inject --kustomize. Write it again whenever the autoscaler's manifests change.\n";

const OBJECTS = 'objects.yaml';

/** One step of a JSON patch. A strategic merge would put the guard before the user's own init containers. */
interface Operation {
  readonly op: 'test' | 'add' | 'replace';
  readonly path: string;
  readonly value: unknown;
}

/** The component's files, by name. */
export function componentFiles(plans: readonly Plan[]): Record<string, string> {
  const added = plans.flatMap(({ outcome }) => outcome.added);
  const component = {
    apiVersion: 'kustomize.config.k8s.io/v1alpha1',
    kind: 'Component',
    ...(added.length > 0 && { resources: [OBJECTS] }),
    patches: plans.map((plan) => ({
      target: targetOf(plan, plans),
      patch: toYaml([
        ...routeTests(plan),
        ...operations(plan.outcome.unguarded, plan.outcome.workload.spec.template, '/spec/template'),
      ]),
    })),
  };
  return {
    'kustomization.yaml': COMPONENT_HEADER + toYaml(component),
    [OBJECTS]: COMPONENT_HEADER + added.map((object) => `---\n${toYaml(object)}`).join(''),
  };
}

/** Kustomize may set the namespace only after the component has run, so it is named only to tell two apart. */
function targetOf(plan: Plan, plans: readonly Plan[]): object {
  const { kind, metadata } = plan.workload;
  const hasTwin = plans.some((other) => other !== plan && other.workload.metadata.name === metadata.name);
  // Kustomize reads the name as a regular expression.
  return { kind, name: metadata.name.replaceAll('.', '\\.'), ...(hasTwin && { namespace: metadata.namespace }) };
}

/** With another region on AWS, or another version on these Azure routes, the autoscaler could go around the guard. */
function routeTests({ outcome: { route, unguarded } }: Plan): Operation[] {
  const container = autoscalerIn(unguarded);
  const path = `/spec/template/spec/containers/${unguarded.spec.containers.indexOf(container)}`;
  if (route === 'azure-endpoint' || route === 'azure-environment') {
    return [{ op: 'test', path: `${path}/image`, value: container.image }];
  }
  return (container.env ?? []).flatMap(({ name, value }, index): Operation[] =>
    route === 'aws' && name === 'AWS_REGION' && value
      ? [{ op: 'test', path: `${path}/env/${index}/value`, value }]
      : [],
  );
}

/** A patch goes by position. Its tests make the build fail if the manifests have changed in a way that it would damage. */
function operations(before: unknown, after: unknown, path: string): Operation[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (isObject(before) && isObject(after)) {
    return Object.keys(after).flatMap((key) =>
      operations(before[key], after[key], `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`),
    );
  }
  if (Array.isArray(before) && Array.isArray(after)) {
    return after.flatMap((item: unknown, index): Operation[] => {
      const old: unknown = before[index];
      if (index >= before.length) return [{ op: 'add', path: `${path}/-`, value: item }];
      if (isDeepStrictEqual(old, item)) return [];
      if (!path.endsWith('/containers')) return replacement(old, item, `${path}/${index}`);
      const name: Operation = { op: 'test', path: `${path}/${index}/name`, value: isObject(old) && old.name };
      return [name, ...operations(old, item, `${path}/${index}`)];
    });
  }
  return replacement(before, after, path);
}

/** A test for null passes where the field is absent. */
function replacement(before: unknown, after: unknown, path: string): Operation[] {
  return [
    { op: 'test', path, value: before ?? null },
    { op: before === undefined ? 'add' : 'replace', path, value: after },
  ];
}
