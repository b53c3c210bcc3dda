/** A guard on a fast clock between @grpc/grpc-js as the autoscaler and as a provider with 90 instances. */
import { client, nodeOf, startProvider } from '../grpc/peers.ts';
import { fastClock } from '../support/fast-clock.ts';
import { GROUP, startGuard } from '../support/stage.ts';
import { cluster } from './support.ts';

export const [OK, REFUSED, UNVERIFIABLE] = [0, 9, 14];

export async function grpcScene({ witness = false, settings: given = {} } = {}) {
  const clock = fastClock();
  const provider = await startProvider();
  const nodes = witness ? await cluster(clock, (id) => nodeOf({ id }).providerId, 90) : undefined;
  const settings = { ...given, provider: 'grpc', upstream: `http://${provider.address}` };
  const guard = await startGuard({ ...settings, ...(nodes && { kubeconfig: nodes.kubeconfig }) }, clock);
  await nodes?.watched();

  const ask = client(guard.address);
  /** The autoscaler's deadline goes only in the header, so that it runs on the guard's clock. */
  const deadline = { ms: Infinity, metadata: { 'grpc-timeout': '5S' } };
  const call = (method: string, request = {}) => ask(method, request, deadline);
  const read = async (id = GROUP): Promise<number> => (await call('NodeGroupTargetSize', { id })).size;
  const resize = (delta: number) =>
    call(delta < 0 ? 'NodeGroupDecreaseTargetSize' : 'NodeGroupIncreaseSize', { id: GROUP, delta });
  const remove = async (machine: { id: number }): Promise<number> =>
    (await call('NodeGroupDeleteNodes', { id: GROUP, nodes: [nodeOf(machine)] })).code;
  return { ...provider, guard, nodes, clock, call, read, resize, remove };
}
