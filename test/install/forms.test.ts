/** `--check`, and what `--helm-values` and `--kustomize` decline. The tools tests put both through Helm and kubectl. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { type Request, writeForm } from '../../src/install/forms.ts';
import { scratch } from '../support/stage.ts';
import { autoscaler, BY_ROUTE, fromSecret, type Parts, ROUTES } from './autoscalers.ts';
import { IMAGE, injected, type Input, orderOf, runInject, textOf } from './support.ts';

const inputOf = (text: string) => ({ bytes: Buffer.from(text), what: 'the input' });
const run = (input: Input, request: Partial<Request>, settings: Record<string, string> = {}) =>
  writeForm(orderOf(settings), { input: inputOf(textOf(input)), lookup: [], helmValues: [], ...request });

describe('--check', () => {
  const check = (input: Input, settings?: Record<string, string>) => () => run(input, { check: true }, settings);

  test.each(ROUTES)('%s passes with its guard, and fails without', (route) => {
    expect(check(injected(BY_ROUTE[route], { settle: '3m' }, { podMonitor: true }).text)().output).toBe('');
    expect(check(BY_ROUTE[route])).toThrow('it has no guard');
  });

  const aws = injected(BY_ROUTE.aws);
  test.each<[string, Input, string, Record<string, string>?]>([
    ['another region', aws.text.replace('us-east-1', 'eu-west-1'), 'AWS_REGION'],
    ['a route that was undone', aws.text.replace(/ +- --cloud-config=.*\n/, ''), 'command'],
    ['a newer autoscaler', injected(BY_ROUTE['azure-environment']).text.replace('v1.32.0', 'v1.35.0'), 'out of date'],
    ['an older image', aws.text.replace(IMAGE, 'guard:old'), 'image'],
    ['a setting that it lacks', aws.text, 'args', { settle: '3m' }],
    ["an edit to the route's file", aws.text.replace('URL=http://127', 'URL=http://128'), 'ConfigMap'],
    ['a missing Role', aws.objects.filter(({ kind }) => kind !== 'Role'), 'Role scaler-capacity-guard is missing'],
    ['a guard of version 0.1.0', readFileSync('test/install/guarded-by-0.1.0/aws.yaml', 'utf8'), 'CHANGELOG'],
  ])('%s fails it', (_title, input, cause, settings) => {
    expect(check(input, settings)).toThrow(cause);
  });

  test('a guard that observes is named, and fails it with a blank --mode', () => {
    const observing = injected(BY_ROUTE.aws, { mode: 'observe' }).text;
    expect(check(observing)().notes.join()).toContain('protects nothing');
    expect(check(aws.text, { mode: '' })().notes.join()).not.toContain('protects nothing');
    expect(check(observing, { mode: '' })).toThrow('out of date');
  });

  test('the command answers by its exit code alone', () => {
    expect(runInject(aws.text, '--check')).toMatchObject({ code: 0, stdout: '' });
    expect(runInject(BY_ROUTE.aws, '--check')).toMatchObject({ code: 1, stdout: '' });
  });
});

describe('--helm-values', () => {
  /** As the chart would render it, with none of the user's lists. */
  function fromChart(provider: string, parts: Parts = {}, chart = 'cluster-autoscaler-9.59.0') {
    const objects = autoscaler(provider, parts);
    const { spec } = objects[0].spec.template;
    objects[0].metadata.labels = { 'helm.sh/chart': chart };
    spec.initContainers = undefined;
    spec.volumes.shift();
    spec.containers[0].volumeMounts.shift();
    return objects;
  }
  const valuesFor = (input: Input, own: object, settings?: Record<string, string>) =>
    parse(run(input, { helmValues: [inputOf(stringify(own))] }, settings).output);
  const env = { AWS_REGION: 'us-east-1' };
  const secretConfig = { tag: 'v1.32.0', flags: ['--cloud-config=/c/f'], secrets: { c: { f: '{"a":"hunter2"}' } } };
  const ownConfig = { extraArgs: { 'cloud-config': '/c/f' }, extraVolumeSecrets: { c: { mountPath: '/c' } } };

  test.each<[string, Input, object, RegExp, Record<string, string>?]>([
    ['another chart', BY_ROUTE.aws, {}, /stock chart.*\n.*--kustomize/],
    ['an old chart', fromChart('aws', { env }, 'cluster-autoscaler-9.37.0'), {}, /9\.37\.0.*\n.*9\.42\.0/],
    ['a volume from other values', fromChart('aws', { env, configMaps: { a: {} } }), {}, /at extraVolumes/],
    [
      'a list that was not rendered',
      fromChart('aws', { env }),
      { initContainers: [{ name: 'a' }] },
      /at initContainers/,
    ],
    ['a copy of a Secret', fromChart('azure', secretConfig), ownConfig, /in a Secret.*\n.*azure-https-proxy/],
    [
      'a key from --set',
      fromChart('aws', { env: { ...env, AWS_SECRET_ACCESS_KEY: 'hunter2' } }),
      {},
      /may be a secret/,
    ],
    [
      'a password in an option',
      fromChart('aws', { env }),
      {},
      /may be a secret/,
      { 'upstream-proxy': 'http://a:hunter2@b' },
    ],
    [
      'a variable that the chart cannot override',
      fromChart('azure', { tag: 'v1.29.0', env: { HTTPS_PROXY: fromSecret('proxy', 'url') } }),
      { extraEnvSecrets: { HTTPS_PROXY: { name: 'proxy', key: 'url' } } },
      /HTTPS_PROXY.*extraEnvSecrets.*\n.*envFromSecret.*post-renderer/,
    ],
  ])('%s is declined', (_title, input, own, message, settings) => {
    expect(() => valuesFor(input, own, settings)).toThrow(message);
    expect(() => valuesFor(input, own, settings)).not.toThrow('hunter2');
  });

  test.each<[string, Input, object]>([
    ['extraArgs.cloud-config', fromChart('aws', { env }), { extraArgs: { 'cloud-config': '/c/f' } }],
    ['extraEnv.HTTPS_PROXY', fromChart('azure', { tag: 'v1.29.0' }), { extraEnv: { HTTPS_PROXY: 'http://b' } }],
  ])("--check finds a new %s that the guard's values hide", (place, input, own) => {
    const check = (values: object) => () =>
      run(injected(input).text, { check: true, helmValues: [inputOf(stringify(values))] });
    expect(check({})).not.toThrow();
    expect(check(own)).toThrow(`at ${place}`);
  });

  test('a run that fails leaves a file that Helm cannot take for values', () => {
    const file = join(scratch(), 'values.yaml');
    writeFileSync(file, '{}');
    const { code, stdout } = runInject('', '--image', IMAGE, '--helm-values', file);
    expect(code).toBe(1);
    expect(parse(stdout)).toMatch(/^capacity-guard inject failed/);
    expect(runInject('', '--check', '--helm-values', file)).toMatchObject({ code: 1, stdout: '' });
  });

  test("a secret that the user's values hold may be repeated", () => {
    const HTTPS_PROXY = 'http://a:hunter2@b';
    const { extraEnv, podAnnotations, initContainers } = valuesFor(
      fromChart('azure', { tag: 'v1.29.0', env: { HTTPS_PROXY } }),
      { extraEnv: { HTTPS_PROXY } },
    );
    expect(extraEnv.HTTPS_PROXY).toBe('http://127.0.0.1:8601');
    expect(initContainers[0].env).toContainEqual({ name: 'CAPACITY_GUARD_UPSTREAM_PROXY', value: HTTPS_PROXY });
    expect(JSON.stringify(podAnnotations)).not.toContain('hunter2');
  });
});

test('--kustomize replaces its own files, and no others', () => {
  const folder = join(scratch(), 'guard');
  run(BY_ROUTE.aws, { kustomize: folder });
  run(BY_ROUTE['cluster-api'], { kustomize: folder });
  expect(readdirSync(folder).toSorted()).toEqual(['kustomization.yaml', 'objects.yaml']);
  expect(readFileSync(join(folder, 'objects.yaml'), 'utf8')).not.toContain('aws.conf');

  writeFileSync(join(folder, 'kustomization.yaml'), 'resources: [own.yaml]\n');
  expect(() => run(BY_ROUTE.aws, { kustomize: folder })).toThrow('will not replace');
  expect(readFileSync(join(folder, 'kustomization.yaml'), 'utf8')).toBe('resources: [own.yaml]\n');
});

test.each([
  ['aws', /\/env\/\d+\/value$/, 'us-east-1'],
  ['azure-environment', /\/image$/, 'v1.32.0'],
] as const)('the component for %s tests what its route depends on', (route, path, value) => {
  const folder = join(scratch(), 'guard');
  run(BY_ROUTE[route], { kustomize: folder });
  const { patches } = parse(readFileSync(join(folder, 'kustomization.yaml'), 'utf8'));
  expect(parse(patches[0].patch)).toContainEqual({
    op: 'test',
    path: expect.stringMatching(path),
    value: expect.stringContaining(value),
  });
});
