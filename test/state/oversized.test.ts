/** Damaged state is read at every start, so none may be able to exhaust the memory that the image gives the guard. */
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { rig } from '../../src/simulator/azure/index.ts';
import { fakeApi } from '../kubernetes/fake-api.ts';
import { serve } from '../support/command.ts';
import { GROUP, startCloud } from '../support/stage.ts';

const KEY = 'state.json.gz';
const many = (item: string, count: number) => `[${`${item},`.repeat(count - 1)}${item}]`;
const group = (members: string) =>
  `{"id":"a","changedAt":1,"seenAt":1,"members":${members},"deletes":[],"departed":[]}`;

test.for<[string, () => string, string]>([
  ['300,000 empty groups', () => many('{}', 300_000), 'over 20000 groups'],
  ['400,000 empty instances', () => `[${group(many('{}', 400_000))}]`, 'groups.0.members.0.id is not valid'],
  ['1,900,000 numbers for instances', () => `[${group(many('0', 1_900_000))}]`, 'groups.0.members.0 is not valid'],
  ['10,000,000 numbers', () => many('0.5', 10_000_000), 'over 2000000 values'],
  ['70 MiB of text', () => `"${'x'.repeat(70 * 2 ** 20)}"`, 'does not unpack'],
])('a packed state of %s is set aside, and the guard works', async ([, groups, cause]) => {
  const [api, { cloud }] = [await fakeApi(), await startCloud(rig)];
  const stored = gzipSync(`{"version":1,"groups":${groups()}}`).toString('base64');
  api.configMap = { metadata: { name: 'state' }, binaryData: { [KEY]: stored } };
  const settings = { provider: 'azure', upstream: cloud.url, kubeconfig: api.kubeconfig, stateConfigmap: 'state' };
  const { url, logs } = await serve(settings, { NODE_OPTIONS: '--max-old-space-size=256' });
  expect(await rig.scaler(url).read(GROUP)).toBe(90);
  expect(logs.find(({ kind }) => kind === 'damaged')?.msg).toContain(cause);
  expect(api.configMap.binaryData[`${KEY}.damaged`]).toBe(stored);
});
