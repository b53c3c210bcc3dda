/** Asks the cloud the guard's own questions, within their time limits and its `Retry-After`. Nothing here rejects. */
import PQueue from 'p-queue';
import { within } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import { LIMITS } from '../lib/limits.ts';
import type { InstanceId, Probe } from '../policy/facts.ts';
import type { Effect, Happening } from '../policy/protocol.ts';
import type { Group } from './groups.ts';
import type { Context } from './ports.ts';
import { type Cloud, Throttled } from './provider.ts';

export class Surveyor {
  private readonly context: Context;
  private readonly slots = new PQueue({ concurrency: LIMITS.censusesAtOnce });

  constructor(context: Context) {
    this.context = context;
  }

  census(group: Group, order: Extract<Effect, { type: 'take-census' }>): Promise<Happening> {
    const { epoch, timeout, write, reading = 0 } = order;
    const take = (): Promise<Happening> =>
      this.ask(group, 'census', timeout, async (cloud, signal) => {
        await this.context.witness.ready();
        if (epoch !== group.state.epoch) throw new Error('a later census has taken its place');
        return cloud.census(group.id, signal, write !== undefined);
      }).then(
        (census) => ({ type: 'census-ended', epoch, census }),
        (error: unknown) => ({ type: 'census-ended', epoch, cause: causeOf(error) }),
      );
    return write === undefined ? this.slots.add(take, { priority: -reading }) : take();
  }

  /** The result lacks the instances that throttling kept the guard from asking about. */
  async probe(group: Group, all: readonly InstanceId[]): Promise<Map<InstanceId, Probe>> {
    const { provider, report } = this.context;
    const results = new Map<InstanceId, Probe>();
    const size = provider.probeBatch ?? 1;
    const batches = all.flatMap((_, index) => (index % size === 0 ? [all.slice(index, index + size)] : []));
    let cause: string | undefined;
    const askAbout = async (ids: InstanceId[]): Promise<void> => {
      try {
        const probes = await this.ask(group, 'probe', LIMITS.probeMs, async (cloud, signal) =>
          cloud.probe?.(group.id, ids, signal),
        );
        ids.forEach((id, index) => results.set(id, probes?.[index] ?? 'failed'));
      } catch (error) {
        cause = causeOf(error);
        if (!(error instanceof Throttled)) for (const id of ids) results.set(id, 'failed');
      }
    };
    await Promise.all(batches.map(askAbout));
    if (cause !== undefined) report({ type: 'probe-failed', group: group.name, cause });
    return results;
  }

  private async ask<Answer>(
    { throttled, via }: Group,
    kind: keyof Group['throttled'],
    ms: number,
    question: (cloud: Cloud, signal: AbortSignal) => Promise<Answer>,
  ): Promise<Answer> {
    const { clock, provider } = this.context;
    const left = throttled[kind] - clock.now();
    if (left > 0) throw new Throttled(left, ` for another ${Math.ceil(left / 1000)} s`);
    if (!via) throw new Error('no call has shown a way to the cloud yet');
    try {
      return await within(clock, ms, (signal) => question(provider.cloud(via), signal));
    } catch (error) {
      if (error instanceof Throttled) throttled[kind] = clock.now() + Math.min(error.retryAfterMs, LIMITS.retryAfterMs);
      throw error;
    }
  }
}
