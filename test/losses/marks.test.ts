/** Cluster API's delete annotation excuses a drop only where the marked Machine is the one that goes. */
import { describe, expect, test } from 'vitest';
import { MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { guardedCluster } from './machines.ts';
import { MINUTE } from './support.ts';

describe('in a MachinePool', () => {
  test.for([
    ['at once', 0, false],
    ['a quarter of an hour apart', 15 * MINUTE, false],
    ['with the mark taken back after each refusal', MINUTE, true],
  ] as const)('that deletes another Machine than the marked one, retries %s are refused', async ([, gap, unmarks]) => {
    const pool = { kind: 'ExampleMachinePool', honoursMarks: false };
    const { cluster, remove, unmark, clock } = await guardedCluster('abcde', { pool });
    const statuses = [];
    for (let round = 0; round < 4; round += 1) {
      statuses.push(await remove('e'));
      if (unmarks && statuses.at(-1) !== 200) await unmark('e');
      cluster.reconcile();
      clock.skip(gap);
    }
    expect({ running: cluster.running(), retries: statuses.slice(1) }).toEqual({
      running: expect.stringMatching(/^a?bcde$/),
      retries: [403, 403, 403],
    });
  });

  test('that honours marks, one Machine after another is removed', async () => {
    const pool = { kind: 'AzureMachinePool', honoursMarks: true };
    const { cluster, remove } = await guardedCluster('abcde', { pool });
    for (const name of 'edc') {
      expect(await remove(name)).toBe(200);
      cluster.reconcile();
    }
    expect(cluster.running()).toBe('ab');
  });
});

describe.for(['1.9', '1.11'] as const)('in an AWSMachinePool on Cluster API %s', (release) => {
  const options = { release, pool: { kind: 'AWSMachinePool', honoursMarks: false } };

  test('a mark excuses no drop', async () => {
    const { cluster, remove } = await guardedCluster('abcde', options);
    const status = await remove('e');
    cluster.reconcile();
    expect([status, cluster.running()]).toEqual([403, 'abcde']);
  });

  test('a raise passes', async () => {
    const { cluster, read, scale } = await guardedCluster('abcde', options);
    expect([await scale((await read()) + 1), cluster.replicas]).toEqual([200, 6]);
  });
});

describe('taking a mark back', () => {
  test.for(['PUT', 'merge patch'])('by %s is refused while its drop is outstanding', async (form) => {
    const { cluster, remove, unmark, patch, machinePath } = await guardedCluster('abc');
    expect(await remove('c')).toBe(200);
    const withoutMark = { metadata: { annotations: { [MARK]: null } } };
    const status = await (form === 'PUT' ? unmark('c') : patch(machinePath('c'), withoutMark));
    cluster.reconcile();
    expect([status, cluster.running()]).toEqual([403, 'ab']);
  });

  test('passes when no drop was sent', async () => {
    const { read, mark, unmark, scale } = await guardedCluster('abc');
    expect([await read(), await mark('c'), await unmark('c'), await scale(2)]).toEqual([3, 200, 200, 403]);
  });

  test('passes when the drop was refused', async () => {
    const { read, mark, unmark, scale } = await guardedCluster('abc');
    expect([await read(), await mark('c'), await scale(1), await unmark('c')]).toEqual([3, 200, 403, 200]);
  });

  test('passes when the drop was undone', async () => {
    const { cluster, remove, scale, unmark } = await guardedCluster('abc');
    expect([await remove('c'), await scale(3), await unmark('c')]).toEqual([200, 200, 200]);
    cluster.reconcile();
    expect(cluster.running()).toBe('abc');
  });

  test('passes when the controller has acted', async () => {
    const { cluster, remove, unmark } = await guardedCluster('abc');
    await remove('c');
    cluster.reconcile();
    expect([await unmark('c'), cluster.running()]).toEqual([200, 'ab']);
  });

  test('is told apart from a write that leaves the mark as it is', async () => {
    const { remove, annotate } = await guardedCluster('abc');
    await remove('c');
    expect([await annotate('c', {}), await annotate('a', {})]).toEqual([200, 200]);
  });
});

describe('with more than one mark', () => {
  test('a drop of one is refused where a stale mark sorts before the fresh one', async () => {
    const { cluster, remove } = await guardedCluster('abc');
    cluster.machine('a').annotations[MARK] = '2025-01-01 00:00:00 +0000 UTC';
    const status = await remove('c');
    cluster.reconcile();
    expect([status, cluster.running()]).toEqual([403, 'abc']);
  });

  test('two removals pass before the controller has acted on the first', async () => {
    const { cluster, remove } = await guardedCluster('abc');
    expect([await remove('c'), await remove('a')]).toEqual([200, 200]);
    cluster.reconcile();
    expect(cluster.running()).toBe('b');
  });

  test('a drop of two passes for two fresh marks', async () => {
    const { cluster, read, mark, scale } = await guardedCluster('abc');
    expect([await read(), await mark('a'), await mark('c'), await scale(1)]).toEqual([3, 200, 200, 200]);
    cluster.reconcile();
    expect(cluster.running()).toBe('b');
  });
});

describe('beside a running Machine that is unhealthy', () => {
  async function removing(marked: string, unhealthy: string, release: '1.8' | '1.9' | '1.11') {
    const { cluster, remove } = await guardedCluster('abc', { release });
    for (const name of unhealthy) cluster.machine(name).healthy = false;
    const status = await remove(marked);
    cluster.reconcile();
    return [status, cluster.running()];
  }

  test('before 1.9 a mark only ties with it, so the drop is refused where it sorts first', async () => {
    expect(await removing('c', 'a', '1.8')).toEqual([403, 'abc']);
  });

  test('before 1.9 the drop passes where the marked Machine sorts first', async () => {
    expect(await removing('a', 'c', '1.8')).toEqual([200, 'bc']);
  });

  test('before 1.9 the drop passes once every Machine is healthy', async () => {
    expect(await removing('c', '', '1.8')).toEqual([200, 'ab']);
  });

  test.for(['1.9', '1.11'] as const)('in %s a mark outranks it, and the drop passes', async (release) => {
    expect(await removing('c', 'a', release)).toEqual([200, 'ab']);
  });
});
