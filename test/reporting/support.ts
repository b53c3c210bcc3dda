/** What the tests of busy deletes, losses and the record share. */
import { LOSS_CAUSES } from '../../src/control/facts.ts';
import { type CloudName, type Setup, witnessed } from '../harm/support.ts';
import { GROUP } from '../support/stage.ts';

type Watched = { metric(series: string): Promise<number | undefined>; logs: Record<string, any>[] };

/** The causes that have been counted, each with its count. */
export async function lossesIn({ metric }: Watched) {
  const series = (cause: string) => metric(`instances_lost_total{group="${GROUP}",cause="${cause}"}`);
  const counts = await Promise.all(LOSS_CAUSES.map(async (cause) => [cause, await series(cause)] as const));
  return Object.fromEntries(counts.filter(([, count]) => count !== 0));
}

export const logged = ({ logs }: Watched, event: string) => logs.filter((line) => line.event === event);

export const podOn = (nodeName: string, name = 'trainer', more: Record<string, any> = {}) => ({
  status: { phase: 'Running' },
  ...more,
  metadata: { namespace: 'ml', name, ...more.metadata },
  spec: { nodeName, ...more.spec },
});

/** A guard with a witness that has read a group of 10, each with a Ready Node and a pod on it. */
export async function working(name: CloudName, setup: Setup = {}) {
  const staged = await witnessed(name, { instances: 10, ...setup });
  const { scaler, clock, nodes } = staged;
  const { api } = nodes;
  api.pods.push(...[...api.nodes.keys()].map((node) => podOn(node, `trainer-${node}`)));
  await scaler.read(GROUP);

  const edit = (id: number, spec: object) => {
    const node = api.nodes.get(`n${id}`);
    api.put({ ...node, spec: { ...node.spec, ...spec } });
    return clock.wait(500);
  };
  const drain = (id: number, spec: object = { taints: [{ key: 'ToBeDeletedByClusterAutoscaler' }] }) => {
    api.pods = api.pods.filter((pod) => pod.spec.nodeName !== `n${id}`);
    return edit(id, spec);
  };
  const setReady = (ids: number[], status: 'True' | 'Unknown') => {
    const conditions = [{ type: 'Ready', status, lastTransitionTime: new Date(clock.now()).toISOString() }];
    for (const id of ids) api.put({ ...api.nodes.get(`n${id}`), status: { conditions } });
    return clock.wait(500);
  };
  return { ...staged, api, edit, drain, setReady, loops: (minutes?: number) => loops(staged, minutes) };
}

/** The autoscaler reads the group once a minute. */
export async function loops(
  { scaler, clock }: Pick<Awaited<ReturnType<typeof witnessed>>, 'scaler' | 'clock'>,
  minutes = 3,
) {
  for (let minute = 0; minute < minutes; minute += 1) {
    await scaler.read(GROUP);
    await clock.wait(1500);
    clock.skip(60_000);
  }
}
