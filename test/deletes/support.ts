/** A guard before a group of busy Nodes, and ways to spoil those Nodes. */
import { expect } from 'vitest';
import { ask } from '../../src/admin/socket.ts';
import { statusLines } from '../../src/admin/terminal.ts';
import { type CloudName, CLOUDS, complaintOf, type Setup } from '../harm/support.ts';
import { PATIENT } from '../kubernetes/fake-api.ts';
import { working } from '../reporting/support.ts';
import { GROUP, scratch, startGuard } from '../support/stage.ts';

export const PASSED = 'it passed';
export const TAINTED = { taints: [{ key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' }] };

type Running = Awaited<ReturnType<typeof startGuard>>;

function callsTo(name: CloudName, guard: Pick<Running, 'url' | 'adminSocket' | 'metric'>) {
  const scaler = CLOUDS[name][1].scaler(guard.url);
  return {
    /** Resolves to the guard's message, or to PASSED. */
    remove: (...ids: number[]) => complaintOf(scaler.remove(GROUP, ids)),
    held: () => guard.metric(`group_deletes_held{group="${GROUP}"}`),
    accept: async (yes?: 'true') => (await ask(guard.adminSocket, 'accept', { group: GROUP, yes })).lines.join('\n'),
    status: async () => statusLines(await ask(guard.adminSocket, 'status', { group: GROUP }), true).join('\n'),
  };
}

export async function busyGroup(name: CloudName, setup: Setup = {}) {
  const settings = { stateDir: scratch(), ...setup.settings };
  const staged = await working(name, { ...setup, settings });
  const { api, clock, cloud, nodes, pool } = staged;
  const change = (id: number, more: object) => api.put({ ...api.nodes.get(`n${id}`)!, ...more });
  return {
    ...staged,
    ...callsTo(name, staged),
    alive: () => pool.live().map(({ id }) => id),
    /** The Nodes stop reporting. As after 5 minutes of that, their pods are marked as terminating. */
    async cutOff(ids: number[]) {
      for (const id of ids)
        change(id, {
          spec: { ...api.nodes.get(`n${id}`)!.spec, ...TAINTED },
          status: { conditions: [{ type: 'Ready', status: 'Unknown' }] },
        });
      for (const pod of api.pods as any[])
        if (ids.some((id) => pod.spec.nodeName === `n${id}`)) pod.metadata.deletionTimestamp = '2026-01-01T00:00:00Z';
      await clock.wait(500);
    },
    /** A Ready Node that belongs to no group, created just now unless `more` says otherwise. */
    async addNode(node: string, providerID: string, more: object = {}) {
      const metadata = { name: node, creationTimestamp: new Date(clock.now()).toISOString(), ...more };
      api.put({ metadata, spec: { providerID }, status: { conditions: [{ type: 'Ready', status: 'True' }] } });
      await clock.wait(500);
    },
    async restart({ synced = true } = {}) {
      await staged.stop();
      const next = await startGuard(
        { provider: CLOUDS[name][0], ...cloud.settings, ...settings, kubeconfig: nodes.kubeconfig },
        clock,
      );
      if (synced) await expect.poll(() => next.metric('witness_synced'), PATIENT).toBe(1);
      return { ...next, ...callsTo(name, next) };
    },
  };
}
