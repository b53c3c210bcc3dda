/**
 * Scale-in protection on AWS: which instances the guard protects and when that holds a group
 * above its target. The guard lifts nothing of its own accord, since above the target that terminates instances.
 */
import { type Census, holdsSlot, type Instance, type InstanceId, weightOf } from '../control/facts.ts';
import { type Event, type Follower, WAITS } from '../control/protocol.ts';
import { isMissing } from '../kernel/ledger.ts';
import { type Held, NO_SHIELD, type Shield, type ShieldState } from './state.ts';

type Turn = Follower<ShieldState>;

/** AWS's limit. */
export const IDS_PER_CALL = 50;

/** Runs after each event. Gives the time to look whether an unprotected instance's Node has turned Ready. */
export function followShield(turn: Turn): number {
  const { state, event, census } = turn;
  const rows = census?.instances ?? (event.type === 'list-seen' && !event.outdated ? event.instances : undefined);
  if (rows && (state.protection || rows.some(({ protection }) => protection))) noteProtection(turn, rows);
  if (event.type === 'size-read' && event.reading !== undefined) state.readAt = turn.now;
  if (census) noteHeld(turn, census);
  if (event.type === 'size-read' && event.fresh && event.reading === turn.trusted) {
    [state.held, state.lastAgreed] = [undefined, event.reading];
  }
  if (event.type === 'shield-switched') editShield(turn, (shield) => ({ ...shield, off: !event.on }));
  if (event.type === 'protection-ended') onEnded(turn, event);
  propose(turn);
  const waiting = isActive(turn) && [...(turn.state.protection?.values() ?? [])].some((each) => each !== 'on');
  return waiting ? turn.now + WAITS.shield.look : Infinity;
}

/** Only a guard that is called leads, and it shields only the groups that its autoscaler reads. */
function isActive({ state, config, now, enforcing }: Turn): boolean {
  const read = now - (state.readAt ?? -Infinity) < WAITS.shield.read;
  return config.shield && read && enforcing && !state.claims?.off && !state.held?.retired;
}

function propose(turn: Turn): void {
  const { state, now, nodes, effects } = turn;
  if (!isActive(turn) || now < (state.protectsAgainAt ?? 0)) return;
  const exposed = [...(state.protection ?? [])].filter(([id, protection]) => {
    const record = turn.ledger.entries.get(id);
    return (
      protection !== 'on' &&
      nodes?.states.get(id) === 'ready' &&
      record &&
      !record.gone &&
      !isMissing(record) &&
      !record.deleteSent
    );
  });
  const instances = exposed.flatMap(([id, protection]) => (protection === 'off' ? id : [])).slice(0, IDS_PER_CALL);
  // It was still pending at the last list, and one such id would fail the whole call.
  if (instances.length < exposed.length && instances.length < IDS_PER_CALL && turn.censusAge >= WAITS.shield.pending) {
    turn.wantsCensus = true;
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
  const [ours, protection] = [new Map(state.claims?.ours), new Map(state.protection)];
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
  if (!state.claims) return;
  // A call that failed may still land, so a list refutes it only once the next try is due.
  const mayLand = turn.now < (state.protectsAgainAt ?? 0);
  const ours = new Map<InstanceId, 'set' | 'tried'>();
  for (const [id, claim] of state.claims.ours) {
    const failed = claim === 'tried' && !mayLand && protection.get(id) === 'off';
    if (turn.ledger.entries.has(id) && !failed) ours.set(id, protection.get(id) === 'on' ? 'set' : claim);
  }
  editShield(turn, (shield) => ({ ...shield, ours }));
}

/** Unless AWS's activities bear it out, a size of 0 is the incident, and one that has not changed is no lowering. */
function noteHeld(turn: Turn, census: Census): void {
  const { state, effects } = turn;
  const { reading, instances, retired = false, heldBack } = census;
  // The list may lag behind a scale-down, whose instance is already off the reading.
  const standing = instances.filter((row) => holdsSlot(row) && !turn.ledger.entries.get(row.id)?.gone);
  const kept = standing.filter(({ protection }) => protection === 'on');
  const above = reading === undefined ? 0 : weightOf(kept) - reading - surgeOf(census);
  const believed = retired || heldBack !== undefined || (reading !== 0 && reading !== state.lastAgreed);
  if (reading === undefined || !believed || (above <= 0 && !retired)) return void (state.held = undefined);
  const count = Math.max(0, Math.min(kept.length, above));
  const byShield = kept.some(({ id }) => state.claims?.ours.has(id));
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

function surgeOf({ surge }: Census): number {
  return surge.reduce((sum, { units }) => sum + units, 0);
}

function editShield({ state }: Turn, edit: (shield: Shield) => Shield): void {
  state.claims = edit(state.claims ?? NO_SHIELD);
}
