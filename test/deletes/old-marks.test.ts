/** Cluster API: a Machine keeps its mark, and a lowering takes it some time later. */
import { expect, test } from 'vitest';
import { BASE, MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { MINUTE } from '../harm/support.ts';
import { logged, lossesIn, podOn } from '../reporting/support.ts';
import { GROUP } from '../support/stage.ts';
import { busyGroup } from './support.ts';

test.for([
  ['is busy again', 0, { 'busy-delete': 1 }],
  ['is busy again', 12, { 'busy-delete': 1 }],
  ['is back in service, but idle', 12, {}],
  ['has stayed drained', 12, {}],
] as const)(
  'a marked Machine that %s is taken after %d minutes, with the losses %j',
  async ([state, minutes, losses]) => {
    const staged = await busyGroup('Cluster API', { delays: { delete: MINUTE } });
    const { api, drain, edit, loops, nodes, pool, scaler, url } = staged;
    await edit(4, { unschedulable: true });
    await drain(4);
    const path = `${url}${BASE}/machines/${GROUP}-4`;
    const machine = (await (await fetch(path)).json()) as any;
    machine.metadata.annotations = { [MARK]: 'yes' };
    await fetch(path, {
      method: 'PUT',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(machine),
    });
    if (state !== 'has stayed drained') await edit(4, { taints: [], unschedulable: false });
    if (state === 'is busy again') api.pods.push(podOn('n4', 'late'));
    await loops(minutes);

    const taken = pool.live().filter(({ id }) => id === 4);
    await scaler.write(GROUP, 9, 10);
    // Cluster API cordons and drains the Node before it deletes the Machine.
    await edit(4, { unschedulable: true });
    await loops(1);
    await drain(4, {});
    await nodes.leave(taken);
    await loops(2);
    expect([staged.alive().includes(4), await lossesIn(staged)]).toEqual([false, losses]);
    expect(JSON.stringify(logged(staged, 'instances-lost')).includes('ml/late')).toBe(state === 'is busy again');
  },
);
