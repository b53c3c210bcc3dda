/** Every setting, once. Flags, variables, file keys and `--help` all derive from this table. */
import type * as z from 'zod';
import { address, choice, duration, list, proxyUrl, text, timeout, toggle, url } from './values.ts';

export const PROVIDER_NAMES = ['azure', 'aws', 'grpc', 'cluster-api'] as const;
export const FINDING_NAMES = ['unfilled-target', 'pinned-by-mountpoint', 'startup-taint'] as const;

export interface Setting {
  readonly type: z.ZodType;
  /** The value's name in `--help`. A switch has none. */
  readonly value?: string;
  readonly default?: string;
  readonly repeats?: boolean;
  readonly help: string;
}

// prettier-ignore
export const SCHEMA = {
  provider: { type: choice(PROVIDER_NAMES), value: 'name', help: PROVIDER_NAMES.join(', ') },
  upstream: { type: url, value: 'url', help: "the cloud API; http:// means no TLS (default: the provider's public endpoint)" },
  listen: { type: address, value: 'address', default: '127.0.0.1:8601', help: 'where the autoscaler reaches the guard' },
  metricsListen: { type: address, value: 'address', default: ':9601', help: '/metrics, /healthz, /readyz and the status page' },
  mode: { type: choice(['enforce', 'observe']), value: 'mode', default: 'enforce', help: 'enforce, or observe to report only' },
  cacheTtl: { type: duration, value: 'time', default: '5s', help: 'how long replies and verdicts are reused; 0 for no cache' },
  staleFor: { type: duration, value: 'time', default: '0', help: 'how long past cache-ttl the last good reply may answer a failed read' },
  confirmAfter: { type: duration, value: 'time', default: '2m', help: 'how long an instance with no Node must be absent to count as gone' },
  settle: { type: duration, value: 'time', default: '2m', help: 'how long a raised target stays a floor' },
  passthrough: { type: list(text), value: 'pattern', default: '', repeats: true, help: 'unknown mutating calls to forward unchecked; * is any text' },
  shield: { type: toggle, default: 'false', help: 'aws: keep scale-in protection on each instance that has a Ready Node' },

  stateDir: { type: text, value: 'folder', help: 'the folder for the saved state, and for the key behind --cert-dir (default: under ~/.local/state)' },
  stateConfigmap: { type: text, value: 'name', help: 'the ConfigMap for the saved state: NAME or NAMESPACE/NAME (default: one of its own, if RBAC allows)' },
  kubeconfig: { type: text, value: 'file', help: 'the cluster with the Nodes (default: in-cluster if present, else none)' },
  pod: { type: text, value: 'name', help: "the autoscaler's pod, for events: NAME or NAMESPACE/NAME (default: this pod)" },

  upstreamTimeout: { type: timeout, value: 'time', default: '30s', help: 'the longest wait for a whole reply' },
  upstreamProxy: { type: proxyUrl, value: 'url', help: 'a corporate proxy on the way to the cloud' },
  upstreamCa: { type: text, value: 'file', help: 'extra trust roots for the upstream, as PEM' },
  upstreamKubeconfig: { type: text, value: 'file', help: 'cluster-api: the management cluster, or in-cluster (default: as --kubeconfig)' },
  upstreamCert: { type: text, value: 'file', help: "grpc: the guard's client certificate for the provider" },
  upstreamKey: { type: text, value: 'file', help: 'grpc: its key' },
  tlsCert: { type: text, value: 'file', help: "grpc: the guard's server certificate for the autoscaler" },
  tlsKey: { type: text, value: 'file', help: 'grpc: its key' },
  tlsClientCa: { type: text, value: 'file', help: "grpc: the authority behind the autoscaler's client certificate" },
  certDir: { type: text, value: 'folder', help: 'turn on HTTPS_PROXY mode, and write the certificate to trust here' },

  findings: { type: toggle, default: 'false', help: 'report why capacity is stuck' },
  repair: { type: list(choice(FINDING_NAMES)), value: 'name', default: '', repeats: true, help: `repair a finding: ${FINDING_NAMES.join(', ')}` },
  unfilledAfter: { type: duration, value: 'time', default: '15m', help: 'how long a target must stay unfilled to be a finding' },
  startupTaint: { type: list(text), value: 'key', default: 'ebs.csi.aws.com/agent-not-ready', repeats: true, help: 'CSI start-up taints to watch' },

  adminSocket: { type: text, value: 'path', help: 'the socket behind status and the other commands' },
  logLevel: { type: choice(['debug', 'info', 'warn', 'error', 'silent']), value: 'level', default: 'info', help: 'debug, info, warn, error or silent' },
} as const satisfies Record<string, Setting>;

type Schema = typeof SCHEMA;

/** Durations are milliseconds. Only `serve` needs a provider. */
export type Settings = {
  readonly [K in keyof Schema]:
    z.output<Schema[K]['type']> | (Schema[K] extends { default: string } ? never : undefined);
};
