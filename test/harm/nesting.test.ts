/** A deeply nested body takes far more memory parsed than sent, so it is refused for its depth before that. */
import { describe, expect, test } from 'vitest';
import { BASE } from '../../src/simulator/cluster-api/api-server.ts';
import { send, SET } from '../azure/support.ts';
import { GROUP } from '../support/stage.ts';
import { scene, tally } from './support.ts';

const SCALE = `${BASE}/machinedeployments/${GROUP}/scale`;
const BYTES = 8 * 2 ** 20;

describe.for([
  ['Azure Uniform', SET, { sku: { capacity: 91 } }],
  ['Cluster API', SCALE, { spec: { replicas: 91 } }],
] as const)('on %s', ([name, path, raise]) => {
  async function put(body: string | object) {
    const { url, pool } = await scene(name);
    const { status, text } = await send(url, 'PUT', path, body, { 'content-type': 'application/json' });
    return { status, text, ...tally(pool) };
  }

  // Only a check that comes before the parser can tell the depth of a body that is no JSON.
  test.for([
    ['closed', () => '['.repeat(BYTES / 2) + ']'.repeat(BYTES / 2)],
    ['never closed', () => '['.repeat(BYTES)],
  ] as const)('8 MiB of brackets that are %s are refused for their depth', async ([, body]) => {
    expect(await put(body())).toMatchObject({ text: expect.stringContaining('nests deeper'), running: 90 });
  });

  test('brackets in a string, or side by side, are no depth', async () => {
    const [note, list] = [`\\"${'['.repeat(1000)}\\`, Array.from({ length: 1000 }, () => [{}])];
    // In a field that each cloud's write may hold.
    const filler = { [name === 'Cluster API' ? 'metadata' : 'name']: [note, '{'.repeat(1000), list] };
    expect(await put({ ...filler, ...raise })).toMatchObject({ status: 200, running: 91 });
  });
});

test('on Cluster API, nested brackets in an apply patch, which is YAML, are refused', async () => {
  const { url, pool } = await scene('Cluster API');
  const type = { 'content-type': 'application/apply-patch+yaml' };
  const { text } = await send(url, 'PATCH', SCALE, '['.repeat(2 ** 16), type);
  expect({ text, ...tally(pool) }).toMatchObject({ text: expect.stringContaining('not valid YAML'), running: 90 });
});
