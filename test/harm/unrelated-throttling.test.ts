/** Throttling of one call says little about the quota that a write's census draws on. */
import { expect, test } from 'vitest';
import { armError } from '../../src/simulator/azure/arm.ts';
import { setId } from '../../src/simulator/azure/models.ts';
import { send } from '../azure/support.ts';
import { GROUP } from '../support/stage.ts';
import { outcomeOf, scene } from './support.ts';

const TOO_MANY = armError(429, 'OperationNotAllowed', 'Too many requests.', { 'retry-after': '120' });

test.for([
  ['POST', `${setId('other')}/restart?api-version=2022-03-01`, { instanceIds: ['90'] }],
  ['GET', `${setId('other')}/virtualMachines?api-version=2022-03-01`, undefined],
  ['GET', '/subscriptions/s/providers/Microsoft.Compute/skus?api-version=2019-04-01', undefined],
] as const)('on Azure, a 429 for %s %s blocks no scale-up of gpu-pool', async ([method, path, body]) => {
  const { scaler, fleet, front, url } = await scene('Azure Uniform');
  fleet.add('other', 3);
  await scaler.read(GROUP);
  front.hook = (asked, truth) => (path.startsWith(`${asked.url.pathname}?`) ? TOO_MANY : truth());
  expect((await send(url, method, path, body)).status).toBe(429);
  expect(await outcomeOf(scaler.write(GROUP, 91, 90))).toBe('passes');
});
