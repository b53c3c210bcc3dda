/** Kubernetes events (core/v1), rate-limited. They are a courtesy: no call waits for one, and a lost one stays lost. */
import { randomUUID } from 'node:crypto';
import PQueue from 'p-queue';
import { causeOf } from '../lib/errors.ts';
import { ExpiringMap } from '../transport/expiring-map.ts';
import { LIMITS } from '../lib/limits.ts';
import type { Log } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import { textAt } from '../transport/json.ts';
import { statusOf } from './access.ts';
import type { KubeClient } from './client.ts';
import type { Named } from './names.ts';

/** Of one reason, for one subject and message. */
const REPEAT_MS = 60_000;
/** Of one reason: this many at once, then one for each `REFILL_MS`. Corrections cannot crowd out refusals. */
const BURST = 25;
const REFILL_MS = 10_000;
const MAX_MESSAGE_LENGTH = 1024;

export interface Notice {
  readonly type: 'Normal' | 'Warning';
  /** One of a fixed few, in CamelCase. */
  readonly reason: string;
  readonly message: string;
  /** A core/v1 object. The default is the autoscaler's pod. */
  readonly about?: { readonly kind: string; readonly name: string; readonly namespace?: string; readonly uid?: string };
}

export class Events {
  private readonly posted: ExpiringMap<string, true>;
  /** By reason, when its allowance will be whole again. */
  private readonly refilledAt = new Map<string, number>();
  private readonly sending = new PQueue();
  private uid: string | undefined;

  constructor(
    private readonly client: KubeClient,
    private readonly pod: Named,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.posted = new ExpiringMap(clock, { ms: REPEAT_MS, maxSize: LIMITS.groups });
  }

  post(notice: Notice): void {
    const { reason, about, message } = notice;
    const now = this.clock.now();
    const key = JSON.stringify([reason, about, message.slice(0, MAX_MESSAGE_LENGTH)]);
    const refilledAt = Math.max(this.refilledAt.get(reason) ?? 0, now) + REFILL_MS;
    if (this.posted.get(key) || refilledAt - now > BURST * REFILL_MS) return;
    this.posted.set(key, true);
    this.refilledAt.set(reason, refilledAt);
    this.sending
      .add(() => this.send(notice))
      .catch((error: unknown) => {
        // The client's owner reports a 403.
        this.log[statusOf(error) === 403 ? 'debug' : 'warn']({ event: 'event-failed' }, causeOf(error));
      });
  }

  /** Resolves when the events under way have been sent, or have failed. */
  drain(): Promise<void> {
    return this.sending.onIdle();
  }

  private async send({ type, reason, message, about }: Notice): Promise<void> {
    const time = new Date().toISOString().replace(/\.\d+/, '');
    const subject = about ?? { kind: 'Pod', ...this.pod, uid: await this.podUid() };
    const body = {
      apiVersion: 'v1',
      kind: 'Event',
      metadata: { name: `capacity-guard.${randomUUID()}` },
      involvedObject: { apiVersion: 'v1', ...subject },
      type,
      reason,
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      source: { component: 'capacity-guard' },
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    };
    await this.client.json('POST', `/api/v1/namespaces/${subject.namespace ?? 'default'}/events`, { body });
  }

  /** `kubectl describe` finds events by uid. Without one, `kubectl get events` still lists them. */
  private async podUid(): Promise<string | undefined> {
    const path = `/api/v1/namespaces/${this.pod.namespace}/pods/${this.pod.name}`;
    return (this.uid ??= textAt(await this.client.json('GET', path).catch(() => undefined), 'metadata', 'uid'));
  }
}
