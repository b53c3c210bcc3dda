/** The autoscaler's way out to the cloud: its corporate proxy and trust roots, which the guard must now use. */
import { isExempt, targetOf } from '../../transport/connect-hosts.ts';
import { isLoopback } from '../../transport/listener.ts';
import { absolute } from '../autoscaler.ts';
import { CannotInject } from '../errors.ts';
import { PROXY_VARIABLE } from '../settings.ts';
import type { GuardNeeds, Situation } from './route.ts';

const SYSTEM_ROOTS = '/etc/ssl/certs/ca-certificates.crt';

export function isCovered(upstream: string, noProxy: string): boolean {
  return isExempt(targetOf(new URL(upstream)), noProxy);
}

/** With `tunnels`, the guard carries the autoscaler's calls to other hosts as well. */
export function egressOf({ autoscaler, given }: Situation, upstream: string, tunnels = false): GuardNeeds {
  const { variables } = autoscaler;
  const plain = upstream.startsWith('http:') && !tunnels;
  const proxy = plain ? variables.get('HTTP_PROXY', 'http_proxy') : variables.get('HTTPS_PROXY', 'https_proxy');
  const mounted = proxy && autoscaler.mountOf(SYSTEM_ROOTS) ? SYSTEM_ROOTS : undefined;
  const roots = given.get('upstream-ca') ?? variables.need('AWS_CA_BUNDLE', 'SSL_CERT_FILE') ?? mounted;
  // Roots that are on no volume are the image's own, and the guard has the same.
  const settings = { 'upstream-ca': roots && autoscaler.mountOf(roots) ? absolute(roots) : undefined };
  const exempt = variables.get('NO_PROXY', 'no_proxy');
  // The guard reads it for the hosts that it tunnels to, and for AWS's token service.
  const names = exempt && (tunnels || proxy || given.has('upstream-proxy')) ? [exempt.entry.name] : [];
  const direct = { settings, env: variables.entriesFor((name) => names.includes(name)) };
  // Go sends no call to loopback through a proxy.
  const isLocal = !tunnels && isLoopback(targetOf(new URL(upstream)).host);
  if (!proxy || isLocal || given.has('upstream-proxy')) return direct;

  if (isCovered(upstream, exempt?.value ?? '')) {
    if (!tunnels) return direct;
    throw new CannotInject(
      "NO_PROXY exempts the cloud from the autoscaler's proxy, and on this route the guard has one proxy for both",
      'Give --upstream-proxy to send both through it, or choose another --route',
    );
  }
  // The URL may hold a password, so it stays a variable.
  const { name } = proxy.entry;
  if (proxy.value?.includes('://') && !/^https?:/i.test(proxy.value)) {
    throw new CannotInject(`${name} is not an HTTP proxy`, 'Give the guard one as --upstream-proxy');
  }
  const env = variables.entriesFor((each) => each === name || names.includes(each));
  return { settings, env: env.map((entry) => (entry === proxy.entry ? { ...entry, name: PROXY_VARIABLE } : entry)) };
}
