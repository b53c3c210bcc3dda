import type { Headers } from '../engine/provider.ts';

/** Headers that describe one connection or one framing of the body. Each hop sets its own. */
const PER_HOP = new Set([
  'connection',
  'content-length',
  'expect',
  'host',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

/** A copy with the end-to-end headers alone, less `except`. */
export function endToEnd(headers: Headers, except?: string): Headers {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !PER_HOP.has(name) && name !== except));
}

/** One header as text; repeated ones are joined. */
export function header(headers: Headers, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(', ') : value;
}

/** `Retry-After`, which is in seconds or a date, as milliseconds from now. */
export function retryAfterMs(headers: Headers): number | undefined {
  const value = header(headers, 'retry-after')?.trim() ?? '';
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
