/** Instance lists that pass through on their way to the autoscaler. They cost nothing, and keep the members current. */
import { absorb, lacksMember } from '../policy/reconcile.ts';
import { attemptWithin, type Group } from './groups.ts';
import type { Pipeline } from './pipeline.ts';
import type { Listing } from './provider.ts';

const ONLY_PAGE = { first: true, last: true };

/** Adds a list to its group's ledger, unless it predates the last write. Returns the group if it calls for a census. */
export function takeIn({ groups, policy, clock }: Pipeline, listing: Listing, started: number): Group | undefined {
  const group = groups.see(listing.group);
  const { first, last } = listing.page ?? ONLY_PAGE;
  if (first) group.pages = last ? undefined : { started, instances: new Map() };
  const { pages } = group;
  if (pages) for (const instance of listing.instances) pages.instances.set(instance.id, instance);
  if (last) group.pages = undefined;
  if (group.written > started) return undefined;

  const joined = last && pages !== undefined && group.written < pages.started;
  const instances = joined ? [...pages.instances.values()] : listing.instances;
  groups.update(group, absorb(group.ledger, instances, groups.world(group)));
  const complete = joined || (first && last);
  const surprising = group.ledger.shown !== undefined || (complete && lacksMember(group.ledger, instances));
  return surprising && !attemptWithin(clock, group, policy.cacheTtl) ? group : undefined;
}
