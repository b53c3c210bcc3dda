/** What every listening socket has in common. */
import { once } from 'node:events';
import { BlockList, isIP, type Server } from 'node:net';
import type { Call, Refusal, Reply } from '../engine/provider.ts';

export interface Address {
  /** Undefined: every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

export interface Listener {
  /** The address as bound, as `host:port`. */
  readonly address: string;
  /** Stops taking calls, and resolves once those in flight are answered. */
  close(): Promise<void>;
}

/** What a proxy listener serves. */
export interface Service {
  /** Never rejects. */
  handle(call: Call): Promise<Reply>;
  refusal(why: Refusal): Reply;
}

/** `range` is an address or a CIDR range. An IPv4 address also matches in its IPv6 form. */
export function inRange(address: string, range: string): boolean {
  const [, base = '', bits] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  const width = isIP(base) === 4 ? 32 : 128;
  if (!isIP(address) || !isIP(base) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits ?? width), width === 32 ? 'ipv4' : 'ipv6');
  return list.check(address, isIP(address) === 4 ? 'ipv4' : 'ipv6');
}

export function isLoopback(host: string = ''): boolean {
  return inRange(host, '127.0.0.0/8') || inRange(host, '::1') || host.toLowerCase() === 'localhost';
}

export function formatAddress({ host = '', port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** Resolves with the address as bound. */
export async function bind(server: Server, { host, port }: Address): Promise<string> {
  server.listen({ host, port });
  await once(server, 'listening');
  const bound = server.address();
  return typeof bound === 'object' && bound ? formatAddress({ host: bound.address, port: bound.port }) : String(bound);
}
