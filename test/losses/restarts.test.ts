/** A guard that dies just as the cloud takes a raise, and a successor that is shown none of the new instances. */
import { cpSync, readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import type { Pool } from '../../src/simulator/fleet.ts';
import { fakeApi, PATIENT } from '../kubernetes/fake-api.ts';
import { serve } from '../support/command.ts';
import { GROUP, scratch, stage, startCloud, startGuard } from '../support/stage.ts';
import { addOne, type CloudName, CLOUDS, outcomeOf, tally } from './support.ts';

const isWhole = (file: string) => !file.endsWith('.tmp');
const untilSaved = (folder: string) => expect.poll(() => readdirSync(folder).some(isWhole), PATIENT).toBe(true);

/** Runs `act` once, when the cloud has the write of 120 and has not yet answered it. */
function onRaise(pool: Pool, act: () => void) {
  const converge = pool.converge.bind(pool);
  pool.converge = () => {
    if (pool.target === 120) {
      pool.converge = converge;
      act();
    }
    converge();
  };
}

describe.for(['AWS', 'Azure Uniform', 'gRPC', 'Cluster API'] satisfies CloudName[])('on %s', (name) => {
  const [provider, rig] = CLOUDS[name];
  // A gRPC provider adds to its own reading, so there the dangerous one is the size before the raise.
  const lies = name === 'gRPC' ? { reading: 90, listed: 90 } : { reading: 0, listed: 0 };

  async function raiseAndRestart(ending: 'crash' | 'shutdown') {
    const [stateDir, atRaise] = [scratch(), scratch()];
    const first = await stage(provider, rig, { stateDir });
    const { pool, cloud, clock } = first;
    await first.scaler.read(GROUP);
    await untilSaved(stateDir);
    onRaise(pool, () => cpSync(stateDir, atRaise, { recursive: true, filter: isWhole }));
    await first.scaler.write(GROUP, 120, 90);
    await first.stop();

    pool.lies = lies;
    const settings = { provider, ...cloud.settings, stateDir: ending === 'crash' ? atRaise : stateDir };
    const { served } = await addOne(rig.scaler((await startGuard(settings, clock)).url));
    return { served, lost: pool.lost };
  }

  test('a raise is on disk by the time the cloud has it', async () => {
    // The guard never learnt that the raise landed, so it serves a reading of the earlier size, and defers the write.
    expect(await raiseAndRestart('crash')).toEqual({ served: name === 'gRPC' ? 90 : 120, lost: 0 });
  });

  test('a raise outlives an orderly shutdown', async () => {
    expect(await raiseAndRestart('shutdown')).toEqual({ served: 120, lost: 0 });
  });
});

test('a raise outlives a SIGKILL that comes before the cloud answers', async () => {
  const [provider, rig] = CLOUDS['Azure Uniform'];
  const { pool, cloud } = await startCloud(rig);
  const settings = { provider, ...cloud.settings, stateDir: scratch() };
  const first = await serve(settings);
  await rig.scaler(first.url).read(GROUP);
  await untilSaved(settings.stateDir);
  onRaise(pool, () => first.child.kill('SIGKILL'));
  await expect(rig.scaler(first.url).write(GROUP, 120, 90)).rejects.toThrow('fetch failed');
  await first.exited;

  pool.lies = { reading: 0, listed: 0 };
  await addOne(rig.scaler((await serve(settings)).url));
  expect(tally(pool)).toEqual({ running: 121, lost: 0 });
});

describe('with the state in a ConfigMap', () => {
  const [provider, rig] = CLOUDS['Azure Uniform'];

  async function saved() {
    const api = await fakeApi();
    const settings = { kubeconfig: api.kubeconfig, stateConfigmap: 'state' };
    const staged = await stage(provider, rig, settings);
    await staged.scaler.read(GROUP);
    await expect.poll(() => api.configMap, PATIENT).toBeDefined();
    return { ...staged, api, settings };
  }

  test('a raise is there by the time the cloud has it', async () => {
    const { api, settings, scaler, pool, cloud, clock, stop } = await saved();
    let atRaise: unknown;
    onRaise(pool, () => (atRaise = api.configMap));
    await scaler.write(GROUP, 120, 90);
    await stop();

    api.configMap = atRaise;
    pool.lies = { reading: 0, listed: 0 };
    await addOne(rig.scaler((await startGuard({ provider, ...cloud.settings, ...settings }, clock)).url));
    expect(tally(pool)).toEqual({ running: 121, lost: 0 });
  });

  test.for([500, 'hang'] as const)('a save that meets a %s does not stop the raise', async (fault) => {
    const { api, scaler, pool } = await saved();
    api.fault = (_, url) => (url.pathname.includes('/configmaps') ? fault : undefined);
    expect(await outcomeOf(scaler.write(GROUP, 120, 90))).toBe('passes');
    api.fault = () => {};
    expect(tally(pool)).toEqual({ running: 120, lost: 0 });
  });
});

test('a raise that the cloud turned down is no floor, before a restart or after', async () => {
  const [provider, rig] = CLOUDS.AWS;
  const stateDir = scratch();
  const { scaler, pool, cloud, clock, stop } = await stage(provider, rig, { stateDir });
  await expect(scaler.write(GROUP, 1001, await scaler.read(GROUP))).rejects.toMatchObject({ kind: 'error' });
  expect(await scaler.read(GROUP)).toBe(90);
  await stop();
  await addOne(rig.scaler((await startGuard({ provider, ...cloud.settings, stateDir }, clock)).url));
  expect(tally(pool)).toEqual({ running: 91, lost: 0 });
});
