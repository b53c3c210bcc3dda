/** Runs `inject`, in this process or as the built command, and picks its output apart. */
import { spawnSync } from 'node:child_process';
import { expect } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { KNOWN_SETTINGS } from '../../src/cli/inject.ts';
import { readDocuments } from '../../src/install/documents.ts';
import { inject, remove } from '../../src/install/inject.ts';
import type { Choices } from '../../src/install/receipt.ts';
import { BIN } from '../support/command.ts';
import { autoscaler as autoscalerOf, type Parts } from './autoscalers.ts';

export const IMAGE = 'registry.example.com/capacity-guard:0.2.0';

export type Input = string | object[];

export const textOf = (input: Input) =>
  typeof input === 'string' ? input : input.map((each) => `---\n${stringify(each, { version: '1.1' })}`).join('');

/** As kubectl reads them: YAML 1.1, with each List opened. */
export const parsed = (text: string): any[] =>
  parseAllDocuments(text, { version: '1.1' })
    .flatMap((document) => document.toJS() ?? [])
    .flatMap((object) => object.items ?? object);

const sourcesOf = (input: Input) => readDocuments(Buffer.from(textOf(input)), 'the input');

export function partsOf(text: string) {
  const objects = parsed(text);
  const { metadata, spec } = objects.find(({ spec: own }) => own?.template).spec.template;
  const guard = spec.initContainers?.find(({ name }: any) => name === 'capacity-guard');
  const [autoscaler] = spec.containers;
  const made = (kind: string) =>
    objects.find((each) => each.kind === kind && /capacity-guard/.test(each.metadata.name));
  const variablesOf = (container: any): Record<string, any> =>
    Object.fromEntries((container?.env ?? []).map(({ name, value, valueFrom }: any) => [name, value ?? valueFrom]));
  const settings = Object.fromEntries((guard?.args.slice(1) ?? []).map((flag: string) => flag.slice(2).split(/=(.*)/)));
  const variables = { env: variablesOf(autoscaler), guardEnv: variablesOf(guard) };
  return { text, objects, metadata, spec, guard, autoscaler, made, settings, ...variables };
}

export const orderOf = (settings: Record<string, string>, choices: Choices = {}) => ({
  image: IMAGE,
  settings: new Map(Object.entries(settings)),
  knownSettings: KNOWN_SETTINGS,
  choices,
  alertRules: () => ({}),
});

export function injected(
  input: Input,
  settings: Record<string, string> = {},
  choices: Choices = {},
  lookup: Input = [],
) {
  const { output, notes } = inject(sourcesOf(input), orderOf(settings, choices), sourcesOf(lookup));
  return { ...partsOf(output), notes: notes.join('\n') };
}

/** Every case must also be stable under a second run, and come out again as it went in. */
export function guarded(provider: string, parts: Parts, settings: Record<string, string> = {}, choices: Choices = {}) {
  const input = autoscalerOf(provider, parts);
  const result = injected(input, settings, choices);
  expect(injected(result.text).text).toBe(result.text);
  expect(parsed(removed(result.text))).toEqual(input);
  return result;
}

export const removed = (input: Input) => remove(sourcesOf(input)).output;

export function runInject(input: Input | Buffer, ...args: string[]) {
  const bytes = Buffer.isBuffer(input) ? input : textOf(input);
  const { status, stdout, stderr } = spawnSync(process.execPath, [BIN, 'inject', ...args], {
    input: bytes,
    encoding: 'utf8',
  });
  return { code: status, stdout, stderr };
}
