/** New instances that take the ids of deleted ones. EC2 never gives an id out twice, so AWS is not here. */
import { describe, expect, test } from 'vitest';
import { GROUP, stage } from '../support/stage.ts';
import { addOne, type CloudName, CLOUDS, MINUTE, tally } from './support.ts';

const FREED = Array.from({ length: 10 }, (_, index) => 80 + index);

/** Ten of 90 instances were deleted by name through the guard, and the next ten to launch take their ids. */
async function afterDeletingTen(name: CloudName, delays = {}) {
  const [provider, rig] = CLOUDS[name];
  const staged = await stage(provider, rig, {}, { delays });
  const { fleet, pool, scaler, clock } = staged;
  await scaler.read(GROUP);
  await scaler.remove(GROUP, FREED);
  const fresh = fleet.nextId.bind(fleet);
  fleet.nextId = () => FREED.find((id) => !pool.all().some((machine) => machine.id === id)) ?? fresh();

  /** Scales up on a stale size of 80, once any raise has settled. A refusal is followed by a true size. */
  const addOneToStaleSize = async () => {
    clock.skip(2.5 * MINUTE);
    pool.lies.reading = 80;
    if ((await addOne(scaler)).outcome === 'passes') return;
    pool.lies = {};
    await addOne(scaler);
  };
  /** A size that the guard does not expect makes it take a census. */
  const showList = async () => {
    pool.lies.reading = 0;
    await scaler.read(GROUP);
    pool.lies = {};
  };
  return { ...staged, addOneToStaleSize, showList };
}

describe.for(['Azure Uniform', 'Azure Flexible', 'gRPC', 'Cluster API'] as const)('on %s', (name) => {
  test('an id counts again after a raise', async () => {
    const { scaler, pool, addOneToStaleSize } = await afterDeletingTen(name);
    await scaler.write(GROUP, 90, await scaler.read(GROUP));
    await addOneToStaleSize();
    expect(tally(pool)).toEqual({ running: 91, lost: 0 });
  });

  test('an id counts again after it was absent, though the guard saw no raise', async () => {
    const { pool, showList, addOneToStaleSize } = await afterDeletingTen(name);
    await showList();
    pool.resize(90);
    await addOneToStaleSize();
    expect(tally(pool)).toEqual({ running: 91, lost: 0 });
  });

  test('deleted instances that are still listed as going do not count', async () => {
    const { scaler, pool } = await afterDeletingTen(name, { delete: 10 * MINUTE });
    const { served } = await addOne(scaler);
    expect({ served, ...tally(pool) }).toEqual({ served: 80, running: 81, lost: 0 });
  });
});

describe.for(['Azure Uniform', 'Azure Flexible'] as const)('on %s, with no raise and no absence seen', (name) => {
  test('a VM with another vmId counts, where the last list showed its id as being deleted', async () => {
    const { pool, clock, showList, addOneToStaleSize } = await afterDeletingTen(name, { delete: 10_000 });
    await showList();
    clock.skip(10_000);
    pool.resize(90);
    await addOneToStaleSize();
    expect(tally(pool)).toEqual({ running: 91, lost: 0 });
  });

  test('a VM with another vmId counts, where no list came between', async () => {
    const { pool, addOneToStaleSize } = await afterDeletingTen(name);
    pool.resize(90);
    await addOneToStaleSize();
    expect(tally(pool)).toEqual({ running: 91, lost: 0 });
  });
});
