/** Manifests as people and tools save them. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { autoscaler, BY_ROUTE } from './autoscalers.ts';
import { injected, parsed, removed, textOf } from './support.ts';

const FILE = readFileSync('test/install/autoscaler.yaml', 'utf8');

test('every line of a hand-written file stays, and removing gives the file back', () => {
  const { text } = injected(FILE);
  const lines = FILE.split('\n').filter((line) => !line.includes('annotations: {}'));
  expect(text.split('\n')).toEqual(expect.arrayContaining(lines));
  expect(injected(text).text).toBe(text);
  expect(removed(text)).toBe(FILE);
  expect(removed(FILE)).toBe(FILE);
});

test("a file in kubectl's layout keeps it", () => {
  const text = stringify(BY_ROUTE.aws[0], { indentSeq: false });
  expect(removed(injected(text).text)).toBe(text);
});

test('names stay text', () => {
  const { made, autoscaler: container } = injected(FILE);
  expect(made('RoleBinding').metadata).toMatchObject({ name: '007-capacity-guard', namespace: '1e3' });
  expect(made('RoleBinding').subjects).toEqual([{ kind: 'ServiceAccount', name: '007', namespace: '1e3' }]);
  expect(container.args).toEqual(['--cloud-provider', 'aws', '--cloud-config=/etc/capacity-guard/aws.conf']);
});

test.each([
  ['CRLF', FILE.replaceAll('\n', '\r\n')],
  ['a byte order mark', `\uFEFF${FILE}`],
  ['a byte order mark in each document', FILE.replaceAll('---\n', '---\n\uFEFF')],
  ['no final line end', FILE.trimEnd()],
])('%s changes nothing', (_title, text) => {
  expect(injected(text).text).toBe(injected(FILE).text);
});

test.each(['---\n', '---\n\n', '---\n# a comment\n', '---\n\n---\n\n', '\n\n', '...\n'])(
  'with %j around the autoscaler, a second run gives the same bytes',
  (filler) => {
    const plain = textOf(BY_ROUTE.aws);
    for (const input of [filler + plain, plain + filler, plain + filler + textOf(BY_ROUTE.grpc.slice(1))]) {
      const { text } = injected(input);
      expect(injected(text).text).toBe(text);
    }
  },
);

test('of a label that is given twice the last counts, as for Helm and kubectl', () => {
  const input = textOf(BY_ROUTE.aws).replace(/( +)labels:\n/, '$&$1  team: first\n$1  team: last\n');
  expect(injected(input).metadata.labels).toEqual({ team: 'last', app: 'scaler' });
});

const list = { apiVersion: 'v1', kind: 'List', items: BY_ROUTE.grpc };

test.each([
  ['a List', stringify(list)],
  ['JSON', JSON.stringify(list)],
  ['JSON with tabs', JSON.stringify(list, undefined, '\t')],
  ['empty documents', `---\n---\n${textOf(BY_ROUTE.grpc)}...\n---\n`],
])('%s gives the same objects, in YAML', (_title, input) => {
  const { objects, text } = injected(input);
  expect(objects).toEqual(injected(BY_ROUTE.grpc).objects);
  expect(text).not.toMatch(/^\s*{/);
  expect(parsed(removed(text))).toEqual(BY_ROUTE.grpc);
});

test("a List that has the guard's own objects loses them, and keeps the rest", () => {
  const live = stringify({ ...list, items: injected(BY_ROUTE.grpc).objects.toReversed() });
  expect(parsed(removed(live))).toEqual(BY_ROUTE.grpc.toReversed());
  expect(injected(live).objects).toHaveLength(BY_ROUTE.grpc.length + 5);
});

test('a list that is shared by an alias or a merge key changes for the autoscaler alone', () => {
  const input = `kind: Deployment
metadata: { name: scaler }
spec:
  selector: {}
  template:
    metadata: {}
    spec:
      containers:
        - &base
          name: before
          volumeMounts: [{ name: own, mountPath: /own }]
          ports: [{ containerPort: 80 }]
        - <<: *base
          name: main
          image: cluster-autoscaler:v1.29.0
          args: [--cloud-provider=azure]
          env: &env [{ name: A, value: b }]
        - { name: after, env: *env }
`;
  const { spec, text } = injected(input);
  const [before, main, after] = spec.containers;
  expect([before.volumeMounts.length, main.volumeMounts.length, main.env.length, after.env.length]).toEqual([
    1, 2, 4, 1,
  ]);
  expect(parsed(removed(text))).toEqual(parsed(input));
});

test('lists that were null or empty come back so', () => {
  const input = autoscaler('azure', {
    container: { env: null, volumeMounts: [] },
    pod: { initContainers: null, volumes: [] },
  });
  expect(parsed(removed(injected(input).text))).toEqual(input);
});

test.each([
  [
    {
      image: 'mirror.test/mirrored-cluster-autoscaler-arm64:v1.35.0',
      command: undefined,
      args: ['--cloud-provider=clusterapi'],
    },
  ],
  [{ image: 'own', command: ['/usr/bin/cluster-autoscaler', '--cloud-provider=clusterapi'] }],
  [{ image: 'own', command: ['tini', '--'], args: ['cluster-autoscaler', '--cloud-provider=clusterapi'] }],
])('the autoscaler is found in %j', (container) => {
  expect(injected(autoscaler('unused', { container })).settings.provider).toBe('cluster-api');
});

test("each autoscaler gets objects of its own, and a Deployment's ReplicaSet is left alone", () => {
  const second = { ...BY_ROUTE['cluster-api'][0], kind: 'StatefulSet', metadata: { name: 'second' } };
  const replicaSet = { ...BY_ROUTE.aws[0], kind: 'ReplicaSet' };
  const { objects } = injected([...BY_ROUTE.aws, second, replicaSet]);
  expect(objects[2]).toEqual(replicaSet);
  const roles = objects.filter(({ kind }) => kind === 'Role').filter(({ rules }) => rules[1]);
  expect(roles.map(({ rules }) => rules[1].resourceNames)).toEqual([
    ['scaler-capacity-guard-state'],
    ['second-capacity-guard-state'],
  ]);
});
