/** The floor: the smallest target that removes nothing. */
import type { Census, Ledger, World } from './model.ts';

/** The floor and every number that went into it. */
export interface Evidence {
  readonly floor: number;
  /** The floor without the settling raise. */
  readonly held: number;
  readonly reading: number | undefined;
  readonly trusted: number | undefined;
  /** Weights: of the census's instances that count, of all members, and of those that a Node vouches for. */
  readonly listed: number;
  readonly members: number;
  readonly vouched: number;
  /** Counts: of all members, and of those that the census lacks. */
  readonly instances: number;
  readonly missing: number;
  readonly surge: number;
  readonly settling: number;
  readonly suspect: boolean;
}

/** Weighs a ledger that has taken this census in, so that its trusted target is at least the reading. */
export function weigh(ledger: Ledger, census: Census, world: World): Evidence {
  let listed = 0;
  for (const { id, weight, leaving } of census.instances) {
    if (!leaving && !ledger.deletes.get(id)?.confirmed) listed += weight;
  }
  let [members, vouched, missing] = [0, 0, 0];
  for (const [id, member] of ledger.members) {
    members += member.weight;
    if (world.nodes.stateOf(id) === 'vouches') vouched += member.weight;
    if (member.missing) missing += 1;
  }
  const { reading, surge } = census;
  const { trusted, suspect } = ledger;
  const held = Math.max(
    Math.max(listed, vouched) - surge,
    Math.min(members, trusted ?? 0),
    suspect ? (trusted ?? 0) : 0,
  );
  const settling = settlingRaise(ledger, world);
  const floor = Math.max(held, settling);
  const instances = ledger.members.size;
  return { floor, held, reading, trusted, listed, members, vouched, instances, missing, surge, settling, suspect };
}

/** The floor of the last census, carried forward through the writes since. */
export function standingFloor(ledger: Ledger, world: World): number {
  const trusted = ledger.trusted ?? 0;
  let members = 0;
  for (const member of ledger.members.values()) members += member.weight;
  return Math.max(ledger.suspect ? trusted : Math.min(members, trusted), settlingRaise(ledger, world));
}

function settlingRaise({ raise }: Ledger, world: World): number {
  return raise && world.now - raise.at < world.settle ? raise.target : 0;
}
