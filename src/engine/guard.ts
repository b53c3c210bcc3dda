/** The pipeline's front door: every call comes in through `handle`, and operators through the rest. */
import { type Evidence, standingFloor } from '../policy/floor.ts';
import { acceptMissing, missingMembers, pendingDeletes } from '../policy/ledger.ts';
import type { Census, GroupId, InstanceId } from '../policy/model.ts';
import { causeOf } from '../lib/errors.ts';
import { type Group, Groups } from './groups.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Pipeline } from './pipeline.ts';
import type { Context } from './ports.ts';
import { type Call, type Intent, type Reply, Unanswered } from './provider.ts';
import { read } from './reads.ts';
import { Relay } from './relay.ts';
import { Surveyor } from './surveyor.ts';
import { within } from '../lib/clock.ts';
import { remove, resize } from './writes.ts';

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
  readonly pausedUntil: number | undefined;
  /** From the latest census. */
  readonly evidence: Evidence | undefined;
}

export class Guard {
  private readonly pipeline: Pipeline;
  private readonly passthrough: readonly RegExp[];

  constructor(context: Context) {
    const groups = new Groups(context);
    const surveyor = new Surveyor(context, groups);
    this.pipeline = { ...context, groups, surveyor, relay: new Relay(context), stopped: false };
    this.passthrough = context.policy.passthrough.map(globToPattern);
  }

  /** Answers one call. Never rejects. */
  async handle(call: Call): Promise<Reply> {
    const { provider, groups, relay, report } = this.pipeline;
    report({ type: 'request' });
    try {
      const loading = groups.wake();
      if (loading) await loading;
      let intent: Intent;
      try {
        intent = await provider.classify(call);
        // Seen here, so that a group beyond the limit is refused like any other call that cannot be checked.
        if ('group' in intent && intent.group !== undefined) groups.see(intent.group);
      } catch (error) {
        const kind = error instanceof Unanswered ? 'unverifiable' : 'refused';
        return await this.unchecked(call, `a call that it cannot check: ${causeOf(error)}`, kind);
      }
      switch (intent.kind) {
        case 'pass':
          return await relay.send(call);
        case 'read':
          return await read(this.pipeline, call, intent);
        case 'mutate':
          return await relay.write(call);
        case 'resize':
          return await resize(this.pipeline, call, [intent]);
        case 'resize-all':
          return await resize(
            this.pipeline,
            call,
            intent.targets.map(({ group, to }) => ({ group, size: { to } })),
          );
        case 'delete':
          return await remove(this.pipeline, call, intent);
        case 'unknown': {
          const { name } = intent;
          if (this.passthrough.some((pattern) => pattern.test(name))) return await relay.write(call);
          return await this.unchecked(call, `${causeOf(name)}: it cannot tell whether this call removes instances`);
        }
      }
    } catch (error) {
      return provider.refusal({ kind: 'upstream', message: `capacity-guard got no usable reply: ${causeOf(error)}` });
    }
  }

  status(): GroupStatus[] {
    return [...this.pipeline.groups.all()].map((group) => this.describe(group));
  }

  /** By name or id. */
  find(name: string): GroupStatus | undefined {
    const group = this.pipeline.groups.find(name);
    return group && this.describe(group);
  }

  /** Takes a census outside any call. Undefined if it fails, or if no call has shown a way to the cloud yet. */
  async census(name: string): Promise<Census | undefined> {
    const { surveyor, provider, lastCall } = this.pipeline;
    const group = this.named(name);
    const succeeded = lastCall && (await surveyor.request(group, provider.cloud(lastCall), group.ledger.trusted));
    return succeeded ? group.census : undefined;
  }

  /** As `census`, but it takes no lock and changes no ledger, so it cannot delay or sway a write. */
  async peek(name: string): Promise<Census | undefined> {
    const { clock, provider, witness, lastCall } = this.pipeline;
    const { id } = this.named(name);
    if (!lastCall) return undefined;
    const ask = (signal: AbortSignal): Promise<Census> =>
      provider.cloud(lastCall).census(id, signal, false, witness.nodes(id));
    return within(clock, LIMITS.censusMs, ask).catch(() => undefined);
  }

  /** Releases the members that the cloud no longer lists, and returns them. */
  accept(name: string): Promise<InstanceId[]> {
    const { groups, report } = this.pipeline;
    const group = this.named(name);
    return group.lock.add(async () => {
      const released = missingMembers(group.ledger);
      if (released.length === 0) return released;
      groups.update(group, acceptMissing(group.ledger, groups.world(group)));
      group.census = group.attempt = undefined;
      const message = `An operator accepted that ${released.length} instances of ${group.name} are gone`;
      report({ type: 'operator', group: group.name, action: 'accept', message });
      return released;
    });
  }

  /** Puts one group in observe mode for `ms`; 0 ends a pause. */
  pause(name: string, ms: number): void {
    const group = this.named(name);
    group.pausedUntil = this.pipeline.clock.now() + ms;
    const message = `An operator ${ms > 0 ? `paused the guard for ${ms / 1000} s` : 'ended the pause'} on ${group.name}`;
    this.pipeline.report({ type: 'operator', group: group.name, action: 'pause', message });
  }

  forgetUnseen(): void {
    this.pipeline.groups.forgetUnseen();
  }

  /** Ends background work. Calls in flight still finish. */
  stop(): void {
    this.pipeline.stopped = true;
  }

  private async unchecked(call: Call, what: string, kind: 'refused' | 'unverifiable' = 'refused'): Promise<Reply> {
    const { policy, provider, relay, report } = this.pipeline;
    if (policy.mode === 'observe') {
      report({ type: 'write', group: '', outcome: 'would_refuse', message: `capacity-guard would refuse ${what}` });
      return relay.write(call);
    }
    const message = `capacity-guard refused ${what}. Nothing was changed.`;
    report({ type: 'write', group: '', outcome: kind, message });
    return provider.refusal({ kind, message });
  }

  private named(name: string): Group {
    const group = this.pipeline.groups.find(name);
    if (!group) throw new Error(`no group named ${JSON.stringify(name)} has passed through this guard`);
    return group;
  }

  private describe(group: Group): GroupStatus {
    const { id, name, ledger, lastRead, pausedUntil, evidence } = group;
    const world = this.pipeline.groups.world(group);
    return {
      id,
      name,
      reported: lastRead?.reported,
      served: lastRead?.served,
      correcting: lastRead !== undefined && lastRead.reported !== lastRead.confirmed,
      trusted: ledger.trusted,
      floor: standingFloor(ledger, world),
      instances: ledger.members.size,
      missing: missingMembers(ledger),
      pendingDeletes: pendingDeletes(ledger),
      suspect: ledger.suspect,
      pausedUntil: pausedUntil > world.now ? pausedUntil : undefined,
      evidence,
    };
  }
}

/** `*` stands for any text, and letter case does not matter. */
function globToPattern(glob: string): RegExp {
  const parts = glob.split('*').map((part) => part.replace(/[\\^$.+?()[\]{}|]/g, '\\$&'));
  return new RegExp(`^${parts.join('.*')}$`, 'is');
}
