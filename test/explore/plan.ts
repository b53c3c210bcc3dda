/** How far each family is searched, and which search misses each rule soonest. A scope is instances, faults, writes. */
import type { Family, Scope } from './families.ts';

export interface Run {
  readonly family: Family;
  readonly scope: Scope;
}

const ANY = Infinity;

function run(family: Family, size: number, faults: number, writes: number): Run {
  return { family, scope: { size, faults, writes } };
}

export const QUICK: readonly Run[] = [
  run('lies', 2, 3, 0),
  run('lies to a witness', 2, 2, 0),
  run('passing lists', 2, 2, 0),
  run('outages', 2, 2, 0),
  run('unsteady Nodes', 2, 1, 0),
  run('surge', 2, 2, 0),
  run('honest surge', 2, 1, 1),
  run('replacements', 2, 2, 1),
  run('lingering Nodes', 2, 1, 1),
  run('honest cloud', 2, 1, 1),
  run('raises', 2, 1, 1),
  run('saved restarts', 2, 1, 1),
  run('restarts with a witness', 2, 2, 0),
  run('blank restarts', 2, 4, 0),
  run('Azure deletes', 2, 1, 1),
  run('false deletes', 2, 1, 1),
  run('AWS terminates', 2, 1, 1),
  run('late launches', 2, 1, 1),
  run('gRPC', 2, 1, 1),
  run('Cluster API', 2, 2, 1),
  run('booting Machines', 2, 2, 0),
  run('whole groups', 2, 1, 1),
  run('races', 2, 2, 0),
  run('queues', 2, 2, 0),
];

export const FULL: readonly Run[] = [
  run('lies', 3, ANY, 0),
  run('lies', 3, 2, 1),
  run('lies to a witness', 3, 2, 0),
  run('lies to a witness', 2, ANY, 0),
  run('passing lists', 3, 3, 0),
  run('passing lists', 3, 2, 1),
  run('outages', 3, 3, 0),
  run('outages', 3, 2, 1),
  run('unsteady Nodes', 3, 1, 0),
  run('unsteady Nodes', 2, 3, 0),
  run('surge', 3, 3, 0),
  run('honest surge', 3, ANY, 1),
  run('replacements', 3, ANY, 1),
  run('lingering Nodes', 3, 2, 0),
  run('honest cloud', 3, 2, 1),
  run('raises', 3, 2, 1),
  run('saved restarts', 3, 2, 1),
  run('restarts with a witness', 3, 3, 0),
  run('blank restarts', 3, ANY, 0),
  run('blank restarts', 3, 2, 1),
  run('Azure deletes', 3, 2, 1),
  run('false deletes', 3, 3, 1),
  run('AWS terminates', 3, 2, 1),
  run('late launches', 3, 3, 1),
  run('gRPC', 3, 2, 1),
  run('Cluster API', 3, 2, 2),
  run('booting Machines', 3, 2, 1),
  run('whole groups', 3, 2, 1),
  run('races', 3, 2, 0),
  run('queues', 3, 0, 1),
];

export const MISSED_BY: Record<string, Run> = {
  'its Node is Ready again, so it is back': run('false deletes', 1, 3, 1),
  'an accepted delete outweighs the list only for a while, and until the id has been absent': run('gRPC', 1, 2, 1),
  'another VM has its id, so its delete is done': run('Azure deletes', 2, 3, 1),
  'a list shows it, so it counts': run('lies', 2, 2, 0),
  'a census lacks it, so it is in doubt': run('lies', 1, 1, 0),
  'a list shows it leaving': run('saved restarts', 1, 1, 0),
  'a probe shows it leaving, or in another group': run('saved restarts', 1, 2, 0),
  'it was deleted by name, and both list and probe lack it': run('honest cloud', 1, 0, 1),
  'its delete has failed, if its Node is Ready again or it stays listed': run('Azure deletes', 1, 3, 1),
  'the list lacks it, and its Node is down': run('lies to a witness', 1, 1, 0),
  'its absence is timed': run('lies', 1, 1, 0),
  'a Ready Node, or a probe that contradicts the list, stops the timer': run('lies', 2, 4, 0),
  'it has been absent for confirm-after': run('lies', 1, 1, 0),
  'its Node has gone down since it was deleted': run('false deletes', 1, 3, 1),

  'a group that was recreated starts afresh': run('whole groups', 1, 1, 0),
  'the list speaks for every instance': run('lies', 1, 0, 0),
  'a Ready Node that no list has shown counts': run('blank restarts', 1, 1, 0),
  'a longer list than this one is taken for a raise': run('passing lists', 1, 3, 0),
  'a raise ends when its instances have been listed': run('raises', 1, 1, 1),
  'a larger size after a lowering may be a raise by someone else': run('late launches', 2, 5, 1),

  'a raise is a floor until its instances are listed': run('raises', 1, 1, 1),
  'a lowering that passed takes the raise down with it': run('Cluster API', 2, 1, 2),
  'after a raise, a new instance may have the id of a deleted one': run('gRPC', 2, 2, 2),
  'a target already allows for the deletes that were sent before it': run('Azure deletes', 1, 1, 2),
  'a mark pays for one drop': run('Cluster API', 2, 1, 1),
  'a lowering is watched for late launches': run('late launches', 1, 2, 1),
  'the target that the cloud accepted is trusted': run('raises', 1, 0, 1),

  'seen-running': run('lies', 1, 1, 0),
  'ready-nodes': run('blank restarts', 1, 2, 0),
  remembered: run('lies', 1, 3, 0),
  'list-in-doubt': run('lies', 2, 2, 0),
  'unaccounted-for': run('lies', 2, 3, 0),
  'raise-settling': run('raises', 1, 1, 1),
  'surge closes a gap': run('honest surge', 2, 1, 0),
  'surge is never subtracted alone': run('surge', 2, 2, 0),

  'a blind write keeps the size': run('outages', 1, 1, 1),
  'a blind write keeps every instance that may run': run('outages', 1, 3, 0),
  'size-changed': run('late launches', 2, 4, 1),
  'below-floor': run('lies', 1, 0, 0),
  'launch-under-way': run('late launches', 1, 1, 0),
  'parked-instances': run('whole groups', 1, 1, 0),
  'ambiguous-marks': run('Cluster API', 2, 2, 0),
  'mark-in-use': run('Cluster API', 1, 1, 1),
  'a name pays once': run('AWS terminates', 2, 0, 1),
  'a raise is saved first': run('saved restarts', 1, 2, 1),
  'a name that could pay twice is saved first': run('saved restarts', 2, 1, 1),

  'never shown': run('lies', 1, 1, 0),
  forgotten: run('lies', 1, 2, 0),
  'denied by every source': run('lies', 1, 4, 0),
  'reported deleted': run('gRPC', 1, 1, 1),
  'changed since the census': run('races', 2, 1, 0),
  'wrong but adds up': run('lies', 2, 4, 0),
  'taken for surge': run('surge', 1, 1, 0),
};
