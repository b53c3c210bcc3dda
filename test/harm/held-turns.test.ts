/** A write waits for nothing that cannot help it. */
import { mkdirSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { armError } from '../../src/simulator/azure/arm.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { setId } from '../../src/simulator/azure/models.ts';
import { HONEST } from '../support/intercept.ts';
import { GROUP, scratch } from '../support/stage.ts';
import { isRead, outcomeOf, scene } from './support.ts';

test('in observe mode, a store that fails at once does not delay each terminate by 2 s', async () => {
  const stateDir = scratch();
  mkdirSync(join(stateDir, 'state.json'));
  const { scaler, clock } = await scene('AWS', { settings: { stateDir, mode: 'observe' } });
  await scaler.read(GROUP);
  const start = clock.now();
  for (let id = 80; id < 90; id += 1) await scaler.remove(GROUP, [id]);
  expect(clock.now() - start).toBeLessThan(5000);
});

test('a write whose caller has hung up gives up its turn and its census', async () => {
  const { scaler, clock, front, url } = await scene('Azure Uniform', { rig: azureRig({ pageSize: 9 }) });
  await scaler.read(GROUP);
  front.hook = (asked, truth) => (isRead(asked) ? clock.wait(8000).then(truth) : truth());
  const headers = { authorization: 'Bearer test-token', 'content-type': 'application/json' };
  const write = request(`${url}${setId(GROUP)}?api-version=2022-03-01`, { method: 'PATCH', headers });
  write.on('error', () => {}).end(JSON.stringify({ sku: { capacity: 91 } }));
  await clock.wait(1000);
  write.destroy();
  await clock.wait(1000);
  expect(await outcomeOf(scaler.remove(GROUP, [89]))).toBe('passes');
});

test("after a 429, one group's slow census does not hold up the write of another", async () => {
  const { scaler, fleet, clock, front } = await scene('Azure Uniform');
  await scaler.read(GROUP);
  front.hook = () => armError(429, 'OperationNotAllowed', 'Too many requests.', { 'retry-after': '1' });
  await scaler.read(GROUP).catch(() => {});
  await clock.pass(60_000);

  fleet.add('slow', 3);
  front.hook = (asked, truth) => {
    const slow = asked.headers['user-agent'] === 'capacity-guard' && asked.url.pathname.includes('/slow');
    return slow ? clock.wait(30_000).then(truth) : truth();
  };
  await scaler.read('slow');
  const start = clock.now();
  await scaler.write(GROUP, 91, 90);
  const took = clock.now() - start;
  front.hook = HONEST;
  expect(took).toBeLessThan(2000);
});
