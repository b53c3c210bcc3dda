/** The simulated Node API, where other tests rely on it to act as a real API server does. */
import { expect, test } from 'vitest';
import { Fleet } from '../../src/simulator/fleet.ts';
import { nodeObject } from '../../src/simulator/node-api.ts';
import { fakeApi } from './fake-api.ts';

async function oneNode() {
  const clock = { time: Date.UTC(2026, 0, 5), now: () => clock.time };
  const api = await fakeApi(clock);
  api.put(nodeObject('n0', {}));
  const read = () => fetch(`${api.url}/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n0`);
  /** In seconds: by the server's clock, and as the Node's own time makes it look. */
  const ages = async () => {
    const reply = await read();
    const { metadata, spec }: any = await reply.json();
    const now = Date.parse(reply.headers.get('date')!);
    return [metadata.managedFields[0].time, spec.renewTime].map((time) => (now - Date.parse(time)) / 1000);
  };
  return { api, clock, read, ages };
}

test("a Lease is renewed by the Node's clock until its instance goes", async () => {
  const { api, clock, ages } = await oneNode();
  const pool = new Fleet({}, clock.now).add('pool', 1);
  Object.assign(api.kubelet('n0'), { machine: pool.live()[0], skewMs: -300_000 });
  clock.time += 64_000;
  expect(await ages()).toEqual([4, 304]);
  pool.evict(1);
  clock.time += 30_000;
  expect(await ages()).toEqual([34, 334]);
});

test('a Lease can be forbidden or missing, and that of an unreachable Node has stopped', async () => {
  const { api, read, ages } = await oneNode();
  api.put(nodeObject('n0', {}, 'Unknown'));
  expect(await ages()).toEqual([50, 50]);
  api.leases = 'forbidden';
  expect((await read()).status).toBe(403);
  api.kubelet('n0').lease = 'missing';
  expect((await read()).status).toBe(404);
});

test('a PUT of a Node keeps its status, and fails if it was made from an old version', async () => {
  const { api } = await oneNode();
  const url = `${api.url}/api/v1/nodes/n0`;
  const node: any = await (await fetch(url)).json();
  const put = () => fetch(url, { method: 'PUT', body: JSON.stringify({ ...node, spec: { taints: [] }, status: {} }) });
  expect([(await put()).status, (await put()).status]).toEqual([200, 409]);
  expect(api.nodes.get('n0')).toMatchObject({ spec: { taints: [] }, status: node.status });
});
