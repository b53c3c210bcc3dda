/** The engine's public face. The autoscaler's calls come in through `handle`. Operators and repairs use the other methods. */
import { causeOf } from '../lib/errors.ts';
import type { Census, InstanceId, World } from '../control/facts.ts';
import { onlyObserves } from '../control/mode.ts';
import { WAITS } from '../control/protocol.ts';
import { type LiftPlan, planLift, unlistedIn } from '../shield/lifting.ts';
import { Budget } from './budget.ts';
import { classify, type Origin } from './classify.ts';
import { type Group, Groups } from './groups.ts';
import type { Context } from './ports.ts';
import type { Call, Reply } from './provider.ts';
import { read } from './reads.ts';
import { Relay } from './relay.ts';
import { type Engine, Runner } from './runner.ts';
import { liftAll, protect } from './shield.ts';
import { describe, type GroupStatus } from './status.ts';
import { writeUsingUpSurplus } from './surplus.ts';
import { onLateLaunch, ownWrite } from './writes.ts';
import { someOf } from './words.ts';

/** Nodes tend to fail together, so the guard waits this long after the first before it looks for losses. */
const AFTER_OUTAGE_MS = 1000;

export class Guard {
  private readonly engine: Engine;
  private cancelSweep: (() => void) | undefined;
  /** Since the autoscaler's last call. Only its next call shows that this replica still leads, and may ask the cloud. */
  private nodeHasFailed = false;

  constructor(context: Context) {
    const deps = { ...context, groups: new Groups(context), budget: new Budget(context) };
    const runner = new Runner(deps, (group, effect) => {
      void (effect.type === 'protect'
        ? protect(this.engine, group, effect.proposal)
        : onLateLaunch(this.engine, group, effect));
    });
    this.engine = { ...deps, runner, relay: new Relay(deps) };
    context.outages?.onOutage(() => {
      this.nodeHasFailed = true;
      this.sweepSoon();
    });
  }

  /** Answers one call. Never rejects. */
  async handle(call: Call): Promise<Reply> {
    const { engine } = this;
    const { provider, relay } = engine;
    try {
      await this.noteTraffic(call);
      if (this.nodeHasFailed) this.sweepSoon();
      this.nodeHasFailed = false;
      const intent = await classify(engine, call, { sender: 'caller' });
      if (intent.kind === 'pass') return await relay.pass(call);
      if (intent.kind === 'read') return await read(engine, call, intent);
      if (intent.namesGroup) engine.lastCall ??= call;
      return await writeUsingUpSurplus(engine, intent, ({ id }) => this.census(id));
    } catch (error) {
      return provider.refusal({ kind: 'upstream', message: `capacity-guard got no usable reply: ${causeOf(error)}` });
    }
  }

  /** For a command that runs with no autoscaler. Loads the saved state, and takes the region to use from `call`. */
  async wake(call: Call): Promise<void> {
    await this.noteTraffic(call);
    this.engine.lastCall = call;
  }

  /** For a repair or a check. The call is classified and judged like any other, and sent if it passes. */
  write(call: Call, origin: Origin): Promise<Reply> {
    return ownWrite(this.engine, call, origin);
  }

  /** False in observe mode, where the guard repairs nothing. */
  enforces(): boolean {
    return !onlyObserves(this.engine.policy);
  }

  /** See `Groups.leads`. */
  leads(): boolean {
    return this.engine.groups.leads();
  }

  status(): GroupStatus[] {
    return this.engine.groups.all().map((group) => describe(this.engine.groups, group));
  }

  /** The status of the group with this name or id. */
  find(name: string): GroupStatus | undefined {
    const group = this.engine.groups.find(name);
    return group && describe(this.engine.groups, group);
  }

  /** Every instance that the guard remembers in a group, whether or not the cloud still lists it. */
  instancesOf(name: string): InstanceId[] {
    return [...this.named(name).state.ledger.entries.keys()];
  }

  world(name: string): World {
    return this.engine.groups.world(this.named(name));
  }

  /** Takes a census that the policy learns from. Undefined if it fails, or takes longer than a read would wait. */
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
    const ask = budget.budgetedCaller(() => 'background', WAITS.census, id);
    try {
      return lastCall && (await provider.cloud(lastCall).census(id, ask, false));
    } catch {
      return undefined;
    }
  }

  /** Accepts an operator's word that the instances which the cloud no longer lists are gone, and returns their ids. */
  accept(name: string): readonly InstanceId[] {
    const group = this.named(name);
    const { missing } = describe(this.engine.groups, group);
    if (missing.length === 0) return missing;
    this.engine.runner.tell(group, { type: 'accepted' });
    const message = `An operator accepted that ${missing.length} instances of ${group.name} are gone`;
    this.engine.report({ type: 'operator', group: group.name, action: 'accept', message });
    return missing;
  }

  /** Lets the deletes go that are being held or paced, when the autoscaler next asks. Returns their instances. */
  releaseDeletes(name: string): readonly InstanceId[] {
    const group = this.named(name);
    const ids = describe(this.engine.groups, group).heldDeletes.map(({ id }) => id);
    if (ids.length === 0) return ids;
    this.engine.runner.tell(group, { type: 'deletes-released' });
    const message = `An operator let the held deletes of ${group.name} go: ${someOf(ids)}`;
    this.engine.report({ type: 'operator', group: group.name, action: 'accept', message });
    return ids;
  }

  /** Puts one group in observe mode for `ms`; 0 ends a pause. */
  pause(name: string, ms: number): void {
    const { runner, clock, report } = this.engine;
    const group = this.named(name);
    runner.tell(group, { type: 'paused', until: clock.now() + ms });
    const message = `An operator ${ms > 0 ? `paused the guard for ${ms / 1000} s` : 'ended the pause'} on ${group.name}`;
    report({ type: 'operator', group: group.name, action: 'pause', message });
  }

  /** What `unshield` would do, by a fresh census. Undefined if that fails. */
  async planLift(name: string): Promise<LiftPlan | undefined> {
    const [group, census] = [this.named(name), await this.peek(name)];
    if (!census) return undefined;
    // Probes tell whether the unlisted instances have gone, and only a census that the ledger observes leads to probes.
    if (unlistedIn(census, group.state.ledger, this.world(name)).length > 0) await this.census(name);
    return planLift(group.state.shield.claims, group.state.ledger, census, this.world(name));
  }

  switchShield(name: string, on: boolean): void {
    const group = this.named(name);
    this.engine.runner.tell(group, { type: 'shield-switched', on });
    const message = `An operator turned the shield ${on ? 'on' : 'off'} for ${group.name}`;
    this.engine.report({ type: 'operator', group: group.name, action: on ? 'shield' : 'unshield', message });
  }

  /** Lifts the guard's own protection, and returns from how many instances. Throws if it cannot finish. */
  async lift(name: string, evenIfItTerminates: boolean): Promise<number> {
    const group = Object.assign(this.named(name), { via: this.engine.lastCall });
    if (group.state.shield.nextCallAt === Infinity)
      throw new Error('a call to protect is still under way, so no protection was lifted. Run this again.');
    const plan = await this.planLift(name);
    if (!plan) throw new Error('a census failed, so no protection was lifted. Run this again.');
    return liftAll(this.engine, group, plan, evenIfItTerminates);
  }

  /** Called once a minute, and when a Node fails. Only the leader looks for losses, because what a standby remembers is old. */
  sweep(): void {
    const { groups, runner } = this.engine;
    groups.forgetUnseen();
    if (groups.leads())
      for (const group of groups.all()) runner.tell(group, { type: 'swept', calledAt: groups.lastTraffic });
  }

  stop(): void {
    this.cancelSweep?.();
    this.engine.runner.stop();
    this.engine.budget.stop();
  }

  private sweepSoon(): void {
    this.cancelSweep ??= this.engine.clock.after(AFTER_OUTAGE_MS, () => {
      this.cancelSweep = undefined;
      this.sweep();
    });
  }

  /** Returns something to wait for if the call has made the guard load its saved state. */
  private noteTraffic(call: Call): Promise<void> | undefined {
    const { groups, runner, report } = this.engine;
    report({ type: 'request' });
    return groups.wake((group, memory, late) =>
      runner.tell(Object.assign(group, { via: call }), { type: 'restored', memory, late }),
    );
  }

  private named(name: string): Group {
    const group = this.engine.groups.find(name);
    if (!group) throw new Error(`no group named ${JSON.stringify(name)} has passed through this guard`);
    return group;
  }
}
