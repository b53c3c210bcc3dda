import fc from 'fast-check';
import { expect, test } from 'vitest';
import { firstToGo } from '../../src/kernel/floor.ts';
import { censusOf } from '../../src/providers/cluster-api/census.ts';
import { machineOf, snapshotOf } from '../../src/providers/cluster-api/machines.ts';
import { instanceOf, scalableOf } from '../../src/providers/cluster-api/paths.ts';

const groupOf = (plural = 'machinedeployments', name = 'gpu') =>
  scalableOf(`cluster.x-k8s.io/${plural}/default/${name}`, 'v1beta2');
const MARKED = { 'cluster.x-k8s.io/delete-machine': '' };
const FALSE = (type: string) => ({ conditions: [{ type, status: 'False' }] });

function machine(name: string, { node = true, set = 'gpu', annotations = {}, status = {}, deleting = false } = {}) {
  return {
    metadata: {
      name,
      annotations,
      ownerReferences: [{ name: set, controller: true }],
      ...(deleting && { deletionTimestamp: 'now' }),
    },
    spec: { providerID: `test:///${name}` },
    status: { ...status, ...(node && { nodeRef: { name } }) },
  };
}

function census(objects: object[], spec: any = {}, group = groupOf()) {
  const taken = censusOf(
    { object: { spec }, replicas: spec.replicas, machines: objects.map((each) => machineOf(each, group)) },
    group,
  );
  const empty = firstToGo(taken, { config: { hasWitness: false } } as any);
  const ids = (leaving: boolean) =>
    taken.instances
      .filter((each) => (/terminating|marked/.test(each.status) || empty.includes(each)) === leaving)
      .map(({ id }) => id)
      .sort();
  return { ...taken, surge: taken.surge[0]?.units ?? 0, leaving: ids(true), staying: ids(false) };
}

test.each([
  ['NodeHealthy', { status: FALSE('NodeHealthy') }],
  ['HealthCheckSucceeded', { status: FALSE('HealthCheckSucceeded') }],
  ['a v1beta2 condition in v1beta1', { status: { v1beta2: FALSE('NodeHealthy') } }],
  ['a failure reason', { status: { failureReason: 'UpdateError' } }],
  ['a v1beta1 failure in v1beta2', { status: { deprecated: { v1beta1: { failureMessage: 'gone' } } } }],
])('a running Machine that is unhealthy by %s goes by name among the unfilled', (_, unhealthy) => {
  expect(
    census([machine('a', { node: false }), machine('b', unhealthy), machine('c', { node: false })]).leaving,
  ).toEqual(['a']);
});

test.each([
  { 'in-place-updates.internal.cluster.x-k8s.io/update-in-progress': '' },
  { 'runtime.cluster.x-k8s.io/pending-hooks': 'Other,UpdateMachine' },
])('a running Machine with %o goes before every unfilled one', (annotations) => {
  expect(census([machine('a', { node: false }), machine('b', { annotations })]).leaving).toEqual([]);
});

test('other conditions do not make a Machine unhealthy', () => {
  expect(census([machine('a', { status: FALSE('UpToDate') }), machine('b', { node: false })]).leaving).toEqual(['b']);
});

test('dropping the leaving Machines takes no running one unnamed, and one more Machine would', () => {
  const states = fc.record({
    node: fc.boolean(),
    marked: fc.boolean(),
    deleting: fc.boolean(),
    updating: fc.boolean(),
    sick: fc.boolean(),
  });
  const property = fc.property(
    fc.uniqueArray(fc.tuple(fc.stringMatching(/^[a-z0-9-]{1,3}$/), states), { selector: ([name]) => name }),
    (all) => {
      const objects = all.map(([name, { node, marked, deleting, updating, sick }]) => {
        const annotations = {
          ...(marked && MARKED),
          ...(updating && { 'runtime.cluster.x-k8s.io/pending-hooks': 'UpdateMachine' }),
        };
        return machine(name, { node, deleting, annotations, status: sick ? FALSE('NodeHealthy') : {} });
      });
      const order = all
        .map(([name, each]) => ({
          ...each,
          key: `${[each.deleting, each.marked, each.updating, each.sick || !each.node, true].indexOf(true)}${name}`,
        }))
        .sort((a, b) => (a.key < b.key ? -1 : 1));
      const harmless = order.findIndex(({ node, marked, deleting }) => node && !marked && !deleting);
      expect(census(objects).leaving).toHaveLength(harmless < 0 ? all.length : harmless);
    },
  );
  fc.assert(property, { seed: 7, numRuns: 1000 });
});

test.each([
  [{}, 1],
  [{ strategy: { rollingUpdate: { maxSurge: 2 } } }, 2],
  [{ rollout: { strategy: { rollingUpdate: { maxSurge: '25%' } } } }, 3],
  [{ strategy: { rollingUpdate: { maxSurge: '100%' } } }, 4],
  [{ strategy: { rollingUpdate: { maxSurge: '10%' } }, replicas: 1000 }, 2],
  [{ strategy: { rollingUpdate: { maxSurge: 0 } } }, 0],
  [{ strategy: { rollingUpdate: { maxSurge: 'many' } } }, 0],
  [{ strategy: { type: 'OnDelete' } }, 0],
])('with 8 old and 4 new Machines, the surge of %j is %i', (spec, surge) => {
  const machines = Array.from({ length: 12 }, (_, index) =>
    machine(`m${index}`, { set: index < 8 ? 'old' : 'new', node: index < 8 }),
  );
  expect(census(machines, { replicas: 10, ...spec })).toMatchObject({ surge, leaving: [], victimsPickedBy: 'rollout' });
});

test.each([
  [{ rollingUpdate: { maxUnavailable: 1 } }, { upToDateReplicas: 0 }, 1],
  [{ rollingUpdate: { maxUnavailable: '25%' } }, { updatedReplicas: 1 }, 2],
  [{ rollingUpdate: { maxUnavailable: 9 } }, {}, 7],
  [{ type: 'OnDelete' }, { upToDateReplicas: 0 }, 7],
  [{ rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }, { upToDateReplicas: 0 }, 0],
  [{ type: 'OnDelete' }, { upToDateReplicas: 3 }, 0],
  [{ type: 'OnDelete' }, { updatedReplicas: 3 }, 0],
])('with 3 Machines for 10 replicas, %j and %j, a rollout reserves %i empty slots', (strategy, status, reserved) => {
  const object = { spec: { rollout: { strategy } }, status: { replicas: 3, ...status } };
  const machines = ['a', 'b', 'c'].map((name) => machineOf(machine(name), groupOf()));
  const { instances, victimsPickedBy } = censusOf({ object, replicas: 10, machines }, groupOf());
  expect([instances.length - 3, victimsPickedBy]).toEqual([reserved, reserved > 0 ? 'rollout' : undefined]);
});

test('a rollout is over when the old Machines are being deleted', () => {
  const machines = [machine('a', { set: 'old', deleting: true }), machine('b'), machine('c', { annotations: MARKED })];
  expect(census(machines)).toMatchObject({ surge: 0, leaving: ['a', 'c'] });
});

test("a pool's members are its provider ids and its Machines, and only a mark makes one leave", () => {
  const machines = [machine('a', { annotations: MARKED }), machine('b'), machine('d', { node: false })];
  const spec = { replicas: 5, providerIDList: ['test:///a', 'test:///b', 'test:///c'] };
  expect(census(machines, spec, groupOf('machinepools'))).toMatchObject({
    leaving: ['a'],
    staying: ['b', 'c', 'd'],
    unfilled: 2,
  });
});

test('provider ids match on their last segment, but in a scale set on the whole', () => {
  expect(instanceOf('aws:///us-east-1a/i-1')).toBe(instanceOf('aws:////i-1'));
  const inSet = (set: string) =>
    instanceOf(`azure:///subscriptions/s/providers/Microsoft.Compute/virtualMachineScaleSets/${set}/virtualMachines/7`);
  expect(inSet('GPU')).toBe(inSet('gpu'));
  expect(inSet('gpu')).not.toBe(inSet('cpu'));
});

async function snapshot(group: ReturnType<typeof groupOf>, object: object, machines: object[] = []) {
  let selector;
  const client: any = {
    json: async () => ({ metadata: { name: group.name }, ...object }),
    list: async (path: string, reduce: any) => {
      selector = new URLSearchParams(path.split('?')[1]).get('labelSelector');
      return { items: machines.map(reduce) };
    },
  };
  const names = (await snapshotOf(client, group, (send) => send(AbortSignal.timeout(1000)))).machines.map(
    ({ name }) => name,
  );
  return { selector, names };
}

test('Machines are found by the whole selector, less those of another owner', async () => {
  const matchExpressions = [
    { key: 'b', operator: 'In', values: ['1', '2'] },
    { key: 'c', operator: 'NotIn', values: ['3'] },
    { key: 'd', operator: 'Exists' },
    { key: 'e', operator: 'DoesNotExist' },
  ];
  const machines = [machine('own'), machine('other', { set: 'cpu' }), { metadata: { name: 'orphan' } }];
  expect(
    await snapshot(
      groupOf('machinesets'),
      { spec: { selector: { matchLabels: { a: 'x' }, matchExpressions } } },
      machines,
    ),
  ).toEqual({
    selector: 'a=x,b in (1,2),c notin (3),d,!e',
    names: ['own', 'orphan'],
  });
  expect(await snapshot(groupOf('machinepools', 'p'.repeat(64)), {})).toMatchObject({
    selector: 'cluster.x-k8s.io/pool-name',
  });
});

test('a census that could not be whole fails', async () => {
  await expect(snapshot(groupOf(), { spec: { selector: {} } })).rejects.toThrow('has no selector');
  await expect(snapshot(groupOf(), { metadata: {} })).rejects.toThrow('not about gpu');
  await expect(snapshot(groupOf(), { status: { selector: 'a=b' } }, [{}])).rejects.toThrow('has no name');
});
