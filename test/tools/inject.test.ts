/** What `inject` writes, before a real API server that enforces the restricted level. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { autoscaler, BY_ROUTE, fromSecret, NAME, NAMESPACE, ROUTES } from '../install/autoscalers.ts';
import { IMAGE, type Input, parsed, partsOf, runInject } from '../install/support.ts';
import { run, serve } from '../support/command.ts';
import { scratch } from '../support/stage.ts';
import { CHART, NO_CHART, rendered, valuesOf } from './fixtures/chart.ts';
import { admit, expectWired, kubectl, settingsOf, startRestricted } from './fixtures/manifests.ts';
import type { TestCluster } from './support/cluster.ts';

let cluster: TestCluster;
beforeEach(async () => void (cluster ??= await startRestricted()));
afterAll(() => cluster?.stop());

function inject(input: Input, ...args: string[]) {
  const { code, stdout, stderr } = runInject(input, '--image', IMAGE, ...args);
  expect(code, stderr).toBe(0);
  return { ...partsOf(stdout), stderr };
}

async function succeed(args: string[], objects?: object[]) {
  const { code, stdout, stderr } = await kubectl(cluster, args, objects);
  expect(code, stderr).toBe(0);
  return stdout;
}

/** Sends the text itself, so that kubectl's parser reads it. */
function send(args: string[], text: string) {
  const file = join(scratch(), 'manifests.yaml');
  writeFileSync(file, text);
  return succeed([...args, '--validate=strict', '--filename', file]);
}

test.for(ROUTES.flatMap((route) => [[route, 'the chart'] as const, [route, 'a hand-written Deployment'] as const]))(
  '%s on %s is wired, admitted, and can be removed',
  async ([route, source], { skip }) => {
    skip(source === 'the chart' && !CHART, NO_CHART);
    const input = source === 'the chart' ? await rendered(valuesOf(route)) : BY_ROUTE[route];
    const { objects, text, stderr } = inject(input, '--pod-monitor');
    expect(stderr).toContain(`route ${route}:`);
    expectWired(route, objects);
    expect(await admit(cluster, objects)).toMatchObject({ code: 0, stderr: '' });
    await send(['create', '--dry-run=server'], text);
    expect(parsed(runInject(text, '--remove').stdout)).toEqual(typeof input === 'string' ? parsed(input) : input);
  },
);

test("the Role grants the state's three verbs and no more", async () => {
  const rights = async () =>
    (await succeed(['auth', 'can-i', '--list', `--as=system:serviceaccount:${NAMESPACE}:${NAME}`]))
      .split('\n')
      .map((line) => line.replace(/\s+/g, ' '));
  const before = await rights();
  // Without a namespace, the binding must follow the objects to wherever they are applied.
  const { made } = inject([{ ...BY_ROUTE.aws[0], metadata: { name: NAME } }]);
  await succeed(['apply'], [made('Role'), made('RoleBinding')]);
  await expect
    .poll(async () => (await rights()).filter((line) => !before.includes(line)), { timeout: 30_000 })
    .toEqual(['configmaps [] [] [create]', 'configmaps [] [scaler-capacity-guard-state] [get update]']);
  await succeed(['delete'], [made('Role'), made('RoleBinding')]);
});

test("with the Role and the chart's own rights, the guard lacks no permission", async ({ skip }) => {
  skip(!CHART, NO_CHART);
  const { objects, settings, spec } = inject(await rendered(valuesOf('aws')));
  await succeed(
    ['apply'],
    objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind)),
  );
  const user = `--as=system:serviceaccount:${NAMESPACE}:${spec.serviceAccountName}`;
  const may = async (...what: string[]) => (await kubectl(cluster, ['auth', 'can-i', user, ...what])).stdout.trim();
  await expect.poll(() => may('update', `configmaps/${settings['state-configmap']}`), { timeout: 30_000 }).toBe('yes');
  expect(await may('get', 'leases', '--namespace=kube-node-lease')).toBe('yes');
  for (const what of ['list pods', 'watch pods', 'get nodes', 'update nodes', 'list csinodes.storage.k8s.io']) {
    expect(await may(...what.split(' '), '--all-namespaces'), what).toBe('yes');
  }

  const token = await cluster.tokenFor(spec.serviceAccountName, NAMESPACE);
  const kubeconfig = cluster.kubeconfigFor({ token }, { namespace: NAMESPACE });
  const guard = await serve({ ...settings, kubeconfig, upstream: 'http://127.0.0.1:1' });
  const { stdout } = await run(['check', `--admin-socket=${guard.adminSocket}`]);
  expect(stdout).toMatch(/^ok +witness.*\nok +state/m);
  expect(stdout).not.toMatch(/may not|permissions are unknown/);
  expect(guard.logs.filter(({ event }) => event === 'permission-denied')).toEqual([]);
});

test.for([
  ['yaml', 'create', 'apply'],
  ['json', 'apply', 'apply'],
  ['yaml', 'apply --server-side', 'apply --server-side'],
] as const)(
  'in %s, after kubectl %s: get | inject | %s installs, changes and removes',
  async ([format, create, apply]) => {
    const own = autoscaler('azure', {
      tag: 'v1.29.0',
      flags: ['--cloud-config=/azure/azure.json'],
      env: { HTTPS_PROXY: fromSecret('azure', 'proxy'), NO_PROXY: '.svc' },
      secrets: { azure: { 'azure.json': '{}', proxy: 'http://proxy.test' } },
    });
    await succeed(create.split(' '), own);
    const live = () => cluster.api('GET', `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/${NAME}`);
    const pipe = async (...args: string[]) => {
      const got = await succeed(['get', `deployment/${NAME}`, 'secret/azure', '-o', format]);
      await send(apply.split(' '), inject(got, ...args).text);
      return live();
    };
    const original = await live();

    const installed = await pipe();
    expect(partsOf(JSON.stringify(installed)).env.HTTPS_PROXY).toBe('http://127.0.0.1:8601');
    expect((await pipe()).spec).toEqual(installed.spec);
    expect(runInject(await succeed(['get', `deployment/${NAME}`, 'secret/azure', '-o', format]), '--check').code).toBe(
      0,
    );
    expect(partsOf(JSON.stringify(await pipe('--settle=3m'))).settings.settle).toBe('3m');
    expect((await pipe('--remove')).spec).toEqual(original.spec);
    const leftovers = ['role,rolebinding,configmap,secret', `${NAME}-capacity-guard`, `${NAME}-capacity-guard-state`];
    expect(await succeed(['delete', '--ignore-not-found', ...leftovers])).toMatch(/^role\..*\nrolebinding\..*\n$/);
    const leases = ['--namespace=kube-node-lease', 'role,rolebinding', `${NAMESPACE}.${NAME}-capacity-guard`];
    await succeed(['delete', ...leases]);
    await succeed(['delete'], own);
  },
);

test.for(['behind-a-proxy', 'grpc'])(
  "%s: a live guard of version 0.1.0 upgrades by the changelog's pipe",
  async (name) => {
    const old = readFileSync(`test/install/guarded-by-0.1.0/${name}.yaml`, 'utf8');
    await send(['apply'], old);
    const get = () => succeed(['get', 'deployments,configmaps,secrets', '-o', 'yaml']);
    await send(['apply'], inject(runInject(await get(), '--remove').stdout).text);

    const live = await get();
    const { guard, metadata } = partsOf(live);
    expect(settingsOf(guard)).toMatchObject({ mode: 'enforce', stateConfigmap: `${NAME}-capacity-guard-state` });
    expect(JSON.stringify(metadata)).not.toContain('hunter2');
    expect(runInject(live, '--check').code).toBe(0);
    await succeed(['delete', '--ignore-not-found'], parsed(old));
  },
);
