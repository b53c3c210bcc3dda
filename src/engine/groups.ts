/** The groups that the guard knows: their ledgers, their locks, and the way to and from the store. */
import PQueue from 'p-queue';
import type { Evidence } from '../policy/floor.ts';
import { restartTimers } from '../policy/ledger.ts';
import {
  type Census,
  EMPTY_LEDGER,
  type GroupId,
  type Instance,
  type InstanceId,
  type Ledger,
  type World,
} from '../policy/model.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Context, Ledgers } from './ports.ts';
import type { Clock } from '../lib/clock.ts';

/** `seenAt` moves in steps this large, so that steady traffic changes no saved state. */
const SEEN_STEP_MS = 3_600_000;

export interface Group {
  readonly id: GroupId;
  /** Unique among the known groups. */
  readonly name: string;
  /** Held for every census, and from a write's verdict until its reply. */
  readonly lock: PQueue;
  /** Replaced only through `Groups.update`. */
  ledger: Ledger;
  seenAt: number;
  pausedUntil: number;
  /** `Groups.tick` when the last write ended; infinite while one is in flight. */
  written: number;
  /** The latest census, until a write outdates it. */
  census?: Census | undefined;
  /** The latest attempt at a census for a read, until a write outdates it. */
  attempt?: { readonly at: number; readonly reading: number | undefined; readonly succeeded: boolean } | undefined;
  /** The latest census's reading was wrong, and no reading has agreed with the ledger since. */
  overruled?: boolean;
  /** The pages so far of a list that is passing through, and `Groups.tick` when it began. */
  pages?: { readonly started: number; readonly instances: Map<InstanceId, Instance> } | undefined;
  /** From the latest census. */
  evidence?: Evidence;
  /** From the latest reading. `confirmed` is what enforce mode serves. */
  lastRead?: { readonly reported: number | undefined; readonly served: number | undefined; readonly confirmed: number };
}

export function attemptWithin(clock: Clock, { attempt }: Group, ms: number): Group['attempt'] {
  return attempt && clock.now() - attempt.at < ms ? attempt : undefined;
}

export class Groups {
  private readonly context: Context;
  private readonly byId = new Map<GroupId, Group>();
  private readonly byName = new Map<string, Group>();
  private ticks = 0;
  private loading: Promise<void> | undefined;
  private lastTraffic = -Infinity;

  constructor(context: Context) {
    this.context = context;
  }

  /** Orders reads and writes where the clock is too coarse to. */
  tick(): number {
    return ++this.ticks;
  }

  /** Notes traffic. Returns something to wait for while saved state is being loaded. */
  wake(): Promise<void> | undefined {
    const now = this.context.clock.now();
    if (now - this.lastTraffic >= LIMITS.standbyMs || this.context.store.due?.()) {
      this.loading ??= this.load().finally(() => (this.loading = undefined));
    }
    this.lastTraffic = now;
    return this.loading;
  }

  /** The group that traffic names, made on first sight. */
  see(id: GroupId): Group {
    const now = this.context.clock.now();
    const group = this.byId.get(id) ?? this.add(id, now);
    if (now - group.seenAt >= SEEN_STEP_MS) {
      group.seenAt = now;
      this.changed();
    }
    return group;
  }

  known(id: GroupId): Group | undefined {
    return this.byId.get(id);
  }

  all(): Iterable<Group> {
    return this.byId.values();
  }

  /** By name or id; letter case matters only between groups that differ in nothing else. */
  find(name: string): Group | undefined {
    const exact = this.byName.get(name) ?? this.byId.get(name);
    if (exact) return exact;
    const lower = name.toLowerCase();
    const similar = [...this.all()].filter(
      (group) => group.name.toLowerCase() === lower || group.id.toLowerCase() === lower,
    );
    return similar.length === 1 ? similar[0] : undefined;
  }

  ownerOf(id: InstanceId): GroupId | undefined {
    for (const group of this.all()) if (group.ledger.members.has(id) || group.ledger.deletes.has(id)) return group.id;
    return undefined;
  }

  update(group: Group, ledger: Ledger): void {
    if (ledger === group.ledger) return;
    group.ledger = ledger;
    this.changed();
  }

  world(group: Group): World {
    const { clock, witness, policy } = this.context;
    return {
      now: clock.now(),
      nodes: witness.nodes(group.id),
      confirmAfter: policy.confirmAfter,
      settle: policy.settle,
    };
  }

  enforces(group: Group): boolean {
    return this.context.policy.mode === 'enforce' && this.context.clock.now() >= group.pausedUntil;
  }

  /** Does not tell the store: an idle standby must never save. The next change carries it along. */
  forgetUnseen(): void {
    const now = this.context.clock.now();
    for (const group of this.all()) {
      if (now - group.seenAt < LIMITS.forgetMs) continue;
      this.byId.delete(group.id);
      this.byName.delete(group.name);
      this.context.report({ type: 'group-forgotten', group: group.name });
    }
  }

  private add(id: GroupId, seenAt: number): Group {
    if (this.byId.size >= LIMITS.groups) throw new Error(`the guard already tracks ${LIMITS.groups} groups`);
    const short = this.context.provider.nameOf(id);
    const name = this.byName.has(short) ? id : short;
    const lock = new PQueue({ concurrency: 1 });
    const group: Group = { id, name, lock, ledger: EMPTY_LEDGER, seenAt, pausedUntil: 0, written: 0 };
    this.byId.set(id, group);
    this.byName.set(name, group);
    this.context.report({ type: 'group-seen', group: name });
    return group;
  }

  private changed(): void {
    this.context.store.changed(this.current);
  }

  private readonly current = (): Ledgers =>
    new Map([...this.all()].map(({ id, ledger, seenAt }) => [id, { ledger, seenAt }]));

  private async load(): Promise<void> {
    for (const [id, saved] of (await this.context.store.load()) ?? []) {
      if (!this.byId.has(id) && this.byId.size >= LIMITS.groups) continue;
      const group = this.byId.get(id) ?? this.add(id, saved.seenAt);
      // Nobody watched the cloud in between, so that time must not count towards `confirm-after`.
      group.ledger = restartTimers(saved.ledger);
      group.seenAt = Math.max(group.seenAt, saved.seenAt);
      group.census = group.attempt = undefined;
    }
  }
}
