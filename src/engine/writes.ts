/** The write path: a call goes out once, and only with a permit from each group that it touches. */
import { causeOf } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import { Permit } from '../kernel/permit.ts';
import type { Inspection } from '../control/facts.ts';
import { waitFor, type WaitingWrite, WAITS } from '../control/protocol.ts';
import type { WriteResult } from '../control/written.ts';
import { eventOf } from './explain.ts';
import { type Group, newGroup } from './groups.ts';
import type { Call, Reply, WriteIntent } from './provider.ts';
import type { EffectOf, Engine } from './runner.ts';

/** What a call does to one group. */
interface Part {
  readonly group: Group;
  readonly intent: WriteIntent;
  readonly inspection?: Inspection | undefined;
  /** It is reported even if it is harmless. */
  readonly logged?: boolean;
}

/** Each of these may need the group's turn. They come in one order, so that two calls cannot wait on each other. */
export async function partsOf(engine: Engine, call: Call, intents: readonly WriteIntent[]): Promise<Part[]> {
  const parts: Part[] = [];
  for (const intent of intents) {
    const inspection = await inspect(engine, call, intent);
    const groups = await groupsOf(engine, call, intent);
    parts.push(...groups.map((group) => ({ group, intent, inspection })));
    if (groups.length > 0) continue;
    // What is done by name to an instance of no known group changes nothing that the guard remembers.
    const group = newGroup('', '', 0);
    if (intent.kind === 'delete') parts.push({ group, intent: { ...intent, kind: 'pick' }, inspection, logged: true });
    else parts.push({ group, intent: intent.kind === 'unmark' ? { kind: 'harmless' } : intent, inspection });
  }
  return parts.toSorted((a, b) => (a.group.id < b.group.id ? -1 : 1));
}

async function inspect(
  engine: Engine,
  { deadline = Infinity }: Call,
  intent: WriteIntent,
): Promise<Inspection | undefined> {
  const { inspector, groups, clock, provider } = engine;
  if (!inspector || !('ids' in intent)) return undefined;
  // Half of the write's own share of the caller's time, which leaves the rest for its census.
  const ms = waitFor(2 * WAITS.inspection, deadline, clock.now()) / 2;
  const isKnown = (id: string): boolean => provider.strictIds === true || groups.isListed(id);
  return inspector.inspect(intent.ids, ms, isKnown);
}

async function groupsOf({ groups, provider, budget }: Engine, call: Call, intent: WriteIntent): Promise<Group[]> {
  if (intent.group !== undefined) return [groups.see(intent.group)];
  if (intent.kind === 'harmless') return [];
  try {
    if (!('ids' in intent || 'instance' in intent)) return groups.all().filter(({ id }) => provider.concerns(call, id));
    const id = ('ids' in intent ? intent.ids[0] : intent.instance.id) ?? '';
    const ask = budget.errand(() => 'write', LIMITS.ownerMs);
    const owner = groups.ownerOf(id)?.id ?? (await provider.cloud(call).owner?.(id, ask));
    return owner === undefined ? [] : [groups.see(owner)];
  } catch {
    return [];
  }
}

export async function write(
  engine: Engine,
  call: Call,
  parts: readonly Part[],
  by: WaitingWrite['by'],
): Promise<Reply> {
  const { groups, runner, relay, provider, report } = engine;
  const permitted: (Part & EffectOf<'forward'>)[] = [];
  const reports: (() => void)[] = [];
  let result: WriteResult = 'rejected';
  let outgoing = call;
  try {
    for (const part of parts) {
      const { group, intent, inspection } = part;
      const { rewrite, group: _, ...asked } = intent;
      const deadline = call.gone() ? 0 : (call.deadline ?? Infinity);
      const answer = await runner.write(group, call, (id) => ({
        type: 'write-asked',
        call: id,
        write: asked,
        inspection,
        by,
        deadline,
      }));
      const event = eventOf(group, asked, answer, groups.world(group));
      if (answer.type === 'refuse') {
        report(event);
        const kind = answer.verdict.outcome === 'unverifiable' ? 'unverifiable' : 'refused';
        return provider.refusal({ kind, message: event.message, group: event.group ? group.id : undefined, call });
      }
      permitted.push({ ...part, ...answer });
      if (SIZED.test(intent.kind)) group.sending += 1;
      const notable = event.outcome !== 'forwarded' || event.undrained || part.logged;
      if (notable || SIZED.test(asked.kind)) reports.push(() => report(event));
      const { cutTo } = Permit.redeem(answer.permit);
      if (!cutTo) continue;
      if (!rewrite) throw new Error('this write cannot be cut to its safe part');
      outgoing = rewrite(cutTo);
    }
    const permit = permitted[0]?.permit;
    if (!permit) throw new Error('this write touches no group');
    for (const each of reports) each();
    result = 'unknown';
    const reply = await relay.write(outgoing, permit, by);
    const outcome = provider.outcome(reply, outgoing);
    result = outcome === 'throttled' ? 'rejected' : outcome;
    return reply;
  } finally {
    for (const { group, intent, call: id } of permitted) {
      if (SIZED.test(intent.kind)) Object.assign(group, { sending: group.sending - 1, written: groups.tick() });
      runner.tell(group, { type: 'write-ended', call: id, result });
    }
  }
}

/** The writes that change a target, or end an instance. */
const SIZED = /^(set|cap|add|delete)$/;

/** For a write of the guard's own, whose sender reports what became of it. */
export function hushed(engine: Engine, onVerdict: (reason: string | undefined) => void): Engine {
  return { ...engine, report: (event) => (event.type === 'write' ? onVerdict(event.reason) : engine.report(event)) };
}

/** Reports a late launch, and sends the raise that the policy proposes as a write like any other. Never rejects. */
export async function onLateLaunch(engine: Engine, group: Group, late: EffectOf<'late-launch'>): Promise<void> {
  const { provider, report } = engine;
  const { size, reading, proposal } = late;
  const tell = (restored: boolean, ending: string): void => {
    const message = `A launch landed in ${group.name} after its target was lowered to ${reading}, so it now holds ${size}. ${ending}`;
    report({ type: 'late-launch', group: group.name, restored, message });
  };
  const call = group.via && provider.raise?.(group.via, group.id, size);
  if (!proposal || !call) return tell(false, 'The cloud may terminate a running instance.');
  try {
    let verdict = '';
    const quiet = hushed(engine, (reason) => (verdict = `, ${reason}`));
    const reply = await write(quiet, call, [{ group, intent: proposal }], 'guard');
    if (provider.outcome(reply, call) !== 'accepted') throw new Error(`status ${reply.status}${verdict}`);
    tell(true, `capacity-guard raised the target to ${size}.`);
  } catch (error) {
    tell(false, `Raising the target failed: ${causeOf(error)}`);
  }
}
