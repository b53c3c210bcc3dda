/** The providers. Each one, with its SDK, loads only when it is selected. */
import { rootCertificates } from 'node:tls';
import type { Log } from '../engine/ports.ts';
import { type Clock, SYSTEM_CLOCK } from '../lib/clock.ts';
import type { Adapter, AdapterOptions } from '../providers/adapter.ts';
import { readPem } from '../transport/pem.ts';
import type { UpstreamOptions } from '../transport/upstream.ts';
import { PROVIDER_NAMES, type Settings } from './schema.ts';

export type ProviderName = (typeof PROVIDER_NAMES)[number];

/** A provider's `connect` declares which further settings it takes. */
type Connect = (options: AdapterOptions & Settings) => Adapter | Promise<Adapter>;

const PROVIDERS: Record<ProviderName, () => Promise<{ connect: Connect }>> = {
  azure: () => import('../providers/azure/index.ts'),
  aws: () => import('../providers/aws/index.ts'),
  grpc: () => import('../providers/grpc/index.ts'),
  'cluster-api': () => import('../providers/cluster-api/index.ts'),
};

const NO_SHIELD: Record<Exclude<ProviderName, 'aws'>, string> = {
  azure: "Azure's instance protection is not confirmed to hold against a capacity write",
  grpc: 'the gRPC interface has no call that protects an instance',
  'cluster-api': 'Cluster API cannot protect a Machine from a drop of replicas',
};

export function providerOf({ provider }: Settings): ProviderName {
  if (!provider) throw new Error(`--provider is required: one of ${PROVIDER_NAMES.join(', ')}`);
  return provider;
}

export async function connectProvider(settings: Settings, log: Log, clock: Clock = SYSTEM_CLOCK): Promise<Adapter> {
  const name = providerOf(settings);
  if (settings.shield && name !== 'aws') throw new Error(`--shield is for --provider aws: ${NO_SHIELD[name]}`);
  const { connect } = await PROVIDERS[name]();
  return connect({ ...settings, log, clock, transport: transportOf(settings) });
}

export function transportOf(settings: Settings): UpstreamOptions {
  const extraRoots = readPem('--upstream-ca', settings.upstreamCa);
  const tls = extraRoots === undefined ? undefined : { ca: [...rootCertificates, extraRoots] };
  return { timeoutMs: settings.upstreamTimeout, proxy: settings.upstreamProxy, tls };
}
