/** The changes for each autoscaler in the input. The filter, the values file and the component all write these. */
import { causeOf } from '../lib/errors.ts';
import { type Manifest, manifestsOf, type Source } from './documents.ts';
import { CannotInject } from './errors.ts';
import { install, type Order, type Outcome } from './install.ts';
import { LIMITS } from './limits.ts';
import { isMadeFor, objectNameOf } from './objects.ts';
import { isNamed } from './stores.ts';
import { KINDS, type Workload, workloadOf } from './workload.ts';

export interface Plan {
  /** The autoscaler as it is in the input, and the same object with its types checked. */
  readonly object: Manifest;
  readonly workload: Workload;
  /** The objects of the input that an earlier run added. */
  readonly replaced: readonly Manifest[];
  readonly outcome: Outcome;
}

export function planGuards(input: readonly Source[], order: Order, lookup: readonly Source[]): Plan[] {
  const visible = visibleIn(input, lookup);
  return forEachAutoscaler(input, (workload) => install(workload, visible, order));
}

/** Of two objects of one name the later is read, so `lookup` can stand in for an encrypted one. */
export function visibleIn(input: readonly Source[], lookup: readonly Source[]): Manifest[] {
  return manifestsOf([...input, ...lookup]);
}

export function forEachAutoscaler(input: readonly Source[], change: (workload: Workload) => Outcome): Plan[] {
  const objects = manifestsOf(input);
  const plans: Plan[] = [];
  for (const [object, workload] of autoscalersIn(objects)) {
    about(workload, () => {
      const outcome = change(workload);
      const replaced = objects.filter((each) => isMadeFor(workload, each));
      const others = [
        ...objects.filter((each) => !replaced.includes(each)),
        ...plans.flatMap((each) => each.outcome.added),
      ];
      expectNoClash(workload, outcome.added, others);
      plans.push({ object, workload, replaced, outcome });
    });
  }
  return plans;
}

/** Runs a step, and puts the autoscaler's name before any error. */
export function about<T>(workload: Workload, step: () => T): T {
  try {
    return step();
  } catch (error) {
    const message = error instanceof CannotInject ? error.message : causeOf(error);
    throw new Error(`${titleOf(workload)}: ${message}`, { cause: error });
  }
}

export function notesOf(plans: readonly Plan[]): string[] {
  return plans.flatMap(({ workload, outcome }) => outcome.notes.map((note) => `${titleOf(workload)}: ${note}`));
}

export function titleOf({ kind, metadata }: Workload): string {
  return `${kind} ${metadata.name}`;
}

function autoscalersIn(objects: readonly Manifest[]): [Manifest, Workload][] {
  if (objects.length === 0) {
    throw new CannotInject('the input holds no manifest', "Pipe the autoscaler's manifests into inject");
  }
  const found = objects.flatMap((object): [Manifest, Workload][] => {
    const workload = workloadOf(object);
    return workload ? [[object, workload]] : [];
  });
  if (found.length === 0) {
    throw new CannotInject(
      'the input holds no autoscaler',
      `Give it a workload (${KINDS.join(', ')}) with a container whose image or command is cluster-autoscaler`,
    );
  }
  if (found.length > LIMITS.autoscalers) {
    throw new CannotInject(`the input holds over ${LIMITS.autoscalers} autoscalers`, 'Inject them in parts');
  }
  return found;
}

function expectNoClash(workload: Workload, added: readonly Manifest[], others: readonly Manifest[]): void {
  const name = objectNameOf(workload);
  const named = others.filter((other) => isNamed(other, name, workload.metadata.namespace ?? undefined));
  const clash = added.find(({ kind }) => named.some((other) => other.kind === kind));
  if (clash) {
    throw new CannotInject(
      `the guard needs the name ${name} for a ${String(clash.kind)}, and it is taken`,
      'Rename that object, and give each autoscaler once',
    );
  }
}
