/** Deletes by name of Ready Nodes: refused with work on them, and passed at once without. */
import { describe, expect, test } from 'vitest';
import { nodeOf } from '../grpc/peers.ts';
import { grpcScene, OK, REFUSED } from '../harm/grpc.ts';
import { CLOUDS, EVERY_CLOUD, MINUTE, PROVIDER_IDS } from '../harm/support.ts';
import { logged, lossesIn, podOn } from '../reporting/support.ts';
import { editing, intercepted } from '../support/intercept.ts';
import { GROUP } from '../support/stage.ts';
import { busyGroup, PASSED, TAINTED } from './support.ts';

describe.for(EVERY_CLOUD)('on %s', (name) => {
  test('a busy Node is kept, tainted or not, until it has been drained', async () => {
    const staged = await busyGroup(name);
    const { remove, edit, drain, alive, logs } = staged;
    expect(await remove(4)).toMatch(/Node n4 is Ready and still runs ml\/trainer-n4.*drain it first/);
    await edit(4, TAINTED);
    expect(await remove(4)).toContain('Node n4 is Ready and still runs ml/trainer-n4');
    expect(alive()).toHaveLength(10);

    await drain(4);
    const before = logs.length;
    expect(await remove(4)).toBe(PASSED);
    await staged.loops(1);
    expect([alive().includes(4), alive().length, await lossesIn(staged)]).toEqual([false, 9, {}]);
    expect(logs.slice(before).filter(({ level }) => level === 'warn')).toEqual([]);
    expect(logged(staged, 'write')).toContainEqual(expect.objectContaining({ outcome: 'forwarded', nodes: ['n4'] }));
  });

  test('in observe mode a busy Node goes, and is counted as lost', async () => {
    const staged = await busyGroup(name, { settings: { mode: 'observe' }, delays: { delete: MINUTE } });
    await staged.edit(4, TAINTED);
    expect(await staged.remove(4)).toBe(PASSED);
    await staged.loops(1);
    expect([staged.alive().length, await lossesIn(staged)]).toEqual([9, { 'busy-delete': 1 }]);
    expect(logged(staged, 'write')[0]).toMatchObject({ level: 'warn', instances: [expect.stringMatching(/4$/)] });
    expect(logged(staged, 'instances-lost')).toMatchObject([{ instances: [{ node: 'n4' }] }]);
  });

  test('a Node is matched whatever the letter case and slashes of its provider id', async () => {
    const providerId = (id: number) =>
      PROVIDER_IDS[name](id)
        .toUpperCase()
        .replace(/\/(?=[^/]*$)/, '//');
    const { remove, drain } = await busyGroup(name, { providerId });
    expect(await remove(4)).toContain('Node n4 is Ready and still runs');
    await drain(4);
    expect(await remove(4)).toBe(PASSED);
  });

  test('ten busy deletes at once are all refused', async () => {
    const { remove, alive } = await busyGroup(name);
    const answers = await Promise.all(alive().map((id) => remove(id)));
    expect(answers.filter((answer) => !answer.includes('is Ready and still runs'))).toEqual([]);
    expect(alive()).toHaveLength(10);
  });
});

test.for([
  ['finished', { status: { phase: 'Succeeded' } }, 'passes', 'passes'],
  ['terminating', { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } }, 'passes', 'passes'],
  ['a mirror', { metadata: { annotations: { 'kubernetes.io/config.mirror': '' } } }, 'passes', 'passes'],
  ["a DaemonSet's", { metadata: { ownerReferences: [{ kind: 'DaemonSet', controller: true }] } }, 'passes', 'passes'],
  ['expendable', { spec: { priority: -11 } }, 'passes', 'passes'],
  ['perhaps expendable', { spec: { priority: -10 } }, 'refused', 'passes'],
  ['tolerant of every taint', { spec: { tolerations: [{ operator: 'Exists' }] } }, 'refused', 'passes'],
  ['tolerant of GPU taints', { spec: { tolerations: [{ key: 'gpu', operator: 'Exists' }] } }, 'refused', 'refused'],
  ['pending', { status: { phase: 'Pending' } }, 'refused', 'refused'],
] as const)('an untainted and a tainted Node whose one pod is %s', async ([, pod, ...expected]) => {
  const { api, edit, remove } = await busyGroup('AWS');
  api.pods = [podOn('n4', 'only', pod), podOn('n5', 'only', pod)];
  await edit(5, TAINTED);
  const answers = [await remove(4), await remove(5)];
  expect(answers.map((each) => (each === PASSED ? 'passes' : /refused/.exec(each)?.[0]))).toEqual(expected);
});

test.for([
  [['--expendable-pods-priority-cutoff=100'], 50, true],
  [['--expendable-pods-priority-cutoff=100'], 100, false],
  [['--expendable-pods-priority-cutoff=-100'], -50, false],
  [['--expendable-pods-priority-cutoff=-100'], -101, true],
  [[], -5, false],
] as const)('with the flags %j, a pod of priority %d lets its tainted Node go: %s', async ([flags, priority, goes]) => {
  const { api, edit, remove } = await busyGroup('AWS', { settings: { pod: 'kube-system/autoscaler' } });
  const items = [
    { spec: { containers: [{ command: ['./cluster-autoscaler'], args: ['--cloud-provider=aws', ...flags] }] } },
  ];
  const answer = api.answer.bind(api);
  api.answer = (asked) =>
    asked.url.href.endsWith('/kube-system/pods?fieldSelector=metadata.name%3Dautoscaler')
      ? { status: 200, body: JSON.stringify({ items }) }
      : answer(asked);
  api.pods = ['n4', 'n5'].map((node) => podOn(node, 'filler', { spec: { priority } }));
  await edit(4, TAINTED);
  expect((await remove(4)) === PASSED).toBe(goes);
  // Without the taint, only a priority below both the cutoff and -10 lets a Node go.
  expect((await remove(5)) === PASSED).toBe(priority === -101);
});

test('a Node that has turned Ready again is kept, though the watch has not carried that yet', async () => {
  const { api, cutOff, remove } = await busyGroup('AWS');
  await cutOff([4]);
  api.pods = [podOn('n4')];
  (api.nodes.get('n4') as any).status = { conditions: [{ type: 'Ready', status: 'True' }] };
  expect(await remove(4)).toContain('Node n4 is Ready');
});

test('a tainted, busy Node is kept, though its instance also has an old Node that is empty and not Ready', async () => {
  const { api, clock, drain, edit, remove } = await busyGroup('AWS');
  await edit(4, TAINTED);
  const status = { conditions: [{ type: 'Ready', status: 'Unknown' }] };
  api.put({ metadata: { name: 'old-name' }, spec: { providerID: PROVIDER_IDS.AWS(4) }, status });
  await clock.wait(500);
  expect(await remove(4)).toContain('Node n4 is Ready and still runs');
  await drain(4);
  expect(await remove(4)).toBe(PASSED);
});

test.for(['Azure Uniform', 'Azure Flexible'] as const)(
  'on %s, failed VMs go though their call also names a busy one that Azure calls failed',
  async (name) => {
    const { front, nodes, pool, scaler, remove, alive, accept, loops } = await busyGroup(name);
    pool.failsToBoot = true;
    await scaler.write(GROUP, 15, 10);
    front.hook = editing(/virtualMachines$/i, ({ value }) => {
      for (const vm of value) if (/_(4|1\d)$/.test(vm.name)) vm.properties.provisioningState = 'Failed';
    });
    await accept();
    expect(await remove(10, 11, 4, 12, 13, 14)).toMatch(/Node n4 is Ready.*the other 5 instances by itself/);
    await loops(1);
    expect([alive(), pool.target, nodes.api.nodes.size]).toEqual([[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], 10, 10]);
  },
);

test('on gRPC, instances that never started go though their call also names a busy one', async () => {
  const { pool, scaler, remove, alive } = await busyGroup('gRPC');
  pool.failsToBoot = true;
  await scaler.write(GROUP, 15, 10);
  expect(await remove(10, 11, 4, 12, 13, 14)).toMatch(/Node n4 is Ready.*the other 5 instances by itself/);
  expect([alive(), pool.target]).toEqual([[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], 10]);
});

test.for([
  ['goes whole if one instance never joined', true, 91, 91, OK, 0],
  ['stays if every instance has joined', true, 90, 90, REFUSED, 90],
  ['is not deleted in part', true, 91, 90, REFUSED, 91],
  ['is the only kind that goes whole', false, 91, 91, REFUSED, 90],
] as const)('a busy all-or-nothing group %s', async ([, allOrNothing, size, named, code, left]) => {
  const { call, read, pool, handlers, nodes } = await grpcScene({ witness: true });
  nodes!.api.pods = pool.live().map(({ id }) => podOn(`n${id}`));
  handlers.NodeGroupGetOptions = () => ({ options: { allOrNothing } });
  await read();
  pool.resize(size);
  await call('NodeGroupGetOptions', { id: GROUP });
  const reply = await call('NodeGroupDeleteNodes', { id: GROUP, nodes: pool.live().slice(-named).map(nodeOf) });
  expect([reply.code, pool.running().length]).toEqual([code, left]);
});

test('a Machine with no provider id is matched to its Node by its nodeRef', async () => {
  const { front, rig } = intercepted(CLOUDS['Cluster API'][1]);
  const strip = (machine: any) => {
    machine.spec = {};
    machine.status = { nodeRef: { name: machine.metadata.name.replace(`${GROUP}-`, 'n') } };
  };
  front.hook = editing(/\/machines(\/|$)/, (body) => (body.items ?? [body]).forEach(strip));
  const { remove, drain, alive } = await busyGroup('Cluster API', { instances: 3, rig });
  expect(await remove(2)).toContain('Node n2 is Ready and still runs');
  await drain(2);
  expect([await remove(2), alive()]).toEqual([PASSED, [0, 1]]);
});
