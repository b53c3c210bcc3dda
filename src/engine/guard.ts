/** The engine's front door: every call comes in through `handle`, and operators and repairs through the rest. */
import { causeOf } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Census, GroupId, InstanceId, World } from '../policy/facts.ts';
import { floorOf } from '../policy/floor.ts';
import { type Permit, waitFor, type WaitingWrite, WAITS } from '../policy/protocol.ts';
import { membersOf } from '../policy/records.ts';
import { Budget } from './budget.ts';
import type { Evidence } from './explain.ts';
import { type Group, Groups, newGroup } from './groups.ts';
import type { Context } from './ports.ts';
import { type Call, type Intent, type Reply, Unanswered, type WriteIntent } from './provider.ts';
import { read } from './reads.ts';
import { Relay } from './relay.ts';
import { type Engine, Runner } from './runner.ts';
import { onLateLaunch, partsOf, write } from './writes.ts';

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
  /** From the latest census. */
  readonly evidence: Evidence | undefined;
}

export class Guard {
  private readonly engine: Engine;

  constructor(context: Context) {
    const means = { ...context, groups: new Groups(context), budget: new Budget(context) };
    const runner = new Runner(means, (group, effect) => void onLateLaunch(this.engine, group, effect));
    this.engine = { ...means, runner, relay: new Relay(means) };
  }

  /** Answers one call. Never rejects. */
  async handle(call: Call): Promise<Reply> {
    const { engine } = this;
    const { provider, groups, runner, relay, report } = engine;
    report({ type: 'request' });
    try {
      await groups.wake((group, memory, late) =>
        runner.tell(Object.assign(group, { via: call }), { type: 'restored', memory, late }),
      );
      const intent = await this.classify(call);
      if (intent.kind === 'pass') return await relay.pass(call);
      if (intent.kind === 'read') return await read(engine, call, intent);
      if (intent.kind === 'several' || intent.group !== undefined) engine.lastCall ??= call;
      return await this.write(call, intent.kind === 'several' ? intent.writes : [intent], 'caller');
    } catch (error) {
      return provider.refusal({ kind: 'upstream', message: `capacity-guard got no usable reply: ${causeOf(error)}` });
    }
  }

  /** Judges a write and sends it if it passes. A repair's is `by` the guard. */
  async write(call: Call, intents: readonly WriteIntent[], by: WaitingWrite['by']): Promise<Reply> {
    return write(this.engine, call, await partsOf(this.engine, call, intents), by);
  }

  /** For a repair of a pod or a Node, which touches no group. */
  async permit(): Promise<Permit | undefined> {
    const asked = { type: 'write-asked', write: { kind: 'harmless' }, by: 'guard', deadline: Infinity } as const;
    const answer = await this.engine.runner.write(newGroup('', '', 0), undefined, (call) => ({ ...asked, call }));
    return answer.type === 'forward' ? answer.permit : undefined;
  }

  status(): GroupStatus[] {
    return this.engine.groups.all().map((group) => this.describe(group));
  }

  /** By name or id. */
  find(name: string): GroupStatus | undefined {
    const group = this.engine.groups.find(name);
    return group && this.describe(group);
  }

  world(name: string): World {
    return this.engine.groups.world(this.named(name));
  }

  /** Takes a census as for a reading that has no size. Undefined if it fails, or takes longer than a read waits. */
  async census(name: string): Promise<Census | undefined> {
    const { runner, lastCall } = this.engine;
    const group = this.named(name);
    if (!lastCall) return undefined;
    group.via = lastCall;
    const asked = { type: 'size-read', reading: undefined, fresh: false, deadline: Infinity } as const;
    return (await runner.read(group, (call) => ({ ...asked, call }))).confirmed
      ? group.state.latest?.census
      : undefined;
  }

  /** A census that the policy is not told of, so it cannot delay or sway a write. */
  async peek(name: string): Promise<Census | undefined> {
    const { budget, provider, lastCall } = this.engine;
    const { id } = this.named(name);
    const ask = budget.errand(() => 'background', WAITS.census);
    try {
      return lastCall && (await provider.cloud(lastCall).census(id, ask, false));
    } catch {
      return undefined;
    }
  }

  /** Releases the members that the cloud no longer lists, and returns them. */
  accept(name: string): readonly InstanceId[] {
    const group = this.named(name);
    const { missing } = this.describe(group);
    if (missing.length === 0) return missing;
    this.engine.runner.tell(group, { type: 'accepted' });
    const message = `An operator accepted that ${missing.length} instances of ${group.name} are gone`;
    this.engine.report({ type: 'operator', group: group.name, action: 'accept', message });
    return missing;
  }

  /** Puts one group in observe mode for `ms`; 0 ends a pause. */
  pause(name: string, ms: number): void {
    const { runner, clock, report } = this.engine;
    const group = this.named(name);
    runner.tell(group, { type: 'paused', until: clock.now() + ms });
    const message = `An operator ${ms > 0 ? `paused the guard for ${ms / 1000} s` : 'ended the pause'} on ${group.name}`;
    report({ type: 'operator', group: group.name, action: 'pause', message });
  }

  /** For each minute. A standby's memory is old, so only a guard with traffic looks for losses. */
  sweep(): void {
    const { groups, runner } = this.engine;
    groups.forgetUnseen();
    if (groups.leads()) for (const group of groups.all()) runner.tell(group, { type: 'swept' });
  }

  stop(): void {
    this.engine.runner.stop();
    this.engine.budget.stop();
  }

  private async classify(call: Call): Promise<Intent> {
    const { provider, budget, groups, clock } = this.engine;
    const ask = budget.errand(() => 'write', waitFor(LIMITS.lookupMs, call.deadline ?? Infinity, clock.now()));
    try {
      const intent = await provider.classify(call, ask);
      // Seen here, so that a group beyond the limit is refused like any other call that cannot be checked.
      if ('group' in intent && intent.group !== undefined) groups.see(intent.group);
      return intent;
    } catch (error) {
      return { kind: error instanceof Unanswered ? 'lookup-failed' : 'unreadable', cause: causeOf(error) };
    }
  }

  private named(name: string): Group {
    const group = this.engine.groups.find(name);
    if (!group) throw new Error(`no group named ${JSON.stringify(name)} has passed through this guard`);
    return group;
  }

  private describe(group: Group): GroupStatus {
    const { id, name, state, lastRead, evidence } = group;
    const world = this.engine.groups.world(group);
    const floor = floorOf(state.memory, undefined, world);
    const members = membersOf(state.memory.records);
    return {
      id,
      name,
      reported: lastRead?.reported,
      served: lastRead?.served,
      correcting: lastRead !== undefined && lastRead.reported !== lastRead.confirmed,
      trusted: state.memory.trusted,
      floor: floor.size,
      instances: members.length,
      missing: members.filter(({ is }) => is === 'unlisted').map((member) => member.id),
      pendingDeletes: members.filter(({ deleteSent }) => deleteSent).map((member) => member.id),
      suspect: floor.counts.suspect,
      unmatched: state.unmatched ?? false,
      pausedUntil: state.pausedUntil > world.now ? state.pausedUntil : undefined,
      evidence,
    };
  }
}
