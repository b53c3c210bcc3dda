/** The autoscaler deletes up to ten nodes at once, and gives each call 5 s. This provider takes 1 s for each. */
import { expect, test } from 'vitest';
import { grpcScene, OK, REFUSED } from './grpc.ts';
import { tally } from './support.ts';

async function slow() {
  const staged = await grpcScene();
  const { handlers, clock, pool, read, remove } = staged;
  const carryOut = handlers.NodeGroupDeleteNodes!;
  handlers.NodeGroupDeleteNodes = (...asked) => clock.wait(1000).then(() => carryOut(...asked));
  await read();
  return { ...staged, removeTen: () => Promise.all(pool.live().slice(-10).map(remove)) };
}

const ten = (code: number) => Array.from({ length: 10 }, () => code);

test('ten deletes at once all pass', async () => {
  const { removeTen, pool, read } = await slow();
  expect(await removeTen()).toEqual(ten(OK));
  expect({ served: await read(), ...tally(pool) }).toEqual({ served: 80, running: 80, lost: 0 });
});

test('they share a census', async () => {
  const { removeTen, count } = await slow();
  const before = count('NodeGroupNodes');
  await removeTen();
  expect(count('NodeGroupDeleteNodes')).toBe(10);
  // Those that arrive while the first census is under way may need a second.
  expect(count('NodeGroupNodes') - before).toBeLessThanOrEqual(3);
});

test('an increase among them passes too', async () => {
  const { removeTen, resize, pool } = await slow();
  const [codes, { code }] = await Promise.all([removeTen(), resize(1)]);
  expect({ codes, code, ...tally(pool) }).toEqual({ codes: ten(OK), code: OK, running: 81, lost: 0 });
});

test.for([0, 85, 89])('all are refused while the provider reads its size as %i', async (reading) => {
  const { removeTen, pool } = await slow();
  pool.lies.reading = reading;
  expect({ codes: await removeTen(), ...tally(pool) }).toEqual({ codes: ten(REFUSED), running: 90, lost: 0 });
});

test('the census of deletes that have ended does not cover a later one', async () => {
  const { remove, pool } = await slow();
  expect(await Promise.all(pool.live().slice(-2).map(remove))).toEqual([OK, OK]);
  pool.lies.reading = 40;
  expect({ code: await remove(pool.live()[0]!), ...tally(pool) }).toEqual({ code: REFUSED, running: 88, lost: 0 });
});

test('one node that is deleted twice at once costs no other', async () => {
  const { remove, pool } = await slow();
  const machine = pool.live().at(-1)!;
  await Promise.all([remove(machine), remove(machine)]);
  expect(tally(pool)).toEqual({ running: 89, lost: 0 });
});
