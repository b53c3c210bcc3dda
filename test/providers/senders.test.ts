/** Code inside the guard that tries to write without a verdict. Each try must fail, and leave the cloud as it was. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { classify } from '../../src/engine/classify.ts';
import { newGroup } from '../../src/engine/groups.ts';
import type { Guard } from '../../src/engine/guard.ts';
import type { Call } from '../../src/engine/provider.ts';
import type { Engine } from '../../src/engine/runner.ts';
import { KubeClient } from '../../src/kubernetes/client.ts';
import { loadConfig } from '../../src/kubernetes/config.ts';
import { Connection } from '../../src/providers/aws/connection.ts';
import { rig as awsRig, REGION } from '../../src/simulator/aws/index.ts';
import { BASE } from '../../src/simulator/cluster-api/api-server.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import { form, NAMED } from '../aws/support.ts';
import { writeKubeconfig } from '../kubernetes/fake-api.ts';
import { type CloudName, CLOUDS, tally } from '../losses/support.ts';
import { GROUP, stage, startCloud } from '../support/stage.ts';

const NO_PERMIT = 'has no Permit';
const engineOf = (guard: Guard) => (guard as unknown as { engine: Engine }).engine;

/** A guard, and the autoscaler's call to shrink its group of 90 to 1, which the guard has refused. */
async function planted(name: CloudName) {
  const [provider, rig] = CLOUDS[name];
  const staged = await stage(provider, rig);
  const { guard, scaler } = staged;
  const calls: Call[] = [];
  const handle = guard.handle.bind(guard);
  guard.handle = (call) => (calls.push(call), handle(call));
  await expect(scaler.write(GROUP, 1, 90)).rejects.toMatchObject({ kind: 'refused' });
  return { ...staged, engine: engineOf(guard), calls, shrink: calls.at(-1)! };
}

/** The Permit that the policy gives for this write. */
async function permitFor({ runner }: Engine, write: object, group = newGroup('', '', 0)) {
  const asked = { type: 'write-asked', write, by: 'caller', deadline: Infinity };
  const answer = await runner.write(group, undefined, (call) => ({ ...asked, call }) as any);
  if (answer.type !== 'forward') throw new Error('the policy gave no Permit');
  return answer.permit;
}

describe.each(['AWS', 'Azure Uniform', 'gRPC', 'Cluster API'] as const)('on %s', (name) => {
  test('the ways that reads take cannot write', async () => {
    const { engine, shrink, pool, direct } = await planted(name);
    await expect(engine.relay.pass(shrink)).rejects.toThrow(NO_PERMIT);
    await expect(engine.relay.read(shrink, { kind: 'read', parse: () => ({}) })).rejects.toThrow(NO_PERMIT);
    await expect(engine.provider.send(shrink)).rejects.toThrow(NO_PERMIT);
    await expect(engine.provider.send({ ...shrink, clearance: Symbol('clearance') })).rejects.toThrow(NO_PERMIT);
    expect(tally(pool)).toEqual({ running: 90, lost: 0 });
    await direct.write(GROUP, 1, 90);
    expect(pool.lost).toBe(89);
  });

  test('a write cannot be declared harmless', async () => {
    const { guard, engine, shrink, pool } = await planted(name);
    expect(guard).not.toHaveProperty('permit');
    const forged = await permitFor(engine, { kind: 'harmless', call: shrink });
    await expect(engine.relay.send([forged])).rejects.toThrow('never classified');
    await expect(engine.relay.send([{ write: { kind: 'harmless' } } as any])).rejects.toThrow(TypeError);
    await expect(engine.relay.send([])).rejects.toThrow('needs a Permit');
    // @ts-expect-error The guard's own writes are classified like any other, so their sender cannot say what they do.
    await guard.write(shrink, { sender: 'guard', kind: 'harmless' });
    expect(tally(pool)).toEqual({ running: 90, lost: 0 });
  });

  test('a clearance covers no other call, and ends with its own', async () => {
    const { engine, shrink, pool, scaler } = await planted(name);
    const { provider } = engine;
    const send = provider.send.bind(provider);
    let cleared: Call | undefined;
    let borrowed: unknown;
    provider.send = async (call) => {
      if (call.clearance) {
        cleared = call;
        borrowed = await send({ ...shrink, clearance: call.clearance }).catch((error: Error) => error.message);
      }
      return send(call);
    };
    await scaler.write(GROUP, 91, 90);
    expect(borrowed).toContain(NO_PERMIT);
    await expect(send(cleared!)).rejects.toThrow(NO_PERMIT);
    expect(tally(pool)).toEqual({ running: 91, lost: 0 });
  });
});

test('a Permit sends the call inside it, once', async () => {
  const { engine, shrink, pool } = await planted('AWS');
  const grow = { ...shrink, body: Buffer.from(form('SetDesiredCapacity', { ...NAMED, DesiredCapacity: 91 })) };
  const classified = await classify(engine, grow, { sender: 'caller' });
  const [part] = classified.kind === 'write' ? classified.parts : [];
  const permit = await permitFor(engine, part!.write, part!.group);
  // @ts-expect-error The sender takes no call of its own.
  await engine.relay.send([permit], shrink);
  await expect(engine.relay.send([permit])).rejects.toThrow('already used');
  expect(tally(pool)).toEqual({ running: 91, lost: 0 });
});

test("a provider's own upstream and SDK can only read", async () => {
  const { cloud, pool } = await startCloud(awsRig);
  const { upstream, sdk } = new Connection(REGION, new URL(cloud.url), { timeoutMs: 20_000 });
  onTestFinished(() => upstream.close());
  const path = `/?${form('SetDesiredCapacity', { ...NAMED, DesiredCapacity: 1 })}`;
  await expect(upstream.send({ method: 'GET', path, headers: {} })).rejects.toThrow(NO_PERMIT);
  await expect(sdk.setDesiredCapacity({ ...NAMED, DesiredCapacity: 1 })).rejects.toThrow(NO_PERMIT);
  expect((await sdk.describeAutoScalingGroups({})).AutoScalingGroups).toHaveLength(1);
  expect(pool.lost).toBe(0);
});

test('a Kubernetes client cannot write to a group or a Machine', async () => {
  const { cloud } = await startCloud(clusterApi);
  const client = new KubeClient(loadConfig(writeKubeconfig({ server: cloud.url }, {}))!, { timeoutMs: 20_000 });
  onTestFinished(() => client.close());
  const path = `${BASE}/machinedeployments/${GROUP}/scale`;
  const body = Buffer.from('{"spec":{"replicas":1}}');
  await expect(client.send({ method: 'PUT', path, headers: {}, body })).rejects.toThrow(NO_PERMIT);
  await expect(client.stream({ method: 'PUT', path, headers: {}, body })).rejects.toThrow(NO_PERMIT);
  await expect(client.json('DELETE', `${BASE}/machines/${GROUP}-0`)).rejects.toThrow(NO_PERMIT);
  expect(await client.json('GET', path)).toMatchObject({ spec: { replicas: 90 } });
  expect(cloud.calls).toHaveLength(1);
});
