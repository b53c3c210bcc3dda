/** The kinds of value that a setting takes, as people type them. Each error says what is allowed. */
import * as z from 'zod';
import type { Address } from '../transport/listener.ts';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const MAX_DURATION_MS = 24 * 3_600_000;

/** A value that YAML may have read as a number or a boolean, as trimmed text. */
function scalar<T>(allowed: string, parse: (text: string) => T | undefined): z.ZodType<T> {
  return z.unknown().transform((value, context): T => {
    const isScalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean';
    const parsed = isScalar ? parse(String(value).trim()) : undefined;
    if (parsed === undefined) context.addIssue(allowed);
    return parsed ?? z.NEVER;
  });
}

export function choice<const T extends string>(options: readonly T[]): z.ZodType<T> {
  const spelled = (value: string): string => value.toLowerCase().replace(/[-_]/g, '');
  return scalar(`one of ${options.join(', ')}`, (value) =>
    options.find((option) => spelled(option) === spelled(value)),
  );
}

/** Milliseconds, from text such as `500ms`, `90s` or `1h30m`. A bare number other than 0 has no certain unit. */
export function parseDuration(value: string, longest: number = MAX_DURATION_MS): number | undefined {
  if (value === '0') return 0;
  const compact = value.toLowerCase().replace(/(?<=[a-z])\s+|\s+(?=[a-z])/g, '');
  const parts = [...compact.matchAll(/(\d+(?:\.\d+)?)(ms|s|m|h|d)/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== compact) return undefined;
  const ms = parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  return ms <= longest ? Math.round(ms) : undefined;
}

/** For `report --since`. */
export function parseSince(value: string): number {
  const ms = parseDuration(value.trim(), Infinity);
  if (!ms) throw new Error('--since must be a time above 0 with its unit, such as 90m, 24h or 30d');
  return ms;
}

export const duration: z.ZodType<number> = scalar(
  '0, or a time up to 24h with its unit, such as 500ms, 5s or 2m',
  parseDuration,
);

export const timeout: z.ZodType<number> = scalar(
  'a time above 0 and up to 24h with its unit, such as 30s',
  (value) => parseDuration(value) || undefined,
);

export const text: z.ZodType<string> = scalar('text', (value) => value || undefined);

export const toggle: z.ZodType<boolean> = scalar('true or false', (value) => {
  if (/^(true|yes|on|1)$/i.test(value)) return true;
  return /^(false|no|off|0)$/i.test(value) ? false : undefined;
});

export const address: z.ZodType<Address> = scalar('HOST:PORT, [IPv6]:PORT or :PORT', (value) => {
  const [, bracketed, plain, port] = /^(?:http:\/\/)?(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d{1,5})\/?$/i.exec(value) ?? [];
  return Number(port) < 65_536 ? { host: bracketed ?? (plain || undefined), port: Number(port) } : undefined;
});

function httpUrl(value: string): URL | undefined {
  const parsed = /^https?:\/\//i.test(value) && URL.canParse(value) ? new URL(value) : undefined;
  if (!parsed || parsed.search || parsed.hash) return undefined;
  parsed.pathname = parsed.pathname.replace(/\/+$/, '');
  return parsed;
}

/** As in the autoscaler's HTTPS_PROXY, a proxy with no scheme speaks HTTP. */
export const proxyUrl: z.ZodType<URL> = scalar('an http:// or https:// URL', (value) =>
  httpUrl(value.includes('://') ? value : `http://${value}`),
);

export const url: z.ZodType<URL> = scalar(
  'an http:// or https:// URL with no user, password or query, or unix:///PATH',
  (value) => {
    if (/^unix:(\/\/)?\/[^/?#][^?#]*$/.test(value)) return new URL(value);
    const parsed = httpUrl(value);
    return parsed?.username || parsed?.password ? undefined : parsed;
  },
);

/** A YAML list, a repeated flag, or text with commas. */
export function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  const split = (value: unknown): unknown[] =>
    [value]
      .flat()
      .flatMap((each: unknown) => (typeof each === 'string' ? each.split(',').filter((part) => part.trim()) : [each]));
  return z.preprocess(split, z.array(item));
}
