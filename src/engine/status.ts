/** A group as operators and metrics see it. */
import type { GroupId, InstanceId } from '../control/facts.ts';
import { floorOf } from '../control/floor.ts';
import type { Held } from '../control/protocol.ts';
import { membersOf } from '../control/records.ts';
import type { Evidence } from './explain.ts';
import type { Group, Groups } from './groups.ts';

export interface GroupStatus {
  readonly id: GroupId;
  readonly name: string;
  /** From the latest reading. */
  readonly reported: number | undefined;
  readonly served: number | undefined;
  /** The latest reading was wrong, whether or not the mode let the guard correct it. */
  readonly correcting: boolean;
  readonly trusted: number | undefined;
  readonly floor: number;
  readonly instances: number;
  /** Members that the latest census lacked: what `accept` would release. */
  readonly missing: readonly InstanceId[];
  readonly pendingDeletes: readonly InstanceId[];
  readonly suspect: boolean;
  /** No running instance has a Node that the witness knows. */
  readonly unmatched: boolean;
  readonly pausedUntil: number | undefined;
  /** AWS: how many instances are protected from scale-in, by anyone. */
  readonly shielded: number | undefined;
  readonly shieldOff: boolean | undefined;
  readonly held: Held | undefined;
  /** From the latest census. */
  readonly evidence: Evidence | undefined;
}

export function describe(groups: Groups, group: Group): GroupStatus {
  const { id, name, state, lastRead, evidence } = group;
  const world = groups.world(group);
  const floor = floorOf(state.memory, undefined, world);
  const members = membersOf(state.memory.records);
  return {
    id,
    name,
    reported: lastRead?.reported,
    served: lastRead?.served,
    correcting: lastRead?.correcting ?? false,
    trusted: state.memory.trusted,
    floor: floor.size,
    instances: members.length,
    missing: members.filter(({ is }) => is === 'unlisted').map((member) => member.id),
    pendingDeletes: members.filter(({ deleteSent }) => deleteSent).map((member) => member.id),
    suspect: floor.counts.suspect,
    unmatched: state.unmatched ?? false,
    pausedUntil: state.pausedUntil > world.now ? state.pausedUntil : undefined,
    shielded: state.protection && [...state.protection.values()].filter((each) => each === 'on').length,
    shieldOff: state.memory.shield?.off,
    held: state.held,
    evidence,
  };
}
