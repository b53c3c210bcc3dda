/** A route is the way in which an autoscaler is pointed at the guard. */
import type { Autoscaler } from '../autoscaler.ts';
import { CannotInject } from '../errors.ts';
import type { EnvFrom, EnvVar, Mount, Volume } from '../workload.ts';

/** Each route, with the guard's `--provider` for it. */
export const ROUTES = {
  aws: 'aws',
  'azure-endpoint': 'azure',
  'azure-environment': 'azure',
  'azure-https-proxy': 'azure',
  grpc: 'grpc',
  'cluster-api': 'cluster-api',
  'cluster-api-workload': 'cluster-api',
} as const;

export type RouteName = keyof typeof ROUTES;

export function isRouteName(name: string | undefined): name is RouteName {
  return name !== undefined && Object.hasOwn(ROUTES, name);
}

/** Where the autoscaler finds a route's files. */
export const ROUTE_FOLDER = '/etc/capacity-guard';

/** The guard's settings, by the names of their flags. */
export type GuardSettings = ReadonlyMap<string, string>;

export function isObserving(settings: GuardSettings): boolean {
  return settings.get('mode')?.toLowerCase() === 'observe';
}

export interface Situation {
  readonly autoscaler: Autoscaler;
  /** Where the guard listens, as `HOST:PORT`. */
  readonly address: string;
  /** The settings that the user chose. They win over the route's. */
  readonly given: GuardSettings;
  /** From `--route`. */
  readonly wanted: RouteName | undefined;
}

/** What the guard's container needs to take the autoscaler's place before the cloud. */
export interface GuardNeeds {
  readonly settings?: Readonly<Record<string, string | undefined>>;
  readonly env?: readonly EnvVar[];
  readonly envFrom?: readonly EnvFrom[];
  readonly mounts?: readonly Mount[];
}

export interface Route {
  readonly name: RouteName;
  readonly why: string;
  /** What `inject` could not check. */
  readonly notes?: readonly string[];
  readonly guard: GuardNeeds;
  /** The autoscaler's. */
  readonly variables?: Readonly<Record<string, string>>;
  readonly mounts?: readonly Mount[];
  /** The pod's. */
  readonly annotations?: Readonly<Record<string, string>>;
  readonly volumes?: readonly Volume[];
  readonly files?: RouteFiles;
}

export interface RouteFiles {
  /** By their names in `ROUTE_FOLDER`. */
  readonly content: Readonly<Record<string, string>>;
  /** The one that becomes the autoscaler's `--cloud-config`. */
  readonly cloudConfig: string;
  /** They hold what was in a Secret, and so go into one. */
  readonly secret?: boolean;
}

/** An endpoint from the user's own configuration, as the guard's `--upstream`. `where` names it in the error. */
export function upstreamOf(endpoint: string, where: string): string {
  const url = /^https?:\/\//i.test(endpoint) && URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url && url.href === `${url.origin}/`) return url.origin;
  throw new CannotInject(`${where} is not a plain host and port`, "Give the cloud's address as --upstream");
}
