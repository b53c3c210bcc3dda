/** The guard's settings in a pod: those that `inject` derived and those that the user gave. No default is written. */
import { isLoopback } from '../transport/listener.ts';
import { CannotInject } from './errors.ts';
import { type GuardSettings, type RouteName, ROUTES } from './routes/route.ts';
import type { Container, EnvVar, Template } from './workload.ts';

/** A proxy's URL can hold a password, so this one setting is a variable and never an argument. */
export const PROXY_SETTING = 'upstream-proxy';
export const PROXY_VARIABLE = 'CAPACITY_GUARD_UPSTREAM_PROXY';

export const METRICS_PORT_NAME = 'guard-metrics';

export interface Ports {
  /** The proxy's, as `HOST:PORT`. */
  readonly address: string;
  readonly metricsPort: number;
}

/** Later layers win. A blank value unsets what the layers before it gave. */
export function layered(...layers: Iterable<readonly [string, string | undefined]>[]): GuardSettings {
  const merged = new Map(layers.flatMap((layer) => [...layer]));
  return new Map([...merged].flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

export function argsOf(settings: GuardSettings): string[] {
  const flags = [...settings].filter(([name]) => name !== PROXY_SETTING);
  return ['serve', ...flags.map(([name, value]) => `--${name}=${value}`).toSorted()];
}

/** The kubelet reads `$$` in a variable as `$`. */
export function variablesOf(settings: GuardSettings): EnvVar[] {
  const proxy = settings.get(PROXY_SETTING);
  return proxy === undefined ? [] : [{ name: PROXY_VARIABLE, value: proxy.replaceAll('$', () => '$$') }];
}

/** Reads back what `argsOf` and `variablesOf` wrote, and any flag that was added by hand. */
export function settingsIn(sidecar: Container | undefined): GuardSettings {
  const args = sidecar?.args ?? [];
  const proxy = sidecar?.env?.find(({ name }) => name === PROXY_VARIABLE)?.value;
  const settings = new Map<string, string>(proxy ? [[PROXY_SETTING, proxy.replaceAll('$$', '$')]] : []);
  for (const [index, word] of args.entries()) {
    const [, name, joined] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (name === undefined) continue;
    const next = args[index + 1];
    const value = joined ?? (next === undefined || next.startsWith('--') ? 'true' : next);
    const repeats = settings.has(name) && ['passthrough', 'repair', 'startup-taint'].includes(name);
    settings.set(name, repeats ? `${settings.get(name)},${value}` : value);
  }
  return settings;
}

/** Containers of a pod share their ports, so the guard's two must be free. */
export function portsOf(given: GuardSettings, { spec }: Template): Ports {
  const declared = [...spec.containers, ...(spec.initContainers ?? [])].flatMap(({ ports }) => ports ?? []);
  const taken = new Set(declared.map(({ containerPort }) => Number(containerPort)));
  const claim = (name: string, otherwise: string): { host: string; port: number } => {
    const [, host = '', digits] = /^(?:http:\/\/)?(.*):(\d+)\/?$/.exec(given.get(name) ?? otherwise) ?? [];
    const port = Number(digits);
    if (!(port >= 1024) || taken.has(port)) {
      throw new CannotInject(
        `the guard cannot have port ${port} in this pod`,
        `Give --${name} a free one from 1024 up`,
      );
    }
    taken.add(port);
    return { host, port };
  };
  const [proxy, metrics] = [claim('listen', '127.0.0.1:8601'), claim('metrics-listen', ':9601')];
  if (!proxy.host || !isLoopback(proxy.host.replace(/^\[|\]$/g, ''))) {
    throw new CannotInject('--listen would open the guard to other pods', `Give it 127.0.0.1:${proxy.port}`);
  }
  if (!['', '0.0.0.0', '[::]'].includes(metrics.host)) {
    throw new CannotInject("the kubelet's probes could not reach --metrics-listen", `Give it :${metrics.port}`);
  }
  return { address: `${proxy.host}:${proxy.port}`, metricsPort: metrics.port };
}

/** A guard that cannot start keeps the autoscaler from starting, so settings that would stop it are refused here. */
export function expectFitting(settings: GuardSettings, route: RouteName): void {
  const provider = ROUTES[route];
  const misfit = [
    ...['tls-cert', 'tls-key', 'tls-client-ca'].filter((name) => settings.has(name)),
    route !== 'azure-https-proxy' && settings.has('cert-dir') && 'cert-dir',
    provider === 'grpc' && settings.has('upstream-proxy') && 'upstream-proxy',
    provider !== 'cluster-api' && settings.get('repair')?.includes('unfilled-target') && 'repair unfilled-target',
  ].find(Boolean);
  if (misfit) throw new CannotInject(`--${misfit} does not work on the route ${route}`, 'Leave it out');
}
