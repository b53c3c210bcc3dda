/** Which host a CONNECT means, however it is spelled. */
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { SYSTEM_CLOCK, within } from '../lib/clock.ts';
import { inRange, isLoopback } from './listener.ts';

/** A name that has not resolved by then counts as having no address, as it may behind a corporate proxy. */
const LOOKUP_MS = 2000;
const HTTPS_PORT = 443;

export interface Target {
  /** Lower case, with no brackets or final dot, and an address in its one standard form. */
  readonly host: string;
  readonly port: number;
}

export function targetOf({ hostname, port, protocol }: URL): Target {
  return {
    host: hostname.replace(/^\[|\]$|\.+$/g, ''),
    port: Number(port || (protocol === 'https:' ? HTTPS_PORT : 80)),
  };
}

/** Undefined unless the text is `HOST:PORT` and nothing else. */
export function parseTarget(text: string): Target | undefined {
  const url = `https://${text}`;
  if (!/^(\[[\da-f:.]+\]|[\w.-]{1,255}):\d{1,5}$/i.test(text) || !URL.canParse(url)) return undefined;
  const target = targetOf(new URL(url));
  return target.host && target.port > 0 ? target : undefined;
}

/** An `alias` leads to the upstream under a name that the guard's certificate does not cover. */
export async function relationOf(target: Target, upstream: Target): Promise<'upstream' | 'alias' | 'other'> {
  if (target.port !== upstream.port && target.port !== HTTPS_PORT) return 'other';
  if (target.host === upstream.host) return 'upstream';
  // After some replies, autoscalers up to 1.34 ask again at REGION.management.azure.com.
  if (target.host.endsWith(`.${upstream.host}`)) return 'alias';
  // Unrelated services share the addresses of a cloud's front doors, so two names are never compared by address.
  if (!isIP(target.host) && !isIP(upstream.host)) return 'other';
  const [ours, theirs] = await Promise.all([addressesOf(upstream.host), addressesOf(target.host)]);
  return theirs.some((address) => ours.some((own) => inRange(address, own))) ? 'alias' : 'other';
}

export function noProxyList(): string {
  return process.env.NO_PROXY || process.env.no_proxy || '';
}

/** Reads a `NO_PROXY` list as Go does: `*`, addresses, CIDR ranges and domains, each with or without a port. */
export function isExempt({ host, port }: Target, noProxy: string): boolean {
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      const [, bracketed, plain, only] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
      const name = bracketed ?? plain ?? entry;
      if (name === '' || (only !== undefined && Number(only) !== port)) return false;
      if (name === '*') return true;
      if (isIP(host)) return inRange(host, name);
      return host === name || host.endsWith(`.${name.replace(/^\*?\./, '')}`);
    });
}

async function addressesOf(host: string): Promise<string[]> {
  // A connection to the unspecified address arrives at loopback.
  if (inRange(host, '0.0.0.0') || host === '::' || (isLoopback(host) && !isIP(host))) return ['127.0.0.1', '::1'];
  if (isIP(host)) return [host];
  const found = await within(SYSTEM_CLOCK, LOOKUP_MS, () => lookup(host, { all: true })).catch(() => []);
  return found.map(({ address }) => address);
}
