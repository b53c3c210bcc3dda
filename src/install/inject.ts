/** Manifests in, manifests out: with a guard beside each autoscaler, or without. */
import { causeOf } from '../lib/errors.ts';
import { type Manifest, manifestsOf, type Source, writeDocuments } from './documents.ts';
import { CannotInject } from './errors.ts';
import { install, type Order, type Outcome, uninstall } from './install.ts';
import { LIMITS } from './limits.ts';
import { isMadeFor, objectNameOf } from './objects.ts';
import { isNamed } from './stores.ts';
import { KINDS, type Workload, workloadOf } from './workload.ts';

export interface Result {
  readonly manifests: string;
  readonly notes: readonly string[];
}

/** `lookup` holds further ConfigMaps and Secrets, which are read and not written out. */
export function inject(input: readonly Source[], order: Order, lookup: readonly Source[] = []): Result {
  const visible = manifestsOf([...lookup, ...input]);
  return changeAutoscalers(input, (workload) => install(workload, visible, order));
}

export function remove(input: readonly Source[]): Result {
  return changeAutoscalers(input, uninstall);
}

function changeAutoscalers(input: readonly Source[], change: (workload: Workload) => Outcome): Result {
  const objects = manifestsOf(input);
  const changes = new Map<Manifest, Manifest | undefined>();
  const added: Manifest[] = [];
  const notes: string[] = [];
  for (const [object, workload] of autoscalersIn(objects)) {
    const title = `${workload.kind} ${workload.metadata.name}`;
    try {
      const outcome = change(workload);
      for (const made of objects.filter((each) => isMadeFor(workload, each))) changes.set(made, undefined);
      expectNoClash(workload, outcome.added, [...objects.filter((each) => !changes.has(each)), ...added]);
      changes.set(object, outcome.workload);
      added.push(...outcome.added);
      notes.push(...outcome.notes.map((note) => `${title}: ${note}`));
    } catch (error) {
      throw new Error(`${title}: ${error instanceof CannotInject ? error.message : causeOf(error)}`, { cause: error });
    }
  }
  return { manifests: writeDocuments(input, changes, added), notes };
}

export function autoscalersIn(objects: readonly Manifest[]): [Manifest, Workload][] {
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
