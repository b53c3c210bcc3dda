import { expect, test } from 'vitest';
import { searchDeletes } from './deletes.ts';
import { type Edit, mutant, withoutRule } from './mutants.ts';

const DEPTH = Number(process.env.DELETES_DEPTH ?? 3);
const LOST = 'work was lost';
const TOO_FAST = 'within ten minutes';

test(`no run of ${DEPTH} moves loses work by a delete, or keeps a drained Node`, { timeout: 600_000 }, () => {
  const { states, broken } = searchDeletes(DEPTH);
  expect(broken).toBeUndefined();
  expect(states).toBeGreaterThan(1000);
});

test.for<[string, Edit, string]>([
  ['busy Nodes', ["return 'busy-node';", 'return undefined;'], LOST],
  ['a missing view', ["return 'no-view-of-nodes';", 'return undefined;'], LOST],
  ['pods that cannot be listed', ["undefined : 'pods-not-listed'", 'undefined : undefined'], LOST],
  ['unmatched Nodes', ["return 'unmatched-node';", 'return undefined;'], LOST],
  ['a taint while pods cannot be listed', ['node.pods || node.tainted', 'node.pods'], 'a drained Node was kept'],
  ['the pace', ['lately.size < allowance', 'true'], TOO_FAST],
  ['saving the pace', ['paced: [...paced].map(([id, at]) => ({ id, at }))', 'paced: []'], TOO_FAST],
  ['a freeze', withoutRule('An instance that never ran is an unfilled slot'), 'under a freeze'],
])('the search notices a change to the rule on %s', { timeout: 180_000 }, async ([, edit, complaint]) => {
  const faulty = await mutant('test/explore/deletes.ts', edit);
  expect(faulty.searchDeletes(3).broken?.at(-1)).toContain(complaint);
});
