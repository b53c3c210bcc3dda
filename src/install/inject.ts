/** Manifests in, manifests out: with a guard beside each autoscaler, or without. */
import { type Manifest, type Source, writeDocuments } from './documents.ts';
import { CannotInject } from './errors.ts';
import { install, type Order, uninstall } from './install.ts';
import { forEachAutoscaler, notesOf, type Plan, visibleIn } from './plan.ts';
import type { Workload } from './workload.ts';

export interface Result {
  readonly output: string;
  /** For standard error. */
  readonly notes: readonly string[];
}

/** `lookup` holds further ConfigMaps and Secrets, which are read and not written out. */
export function inject(input: readonly Source[], order: Order, lookup: readonly Source[] = []): Result {
  const visible = visibleIn(input, lookup);
  const plans = forEachAutoscaler(input, (workload) => {
    expectUnmanaged(workload);
    return install(workload, visible, order);
  });
  return written(input, plans);
}

export function remove(input: readonly Source[]): Result {
  return written(input, forEachAutoscaler(input, uninstall));
}

function written(input: readonly Source[], plans: readonly Plan[]): Result {
  const changes = new Map<Manifest, Manifest | undefined>();
  for (const { object, replaced, outcome } of plans) {
    for (const made of replaced) changes.set(made, undefined);
    changes.set(object, outcome.workload);
  }
  const added = plans.flatMap(({ outcome }) => outcome.added);
  return { output: writeDocuments(input, changes, added), notes: notesOf(plans) };
}

/** The tool that owns a live object would fail on the change, or undo the route and leave a guard that sees no call. */
function expectUnmanaged({ metadata: { uid, annotations, labels } }: Workload): void {
  if (!uid) return;
  const manager =
    ((annotations?.['argocd.argoproj.io/tracking-id'] || labels?.['argocd.argoproj.io/instance']) && 'Argo CD') ||
    ((labels?.['kustomize.toolkit.fluxcd.io/name'] || labels?.['helm.toolkit.fluxcd.io/name']) && 'Flux') ||
    (annotations?.['meta.helm.sh/release-name'] && 'Helm');
  if (!manager) return;
  throw new CannotInject(
    `${manager} manages it, and its next upgrade would fail or undo a change made with kubectl`,
    'For the chart, pipe helm template into inject --helm-values FILE. For other manifests, pipe their source into inject --kustomize DIR',
  );
}
