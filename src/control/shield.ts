/**
 * Scale-in protection on AWS: which instances the guard protects, when that may be lifted, and when it holds a group
 * above its target. The guard lifts nothing of its own accord, since above the target that terminates instances.
 */
import {
  type Census,
  holdsSlot,
  type Instance,
  type InstanceId,
  type Protection,
  weightOf,
  type World,
} from './facts.ts';
import { floorOf, floorWithout } from './floor.ts';
import { enforces } from './mode.ts';
import { isDenied } from './probes.ts';
import { type Event, type Held, type Turn, WAITS } from './protocol.ts';
import { censusTaken, isRecent } from './questions.ts';
import type { InstanceRecord, Memory } from './records.ts';
import type { Verdict } from './verdict.ts';

/** AWS's limit. */
export const IDS_PER_CALL = 50;

/** What the guard remembers of its own protection. */
export interface Shield {
  /** `tried`: the call may not have taken effect, and a later list tells. */
  readonly ours: ReadonlyMap<InstanceId, 'set' | 'tried'>;
  /** An operator has turned it off for this group. */
  readonly off: boolean;
}

export const NO_SHIELD: Shield = { ours: new Map(), off: false };

/** Runs after each event has been noted. */
export function keepShield(turn: Turn, event: Event): void {
  const { state } = turn;
  const census = censusTaken(turn, event);
  const rows = census?.instances ?? (event.type === 'list-seen' && !event.outdated ? event.instances : undefined);
  if (rows && (state.protection || rows.some(({ protection }) => protection))) noteProtection(turn, rows);
  if (event.type === 'size-read' && event.reading !== undefined) state.readAt = turn.now;
  if (census) noteHeld(turn, census);
  if (event.type === 'size-read' && event.fresh && event.reading === state.memory.trusted) {
    [state.held, state.lastAgreed] = [undefined, event.reading];
  }
  if (event.type === 'shield-switched') editShield(turn, (shield) => ({ ...shield, off: !event.on }));
  if (event.type === 'protection-ended') onEnded(turn, event);
  propose(turn);
}

/** When to look whether an unprotected instance's Node has turned Ready. That costs no call. */
export function nextShieldLook(turn: Turn): number {
  const waiting = isActive(turn) && [...(turn.state.protection?.values() ?? [])].some((each) => each !== 'on');
  return waiting ? turn.now + WAITS.shield.look : Infinity;
}

/** Only a guard that is called leads, and it shields only the groups that its autoscaler reads. */
function isActive({ state, config, now }: Turn): boolean {
  const read = now - (state.readAt ?? -Infinity) < WAITS.shield.leads;
  return config.shield && read && enforces(config, state, now) && !state.memory.shield?.off && !state.held?.retired;
}

function propose(turn: Turn): void {
  const { state, now, nodes, effects } = turn;
  if (!isActive(turn) || now < (state.protectsAgainAt ?? 0)) return;
  const exposed = [...(state.protection ?? [])].filter(([id, protection]) => {
    const record = state.memory.records.get(id);
    return protection !== 'on' && nodes?.states.get(id) === 'ready' && record?.is === 'listed' && !record.deleteSent;
  });
  const instances = exposed.flatMap(([id, protection]) => (protection === 'off' ? id : [])).slice(0, IDS_PER_CALL);
  // It was still pending at the last list, and one such id would fail the whole call.
  if (instances.length < exposed.length && instances.length < IDS_PER_CALL && !isRecent(turn, WAITS.shield.pending)) {
    state.wantsCensus = true;
  }
  if (instances.length === 0) return;
  state.protectsAgainAt = Infinity;
  editShield(turn, (shield) => ({
    ...shield,
    ours: new Map([...instances.map((id) => [id, 'tried'] as const), ...shield.ours]),
  }));
  effects.push({ type: 'protect', proposal: { kind: 'protect', instances } });
}

function onEnded(turn: Turn, { write, result }: Extract<Event, { type: 'protection-ended' }>): void {
  const { state, now } = turn;
  const on = write.kind === 'protect';
  if (on) state.protectsAgainAt = result === 'accepted' ? undefined : now + WAITS.shield[result];
  if (on && result === 'denied') {
    const stands = ([id, claim]: [InstanceId, string]): boolean => claim === 'set' || !write.instances.includes(id);
    editShield(turn, (shield) => ({ ...shield, ours: new Map([...shield.ours].filter(stands)) }));
  }
  if (result !== 'accepted') return;
  const [ours, protection] = [new Map(state.memory.shield?.ours), new Map(state.protection)];
  for (const id of write.instances) {
    protection.set(id, on ? 'on' : 'off');
    if (on) ours.set(id, 'set');
    else ours.delete(id);
  }
  state.protection = protection;
  editShield(turn, (shield) => ({ ...shield, ours }));
}

function noteProtection(turn: Turn, rows: readonly Instance[]): void {
  const { state } = turn;
  const protection = new Map(rows.flatMap(({ id, protection }) => (protection ? [[id, protection] as const] : [])));
  state.protection = protection;
  if (!state.memory.shield) return;
  // A call that failed may still land, so a list refutes it only once the next try is due.
  const mayLand = turn.now < (state.protectsAgainAt ?? 0);
  const ours = new Map<InstanceId, 'set' | 'tried'>();
  for (const [id, claim] of state.memory.shield.ours) {
    const failed = claim === 'tried' && !mayLand && protection.get(id) === 'off';
    if (state.memory.records.has(id) && !failed) ours.set(id, protection.get(id) === 'on' ? 'set' : claim);
  }
  editShield(turn, (shield) => ({ ...shield, ours }));
}

/** Unless AWS's activities bear it out, a size of 0 is the incident, and one that has not changed is no lowering. */
function noteHeld(turn: Turn, census: Census): void {
  const { state, effects } = turn;
  const { reading, instances, retired = false, heldBack } = census;
  // The list may lag behind a scale-down, whose instance is already off the reading.
  const standing = instances.filter((row) => holdsSlot(row) && state.memory.records.get(row.id)?.is !== 'gone');
  const kept = standing.filter(({ protection }) => protection === 'on');
  const above = reading === undefined ? 0 : weightOf(kept) - reading - surgeOf(census);
  const believed = retired || heldBack !== undefined || (reading !== 0 && reading !== state.lastAgreed);
  if (reading === undefined || !believed || (above <= 0 && !retired)) return void (state.held = undefined);
  const count = Math.max(0, Math.min(kept.length, above));
  const byShield = kept.some(({ id }) => state.memory.shield?.ours.has(id));
  const held: Held = {
    reading,
    count,
    size: weightOf(standing),
    retired,
    byShield,
    quote: heldBack,
  };
  if (count > 0 && !state.held?.count) effects.push({ type: 'held', held });
  state.held = held;
}

/** The instances whose protection the guard may lift: its own, as far as this census shows them protected. */
export function liftable({ shield = NO_SHIELD }: Memory, { instances }: Census): InstanceId[] {
  return instances.filter(({ id, protection }) => protection === 'on' && shield.ours.has(id)).map(({ id }) => id);
}

/** The instances that may run, though this census lacks them. */
export function unseen({ records }: Memory, { instances }: Census, world: World): InstanceId[] {
  const shown = new Set(instances.map(({ id }) => id));
  return [...records].flatMap(([id, each]) =>
    each.is === 'gone' || shown.has(id) || isAbsent(id, each, world) ? [] : id,
  );
}

/** The weight that AWS would terminate if nothing were protected. A replacement waits for just that, so it counts. */
export function weightAtRisk(memory: Memory, census: Census, world: World): number {
  const surge = census.surge.filter(({ why }) => why === 'weight-remainder');
  // Saved state may list instances that went long ago, and a command cannot wait for confirm-after.
  const records = new Map([...memory.records].filter(([id, each]) => !world.nodes || !isAbsent(id, each, world)));
  const floor = floorWithout(floorOf({ ...memory, records }, { ...census, surge }, world), 'raise-settling');
  return Math.max(0, floor - (census.reading ?? 0));
}

/** A `lift` is judged on a census of its own. */
export function judgeProtection(write: Protection, memory: Memory, census: Census | undefined, world: World): Verdict {
  const { ours, off } = memory.shield ?? NO_SHIELD;
  if (!write.instances.every((id) => ours.has(id))) return { outcome: 'refused', reason: 'not-its-protection' };
  if (write.kind === 'protect' && off) return { outcome: 'deferred', reason: 'shield-off' };
  if (write.kind === 'lift' && !write.evenIfItTerminates && (!census || weightAtRisk(memory, census, world) > 0)) {
    return { outcome: 'refused', reason: 'would-terminate' };
  }
  return { outcome: 'forwarded', reason: write.kind === 'protect' ? 'harmless' : 'names-its-instances' };
}

/** List and probe lack it, and no Ready Node says otherwise. */
function isAbsent(id: InstanceId, record: InstanceRecord, world: World): boolean {
  return record.is !== 'gone' && isDenied(record, world) && world.nodes?.states.get(id) !== 'ready';
}

function surgeOf({ surge }: Census): number {
  return surge.reduce((sum, { units }) => sum + units, 0);
}

function editShield({ state }: Turn, edit: (shield: Shield) => Shield): void {
  state.memory = { ...state.memory, shield: edit(state.memory.shield ?? NO_SHIELD) };
}
