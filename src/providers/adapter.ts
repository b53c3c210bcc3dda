/**
 * What each provider's folder exports as `connect`: the provider, and what the wiring must know about it.
 * To add one, name it in `cli/schema.ts` and `cli/providers.ts`, give it a simulator for `cli/demo.ts`, and run the
 * transcripts against it.
 */
import type { GroupId, World } from '../control/facts.ts';
import { causeOf } from '../lib/errors.ts';
import type { Attempt, Check, Checking, Log } from '../engine/ports.ts';
import type { Clock } from '../lib/clock.ts';
import { type Call, type Provider, type Reply, Unanswered } from '../engine/provider.ts';
import type { Address, Listener, Service } from '../transport/listener.ts';
import type { UpstreamOptions } from '../transport/upstream.ts';

export interface AdapterOptions {
  /** Undefined: the provider's public endpoint. */
  readonly upstream: URL | undefined;
  readonly transport: UpstreamOptions;
  readonly log: Log;
  readonly clock: Clock;
}

export interface Adapter {
  readonly provider: Provider;
  /** Undefined while it is not known yet. */
  readonly upstream: URL | undefined;
  /** The guard adds credentials of its own to callers' requests, so it may listen on loopback only. */
  readonly lendsCredentials: boolean;
  /** For a wire other than HTTP/1.1. */
  listen?(address: Address, service: Service): Promise<Listener>;
  /** Tries the guard's own credentials and permissions against the cloud, changing nothing. Never rejects. */
  check?(checking: Checking): Promise<Check[]>;
  /** A call in the guard's own name, for a command that runs with no autoscaler. Throws if it lacks a setting. */
  ownCall?(): Call;
  /** Takes unfilled slots off a group's target, where the provider can name them. Throws if that fails. */
  trim?(order: Trim): Promise<Attempt>;
}

export interface Trim {
  readonly group: GroupId;
  /** The most slots to give up. */
  readonly slots: number;
  world(): World;
  /** Sends a write of the guard's own, if the policy permits it. */
  write(call: Call): Promise<Reply>;
}

export function expectNoSocket(upstream: URL | undefined): void {
  if (upstream?.protocol === 'unix:') throw new Error('--upstream: a unix: socket works only with --provider grpc');
}

/** For an API whose calls start at the root. */
export function expectNoPath(upstream: URL | undefined, api: string): void {
  expectNoSocket(upstream);
  if (upstream && upstream.pathname !== '/') throw new Error(`--upstream: for ${api} it must have no path`);
}

/** For a question to the cloud without which `classify` cannot tell what a write does. */
export function answered<T>(question: Promise<T>): Promise<T> {
  return question.catch((error: unknown) => {
    throw new Unanswered(causeOf(error));
  });
}
