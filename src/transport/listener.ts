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

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(host: string | undefined): boolean {
  if (host === undefined) return false;
  const family = isIP(host);
  return family ? LOOPBACK.check(host, family === 4 ? 'ipv4' : 'ipv6') : host.toLowerCase() === 'localhost';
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
