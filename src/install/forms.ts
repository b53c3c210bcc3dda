/** Reads what `inject` was given, and writes the guard in the form that was asked for. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { naming } from '../lib/errors.ts';
import { checkGuards } from './check.ts';
import { readDocuments, readValues } from './documents.ts';
import { CannotInject } from './errors.ts';
import { helmValues } from './helm-values.ts';
import { inject, remove, type Result } from './inject.ts';
import type { Order } from './install.ts';
import { COMPONENT_HEADER, componentFiles } from './kustomize.ts';
import { notesOf, type Plan, planGuards, titleOf } from './plan.ts';
import { isObserving } from './routes/route.ts';
import { settingsIn } from './settings.ts';
import { SIDECAR } from './sidecar.ts';

export interface Input {
  readonly bytes: Uint8Array;
  /** Names it in errors. */
  readonly what: string;
}

export interface Request {
  readonly input: Input;
  readonly lookup: readonly Input[];
  readonly helmValues: readonly Input[];
  readonly kustomize?: string;
  readonly check?: boolean;
  readonly remove?: boolean;
}

export function writeForm(order: Order, request: Request): Result {
  const input = readDocuments(request.input.bytes, request.input.what);
  if (request.remove) return remove(input);
  const lookup = request.lookup.flatMap(({ bytes, what }) => readDocuments(bytes, what));
  const values = request.helmValues.flatMap(({ bytes, what }) => readValues(bytes, what));
  const hasValues = request.helmValues.length > 0;

  if (request.check) {
    const plans = checkGuards(input, order, lookup);
    // This fails if the guard's values hide a later change to one of the user's own.
    if (hasValues) helmValues(input, plans, values);
    return { output: '', notes: plans.map(upToDate) };
  }
  if (!hasValues && request.kustomize === undefined) return inject(input, order, lookup);
  const plans = planGuards(input, order, lookup);
  if (request.kustomize === undefined) return { output: helmValues(input, plans, values), notes: notesOf(plans) };
  return { output: '', notes: [...notesOf(plans), ...writeComponent(request.kustomize, plans)] };
}

function upToDate({ workload }: Plan): string {
  const guard = workload.spec.template.spec.initContainers?.find(({ name }) => name === SIDECAR);
  const warning = isObserving(settingsIn(guard)) ? ', but it is in observe mode and protects nothing' : '';
  return `${titleOf(workload)}: its guard is up to date${warning}`;
}

/** Returns notes for standard error. */
function writeComponent(folder: string, plans: readonly Plan[]): string[] {
  const files = Object.entries(componentFiles(plans)).map(([name, text]) => ({ path: join(folder, name), text }));
  const foreign = naming('--kustomize', () =>
    files.find(({ path }) => existsSync(path) && !readFileSync(path, 'utf8').includes(COMPONENT_HEADER.trimEnd())),
  );
  if (foreign) {
    throw new CannotInject(
      `inject did not write ${foreign.path}, and will not replace it`,
      'Give --kustomize a new folder',
    );
  }
  naming('--kustomize', () => {
    mkdirSync(folder, { recursive: true });
    for (const { path, text } of files) writeFileSync(path, text);
  });
  const holdsSecret = plans.some(({ outcome }) => outcome.copiedSecret);
  return [
    `wrote the component to ${folder}. List it under components, in an overlay that sets no namespace or name prefix`,
    ...(holdsSecret ? ['it holds a Secret with a copy of your cloud config: encrypt that as you do the original'] : []),
  ];
}
