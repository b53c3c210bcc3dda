/** `capacity-guard inject` as a process: its flags, its two outputs and its exit code. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { monitorsFor } from '../../src/install/objects.ts';
import { scratch } from '../support/stage.ts';
import { settingsOf } from '../tools/fixtures/manifests.ts';
import { autoscaler, BY_ROUTE } from './autoscalers.ts';
import { IMAGE, type Input, partsOf, runInject, textOf } from './support.ts';

const FILE = readFileSync('test/install/autoscaler.yaml', 'utf8');

function run(input: Input | Buffer, ...args: string[]) {
  const { code, stdout, stderr } = runInject(input, '--image', IMAGE, ...args);
  expect(code, stderr).toBe(0);
  return { ...partsOf(stdout), stderr };
}

test('manifests go to standard output, and the route and mode to standard error', () => {
  const { guard, stderr, text } = run(FILE);
  expect(guard.image).toBe(IMAGE);
  expect(stderr).toMatch(/^capacity-guard: Deployment 007: route aws: .*eu-west-1\n.*enforce mode\n$/);
  expect(runInject(text, '--remove')).toMatchObject({ code: 0, stdout: FILE });
});

test('the guard accepts the settings that it is given', () => {
  const flags = ['--mode=Enforce', '--findings=no', '--settle', '90s', '--passthrough=A', '--passthrough=B'];
  const { guard, made } = run(
    FILE,
    ...flags,
    '--listen=127.0.0.1:7000',
    '--metrics-listen=:7001',
    '--state-configmap=kept',
  );
  expect(settingsOf(guard)).toMatchObject({
    mode: 'enforce',
    findings: false,
    settle: 90_000,
    passthrough: ['A', 'B'],
  });
  expect(made('ConfigMap').data['aws.conf']).toContain('URL=http://127.0.0.1:7000');
  expect([guard.ports[0].containerPort, guard.startupProbe.httpGet.port]).toEqual([7001, 7001]);
  expect(made('Role').rules[1].resourceNames).toEqual(['kept']);
});

test('a second run keeps what was chosen or edited, until it is given again', () => {
  const first = run(FILE, '--mode=enforce', '--settle=90s', '--pod-monitor').text.replace('384Mi', '1Gi');
  const second = run(first, '--image=guard:2', '--settle=');
  expect(second.guard).toMatchObject({ image: 'guard:2', resources: { limits: { memory: '1Gi' } } });
  expect([second.settings.mode, second.settings.settle, second.made('PodMonitor').kind]).toEqual([
    'enforce',
    undefined,
    'PodMonitor',
  ]);
  expect(run(second.text, '--no-pod-monitor').made('PodMonitor')).toBeUndefined();
  expect(run(run(FILE).text, '--mode=enforce').text).toBe(run(FILE, '--mode=enforce').text);
});

test('the image is needed once', () => {
  expect(runInject(FILE)).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('--image') });
  const { guard, settings } = partsOf(runInject(run(FILE).text, '--settle', '3m').stdout);
  expect([guard.image, settings.settle]).toEqual([IMAGE, '3m']);
});

test("--runbook-url moves each alert's link, and keeps its section", () => {
  const rules = { groups: [{ rules: [{ annotations: { runbook_url: '{{ $base }}#lost' } }] }] };
  const [rule] = monitorsFor(BY_ROUTE.aws[0], { alerts: true, runbookUrl: 'https://wiki.test/guard' }, () => rules);
  expect(JSON.stringify(rule)).toContain('"runbook_url":"https://wiki.test/guard#lost"');
});

test('a route that was asked for holds until --route auto', () => {
  const { text } = run(BY_ROUTE['azure-endpoint'], '--route=azure-https-proxy');
  expect(run(text).stderr).toContain('route azure-https-proxy');
  expect(run(text, '--route=auto').stderr).toContain('route azure-endpoint');
});

test("the Prometheus Operator's objects come only on request", () => {
  expect(run(FILE).text).not.toContain('monitoring.coreos.com');
  const { made } = run(FILE, '--pod-monitor', '--alerts', '--monitor-label=release=007');
  expect(made('PodMonitor').spec.selector).toEqual({ matchLabels: { app: 'scaler' } });
  expect(made('PrometheusRule').spec).toEqual(parse(readFileSync('config/prometheus/rules.yaml', 'utf8')));
  expect([made('PodMonitor'), made('PrometheusRule')].map(({ metadata }) => metadata.labels.release)).toEqual([
    '007',
    '007',
  ]);
});

test('--lookup shows it a cloud config that is not in the input', () => {
  const file = join(scratch(), 'lookup.yaml');
  writeFileSync(file, textOf(BY_ROUTE.grpc.slice(1)));
  expect(run(BY_ROUTE.grpc.slice(0, 1), '--lookup', file).settings.upstream).toContain('cloud-provider');
});

test.each<[string, Input | Buffer, string[], string]>([
  ['no image', FILE, ['--image='], '--image must'],
  ['a wrong setting', FILE, ['--upstream-proxy=socks5://a:hunter2@b'], '--upstream-proxy must be'],
  ['a wrong region', FILE, ['--aws-region=Ireland'], '--aws-region must'],
  ['two forms', FILE, ['--remove', '--check'], 'cannot be used with'],
  ['an unknown route', FILE, ['--route=gce'], 'azure-endpoint'],
  ['a settings file', FILE, ['--config=guard.yaml'], 'as flags'],
  ['a wrong label', FILE, ['--monitor-label=release'], '--monitor-label must'],
  ['a missing file', FILE, ['--lookup=none.yaml'], '--lookup none.yaml: ENOENT'],
  ['Latin-1', Buffer.from(FILE, 'latin1'), [], 'utf-8'],
  ['UTF-16', Buffer.from(`\uFEFF${FILE}`, 'utf16le'), [], 'utf-8'],
  ['too much input', `${FILE}#${' '.repeat(4 * 2 ** 20)}`, [], 'over 4 MiB'],
  ['one autoscaler of two that cannot be routed', FILE + textOf(autoscaler('gce')), [], 'Deployment scaler: '],
])('%s prints no manifest and exits 1', (_title, input, args, cause) => {
  const result = runInject(input, '--image', IMAGE, ...args);
  expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
  expect(result.stderr).not.toContain('hunter2');
});
