import { describe, expect, test, vi } from 'vitest';
import { UnfilledTargets } from '../../src/findings/unfilled.ts';
import { rig as aws } from '../../src/simulator/aws/index.ts';
import { rig as azure } from '../../src/simulator/azure/index.ts';
import { rig as clusterApi } from '../../src/simulator/cluster-api/index.ts';
import { rig as grpc } from '../../src/simulator/grpc/index.ts';
import { GROUP, stage } from '../support/stage.ts';

const MINUTE = 60_000;

test.for(Object.entries({ azure, aws, grpc, 'cluster-api': clusterApi }))(
  'on %s, a failed scale-up is a finding until it fills',
  async ([provider, rig]) => {
    const { pool, scaler, clock, metric } = await stage(provider, rig, { findings: true }, { instances: 10 });
    const finding = async () => {
      clock.skip(MINUTE);
      await scaler.read(GROUP);
      return metric(`finding{finding="unfilled-target",subject="${GROUP}"}`);
    };
    pool.quota = 10;
    await scaler.write(GROUP, 13, await scaler.read(GROUP));
    await expect.poll(finding, { timeout: 25_000 }).toBe(1);
    pool.quota = Infinity;
    pool.converge();
    await expect.poll(finding, { timeout: 25_000 }).toBeUndefined();
  },
);

test.for([
  [{ repair: 'unfilled-target' }, 'azure has no such repair'],
  [{ repair: 'startup-taint' }, 'needs a cluster'],
  [{ findings: true, startupTaint: 'a.com/b:NoExecute' }, 'with no value or effect'],
] as const)('%o fails the start', async ([settings, cause]) => {
  await expect(stage('azure', azure, settings)).rejects.toThrow(cause);
});

describe('minute by minute', () => {
  const running = (length: number) => Array.from({ length }, (_, id) => ({ id, weight: 1, status: 'counts' }));

  function watched() {
    const state = {
      now: 0,
      target: 13,
      filled: 10,
      leading: true,
      failing: false,
      pausedUntil: undefined as number | undefined,
    };
    const trim = vi.fn(async (_group: unknown, _slots: number) => ({ outcome: 'repaired' as const, detail: '' }));
    const guard: any = {
      status: () => [{ id: 'a', name: 'a', trusted: state.target, pausedUntil: state.pausedUntil }],
      peek: vi.fn(async () =>
        state.failing
          ? undefined
          : { reading: state.target, instances: [...running(state.filled), { weight: 5, status: 'terminating' }] },
      ),
    };
    const clock: any = { now: () => state.now };
    const detector = new UnfilledTargets({ guard, clock, after: 15 * MINUTE, leading: () => state.leading, trim });
    const pass = async (minutes: number) => {
      let problems = await detector.scan();
      for (const end = state.now + minutes * MINUTE; state.now < end; problems = await detector.scan())
        state.now += 1000;
      return problems;
    };
    return { state, trim, peek: guard.peek, pass };
  }

  test('it is raised at 15 minutes and not before', async () => {
    const { pass } = watched();
    expect(await pass(14.9)).toEqual([]);
    expect((await pass(0.1))[0]!.cause).toContain(
      'a target of 13 with 10 filled, and 3 have stayed unfilled for 15 min',
    );
  });

  test('a group that keeps growing, with something always booting, stays quiet', async () => {
    const { state, pass } = watched();
    for (let round = 0; round < 6; round++) {
      expect(await pass(10)).toEqual([]);
      Object.assign(state, { filled: state.target, target: state.target + 3 });
    }
  });

  test('slots that were given up and asked for again start afresh', async () => {
    const { state, pass } = watched();
    await pass(14.5);
    state.target = 10;
    await pass(0.1);
    state.target = 13;
    expect(await pass(14)).toEqual([]);
  });

  test('the repair leaves a later raise and a replacement to boot, and looks again first', async () => {
    const { state, trim, pass } = watched();
    await pass(14);
    Object.assign(state, { target: 20, filled: 9 });
    const [problem] = await pass(2);
    await problem!.repair!();
    state.filled = 20;
    expect(await problem!.repair!()).toMatchObject({ outcome: 'skipped' });
    expect(trim.mock.calls.map(([, slots]) => slots)).toEqual([3]);
  });

  test('a replica that has lost the lead repairs nothing', async () => {
    const { state, pass } = watched();
    await pass(16);
    state.leading = false;
    expect(await pass(1)).toMatchObject([{ repair: undefined }]);
  });

  test('a paused group is not repaired, and one that cannot be read is withdrawn', async () => {
    const { state, pass } = watched();
    state.pausedUntil = Infinity;
    expect(await pass(16)).toMatchObject([{ repair: undefined }]);
    state.failing = true;
    expect(await pass(16)).toEqual([]);
  });

  test('a full group costs a census every 5 minutes, and none on a standby', async () => {
    const { state, peek, pass } = watched();
    state.filled = 13;
    await pass(59);
    state.leading = false;
    await pass(60);
    expect(peek).toHaveBeenCalledTimes(12);
  });
});
