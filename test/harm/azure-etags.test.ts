/** After any 412 to a PUT with `If-Match`, the autoscaler reads the size again and may report success. */
import { expect, test } from 'vitest';
import { armError } from '../../src/simulator/azure/arm.ts';
import { send, SET } from '../azure/support.ts';
import { scene, tally } from './support.ts';

async function conditional() {
  const staged = await scene('Azure Uniform');
  staged.front.hook = ({ headers }, truth) =>
    (headers['if-match'] ?? '"2"') === '"2"' ? truth() : armError(412, 'PreconditionFailed', 'The set has changed.');
  const put = async (capacity: number, etag?: string) => {
    const headers = etag === undefined ? {} : { 'If-Match': etag };
    const { status, error } = await send(staged.url, 'PUT', SET, { sku: { capacity } }, headers);
    return { status, code: error?.code, ...tally(staged.pool) };
  };
  return put;
}

test.for([
  ['with If-Match', '"2"', 409],
  ['without If-Match', undefined, 412],
] as const)('the refusal of a low PUT %s has its own status', async ([, etag, status]) => {
  const put = await conditional();
  expect(await put(1, etag)).toEqual({ status, code: 'CapacityGuardRefused', running: 90, lost: 0 });
});

test("a scale-up keeps its If-Match, and Azure's own 412 comes back", async () => {
  const put = await conditional();
  expect(await put(91, '"1"')).toEqual({ status: 412, code: 'PreconditionFailed', running: 90, lost: 0 });
  expect(await put(91, '"2"')).toEqual({ status: 200, running: 91, lost: 0 });
});
