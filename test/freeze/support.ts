/** A guard with a cluster, and the freeze commands sent to its socket. */
import { expect } from 'vitest';
import { ask, type Params } from '../../src/admin/socket.ts';
import { FREEZE_MARK, SCALE_DOWN_DISABLED } from '../../src/kubernetes/objects.ts';
import { type CloudName, CLOUDS, type Setup } from '../harm/support.ts';
import { PATIENT } from '../kubernetes/fake-api.ts';
import { working } from '../reporting/support.ts';
import { GROUP, startGuard } from '../support/stage.ts';

export const HOUR = 3_600_000;

export function commandsOf({ adminSocket }: { adminSocket: string }) {
  return {
    freeze: (params: Params = {}) => ask(adminSocket, 'freeze', { group: GROUP, time: '2h', ...params }),
    unfreeze: (params: Params = {}) => ask(adminSocket, 'unfreeze', params),
  };
}

/** A group of 10 whose guard has read it. `replica` starts another guard with the same settings. */
export async function freezable(name: CloudName, setup: Setup = {}) {
  const settings = setup.settings ?? { stateConfigmap: 'state' };
  const staged = await working(name, { ...setup, settings });
  const { api, cloud, clock, nodes } = staged;
  const annotationsOf = (node: string) => (api.nodes.get(node)!.metadata as any).annotations ?? {};
  const withAnnotation = (key: string) => [...api.nodes.keys()].filter((node) => key in annotationsOf(node));
  const disabled = () => [...api.nodes.keys()].filter((node) => annotationsOf(node)[SCALE_DOWN_DISABLED] === 'true');
  const annotate = (node: string, annotations: object) =>
    api.put({ ...api.nodes.get(node)!, metadata: { name: node, annotations } as any });
  const replica = async (more: object = {}) => {
    const [provider, rig] = CLOUDS[name];
    const guard = await startGuard(
      { provider, ...cloud.settings, ...settings, kubeconfig: nodes.kubeconfig, ...more },
      clock,
    );
    await expect.poll(() => guard.metric('witness_synced'), PATIENT).toBe(1);
    return { ...guard, ...commandsOf(guard), scaler: rig.scaler(guard.url) };
  };
  const marked = () => withAnnotation(FREEZE_MARK);
  return { ...staged, ...commandsOf(staged), annotationsOf, annotate, disabled, marked, replica };
}
