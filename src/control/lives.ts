/** Each instance's life from first sight to its end, so that a loss is reported once. No floor depends on it. */
import { type Census, type Instance, type InstanceId, weightOf, type World } from './facts.ts';
import { differ, type InstanceRecord, type Memory, membersOf, REMEMBER_MS } from './records.ts';

/** A dead instance's Node stays Ready for up to 50 s. After this long, a Ready Node shows that the instance runs. */
export const NODE_LAG_MS = 75_000;
/** An instance that still has no Node after this long is not just booting. */
const JOIN_MS = 15 * 60_000;

/** A write through the guard has named the instance for removal. */
export interface Name {
  readonly at: number;
  /** What its end counts as, if its Node was not drained. */
  readonly loss?: 'busy-delete' | 'unknown' | undefined;
  /** How its Node was out of service then. `back`: it is in service again, so the name excuses nothing any more. */
  readonly node?: 'closed' | 'down' | 'back' | undefined;
}

export interface Life {
  readonly identity?: string | undefined;
  /** Undefined if it was there when the guard first saw the group. */
  readonly arrivedAt?: number | undefined;
  /** The name of its Node. */
  readonly node?: string | undefined;
  readonly spot?: boolean | undefined;
  /** Its Node was cordoned or tainted for removal when it was last seen. */
  readonly closed?: boolean | undefined;
  /** When a list last showed it in its slot. */
  readonly listedAt?: number | undefined;
  /** What the latest list said. */
  readonly health?: Instance['health'];
  /** Some list has shown it running. */
  readonly ran?: boolean | undefined;
  readonly named?: Name | undefined;
  /** Since when the list has lacked it, or shown it leaving. */
  readonly missingSince?: number | undefined;
  /** Whether the group's target has fallen since then, though no write through the guard lowered it. */
  readonly targetFell?: boolean | undefined;
  /** `due`: it has gone, and may be a loss. `asked`: the inquiry is under way. */
  readonly end?: { readonly at: number; readonly stage: 'due' | 'asked' | Closed } | undefined;
}

type Closed = 'excused' | 'reported';

export type Lives = ReadonlyMap<InstanceId, Life>;

/** What has just come in. */
export interface News {
  readonly rows: ReadonlyMap<InstanceId, Instance>;
  readonly census: Census | undefined;
}

/** Follows the change from one memory to the next. */
export function followLives(before: Memory, after: Memory, news: News, world: World): Map<InstanceId, Life> {
  const { now } = world;
  const { census } = news;
  const recreated = differ(before.identity, after.identity);
  const owed = membersOf(before.records).filter(({ deleteSent }) => deleteSent?.shrinks);
  const fell = census?.reading !== undefined && census.reading < (before.trusted ?? 0) - weightOf(owed);
  const lives = new Map<InstanceId, Life>();
  for (const id of new Set([...before.records.keys(), ...after.records.keys(), ...(before.lives?.keys() ?? [])])) {
    const [was, is, row] = [before.records.get(id), after.records.get(id), news.rows.get(id)];
    let life = before.lives?.get(id) ?? (isMember(was) ? { ran: true } : undefined);
    if (life && !life.end) life = withNode(life, id, world);
    if (life && !life.end && isMember(is) && differ(life.identity, row?.identity)) {
      // The id is another VM's now, so the one that had it needs a key of its own until it is reported.
      lives.set(`${id}${SUCCEEDED}`, ended({ ...life, targetFell: life.targetFell || fell }, was, now));
      life = undefined;
    }
    if (life?.end && is?.is === 'listed' && row) life = backAgain(life, row, now);
    if (!life && isMember(is))
      life = withNode({ arrivedAt: before.trusted === undefined ? undefined : now }, id, world);
    if (!life || (!is && !recreated && !isPending(life))) continue;

    life = { ...life, spot: census?.spot || life.spot };
    if (is?.is === 'listed' && !life.end) {
      // A restart lists every member again, so only a row ends the doubt.
      if (row) life = { ...life, ...seenIn(row, life), listedAt: now, missingSince: undefined, targetFell: undefined };
    } else {
      const targetFell = census && (life.targetFell || fell);
      life = { ...life, missingSince: life.missingSince ?? now, targetFell: targetFell ?? life.targetFell };
      if (!life.end && !isMember(is)) life = is?.runsOn ? closed(life, now) : ended(life, was, now);
    }
    lives.set(id, life);
  }
  return lives;
}

/** For a group that no list speaks of any more, as when someone has deleted it: a Node that is deleted ends its life. */
export function endByNodes(lives: Lives, world: World): Lives {
  const { now, nodes } = world;
  const withNodes = [...lives].filter(([, { node, end }]) => node !== undefined && !end);
  const deleted = withNodes.filter(([id]) => nodes && (nodes.known?.get(id)?.deleted ?? !nodes.states.has(id)));
  const [end, targetFell] = [{ at: now, stage: 'due' } as const, deleted.length === withNodes.length || undefined];
  const over = deleted.map(([id, life]): [InstanceId, Life] => [id, { ...withNode(life, id, world), targetFell, end }]);
  return over.length > 0 ? new Map([...lives, ...over]) : lives;
}

/** Ends the key of a life whose id another VM has taken. */
export const SUCCEEDED = '\n(earlier)';

function isMember(record: InstanceRecord | undefined): record is Exclude<InstanceRecord, { is: 'gone' }> {
  return record !== undefined && record.is !== 'gone';
}

/** While the instance is missing, a Node under its id may be a successor's. */
function withNode(life: Life, id: InstanceId, { nodes }: World): Life {
  const { named, missingSince } = life;
  const node = nodes?.known?.get(id);
  const back = named?.node === 'closed' ? node?.closed === false : nodes?.states.get(id) === 'ready';
  return {
    ...life,
    node: missingSince === undefined ? (node?.name ?? life.node) : (life.node ?? node?.name),
    spot: node?.spot || life.spot,
    closed: node ? node.closed || undefined : life.closed,
    named: named?.node && back ? { ...named, node: 'back' } : named,
  };
}

function seenIn({ identity, health = 'running' }: Instance, { ran }: Life): Life {
  return { identity, health, ran: ran || health === 'running' || health === 'joined' };
}

/** A stale list may show an instance that has gone, and it must not be counted twice. Undefined: a new life begins. */
function backAgain(life: Life, { identity, health }: Instance, now: number): Life | undefined {
  const isNew = differ(life.identity, identity) || health === 'starting' || now - (life.end?.at ?? 0) >= REMEMBER_MS;
  if (isNew) return isPending(life) ? life : undefined;
  return life.end?.stage === 'asked' || life.end?.stage === 'reported' ? life : { ...life, end: undefined };
}

/** A delete that was saved first may be all that a restart knows of the write. */
function ended(life: Life, was: InstanceRecord | undefined, now: number): Life {
  const named = life.named ?? (isMember(was) && was.deleteSent ? { at: was.deleteSent.at } : undefined);
  return { ...life, named, end: { at: now, stage: 'due' } };
}

export function closed(life: Life, now: number, stage: Closed = 'excused'): Life {
  return { ...life, end: { at: life.end?.at ?? now, stage } };
}

/** It has gone, and whether that is a loss is still open. */
export function isPending({ end }: Life): boolean {
  return end?.stage === 'due' || end?.stage === 'asked';
}

/** The list has lacked it for longer than a dead instance's Node stays Ready, and its Node is Ready. */
export function outlivesItsAbsence(id: InstanceId, { lives }: Memory, { now, nodes }: World): boolean {
  return nodes?.states.get(id) === 'ready' && now - (lives?.get(id)?.missingSince ?? now) >= NODE_LAG_MS;
}

/** The instances that run, and how many of them have no Node that the witness knows. */
export function countRunning({ lives }: Memory, { nodes }: World): { running: number; unmatched: number } {
  const running = [...(lives ?? [])].filter(([, life]) => !life.end && life.ran);
  return { running: running.length, unmatched: running.filter(([id]) => nodes && !nodes.states.has(id)).length };
}

/** No running instance matches a Node, though some have had their time to join. */
export function isUnmatched(memory: Memory, world: World): boolean {
  const { running, unmatched } = countRunning(memory, world);
  return (
    unmatched === running && [...(memory.lives?.values() ?? [])].some((life) => !life.end && hasLongRun(life, world))
  );
}

export function hasLongRun({ ran, arrivedAt = -Infinity }: Life, { now }: World): boolean {
  return ran === true && now - arrivedAt >= JOIN_MS;
}
