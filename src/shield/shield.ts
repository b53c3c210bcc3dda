/**
 * Scale-in protection on AWS: which instances the guard protects, and when protection keeps a group above its desired
 * capacity. The guard never lifts protection by itself, because in such a group AWS would then terminate instances.
 */
import { type Census, holdsSlot, type Instance, type InstanceId, weightOf } from '../control/facts.ts';
import { type Event, type Follower, WAITS } from '../control/protocol.ts';
import { isMissing } from '../kernel/ledger.ts';
import { stillProtected } from './lifting.ts';
import { type Held, isProtected, NO_SHIELD, type Shield, type ShieldState } from './state.ts';

type Turn = Follower<ShieldState>;

/** AWS's limit. */
export const IDS_PER_CALL = 50;

/** Runs after each event. Returns when to look again whether an unprotected instance's Node has turned Ready. */
export function followShield(turn: Turn): number {
  const { state, event, census } = turn;
  const rows = census?.instances ?? (event.type === 'list-seen' && !event.outdated ? event.instances : undefined);
  if (event.type === 'size-read') onSizeRead(turn, event);
  if (rows && (state.protection || rows.some(({ protection }) => protection))) onList(turn, rows);
  if (census) onCensus(turn, census);
  if (event.type === 'shield-switched') updateClaims(turn, { off: !event.on });
  if (event.type === 'protection-ended') onCallEnded(turn, event);
  if (!isShielding(turn)) return Infinity;
  protectReadyInstances(turn);
  return [...(state.protection?.values() ?? [])].every(isProtected) ? Infinity : turn.now + WAITS.shield.look;
}

/**
 * A group that the autoscaler has stopped reading is no longer its own. A group whose maximum is 0 is being deleted, and
 * only a census shows the maximum.
 */
function isShielding({ state, config, now, enforcing }: Turn): boolean {
  const stillRead = now - (state.readAt ?? -Infinity) < WAITS.shield.read;
  const mayBeRetired = state.unexpectedSize === 0 || state.held?.retired === true;
  return config.shield && enforcing && !state.claims?.off && stillRead && !mayBeRetired;
}

function protectReadyInstances(turn: Turn): void {
  const { state, now, effects } = turn;
  if (now < (state.nextCallAt ?? 0)) return;
  const exposed = [...(state.protection ?? [])].filter(([id, each]) => !isProtected(each) && needsProtection(turn, id));
  const instances = exposed.flatMap(([id, protection]) => (protection === 'off' ? id : [])).slice(0, IDS_PER_CALL);
  // One instance that is not in service would fail the whole call. A census shows when it has come into service.
  const somePending = instances.length < exposed.length && instances.length < IDS_PER_CALL;
  if (somePending && turn.censusAge >= WAITS.shield.pending) turn.wantsCensus = true;
  if (instances.length === 0) return;
  state.nextCallAt = Infinity;
  const tried = instances.map((id) => [id, 'tried'] as const);
  updateClaims(turn, { ours: new Map([...tried, ...(state.claims?.ours ?? [])]) });
  effects.push({ type: 'protect', proposal: { kind: 'protect', instances } });
}

function needsProtection({ state, ledger, nodes }: Turn, id: InstanceId): boolean {
  // Whoever lowered the group and then lifted the guard's protection wants AWS to terminate this instance.
  const mayBeScalingIn = state.scalingIn || state.unexpectedSize !== undefined;
  if (mayBeScalingIn && state.claims?.ours.get(id) === 'set') return false;
  const entry = ledger.entries.get(id);
  const stays = entry !== undefined && !entry.gone && !entry.deleteSent && !isMissing(entry);
  return stays && nodes?.states.get(id) === 'ready';
}

function onSizeRead({ state, now, trusted }: Turn, { reading, fresh }: Extract<Event, { type: 'size-read' }>): void {
  if (reading !== undefined) state.readAt = now;
  if (!fresh) return;
  state.unexpectedSize = reading === trusted ? undefined : reading;
  if (reading !== trusted) return;
  state.lastAgreedSize = reading;
  state.held = undefined;
  state.scalingIn = false;
}

function onCallEnded(turn: Turn, { write, result }: Extract<Event, { type: 'protection-ended' }>): void {
  const { state, now } = turn;
  const protects = write.kind === 'protect';
  if (protects) state.nextCallAt = result === 'accepted' ? undefined : now + WAITS.shield[result];
  const [ours, protection] = [new Map(state.claims?.ours), new Map(state.protection)];
  for (const id of write.instances) {
    // A call that was denied has surely not taken effect.
    if (protects && result === 'denied' && ours.get(id) === 'tried') ours.delete(id);
    if (result !== 'accepted') continue;
    protection.set(id, protects ? 'on' : 'off');
    if (protects) ours.set(id, 'set');
    else ours.delete(id);
  }
  state.protection &&= protection;
  updateClaims(turn, { ours });
}

function onList(turn: Turn, rows: readonly Instance[]): void {
  const { state, now, ledger, config, effects } = turn;
  const protection = new Map(rows.flatMap(({ id, protection }) => (protection ? [[id, protection] as const] : [])));
  state.protection = protection;
  if (!state.claims) return;
  // A call that failed may still take effect. Only when the next try is due does a list show that it did not.
  const mayTakeEffect = now < (state.nextCallAt ?? 0);
  const ours = new Map<InstanceId, 'set' | 'tried'>();
  for (const [id, claim] of state.claims.ours) {
    const failed = claim === 'tried' && !mayTakeEffect && protection.get(id) === 'off';
    if (ledger.entries.has(id) && !failed) ours.set(id, isProtected(protection.get(id)) ? 'set' : claim);
  }
  updateClaims(turn, { ours });

  if (config.shield || state.leftoverReported || state.readAt === undefined) return;
  const count = stillProtected(state, ledger).length;
  if (count > 0) effects.push({ type: 'protection-left', count });
  state.leftoverReported = count > 0;
}

function onCensus(turn: Turn, census: Census): void {
  const { state, ledger, effects } = turn;
  const { reading, instances, retired = false, heldBack } = census;
  const wasHeld = (state.held?.count ?? 0) > 0;
  state.unexpectedSize = state.held = undefined;
  state.scalingIn = false;
  // A size of 0 is taken for a wrong reading, and an unchanged size for no lowering, unless AWS's activities show one.
  const lowered = retired || heldBack !== undefined || (reading !== 0 && reading !== state.lastAgreedSize);
  if (reading === undefined || !lowered) return;

  // The list may still show an instance that was just deleted, though the desired capacity has already gone down.
  const running = instances.filter((row) => holdsSlot(row) && !ledger.entries.get(row.id)?.gone);
  const allowed = census.surge.reduce((sum, { units }) => sum + units, reading);
  state.scalingIn = weightOf(running) > allowed;
  const kept = running.filter(({ protection }) => isProtected(protection));
  const count = Math.max(0, Math.min(kept.length, weightOf(kept) - allowed));
  if (count === 0 && !retired) return;
  const byShield = kept.some(({ id }) => state.claims?.ours.has(id));
  const held: Held = { reading, count, size: weightOf(running), retired, byShield, quote: heldBack };
  if (count > 0 && !wasHeld) effects.push({ type: 'held', held });
  state.held = held;
}

function updateClaims({ state }: Turn, change: Partial<Shield>): void {
  state.claims = { ...(state.claims ?? NO_SHIELD), ...change };
}
