/** A Query API request, read as AWS reads it or not at all. */
import { asSize } from '../../control/facts.ts';
import type { Call } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { split } from '../../transport/target.ts';

export type Params = ReadonlyMap<string, string>;

const API_VERSION = '2011-01-01';
/** The API's longest lists have a few hundred entries. */
const MAX_PARAMETERS = 2000;
const FORM = /^application\/x-www-form-urlencoded\s*(;\s*charset="?utf-?8"?\s*)?$/i;
const SCOPE = /^AWS4-HMAC-SHA256 +Credential=([^/\s]+)\/\d{8}\/([^/]+)\/([^/]+)\/aws4_request,/;
/** The region becomes part of a host name, so nothing else may pass for one. */
const REGION = /^[a-z]{2,4}(-[a-z]{1,16}){1,2}-\d{1,2}$/;

export function regionOf(text: string): string {
  if (!REGION.test(text)) throw new Error(`${JSON.stringify(text)} is not an AWS region`);
  return text;
}

/** Who signed the call, and for where. The signature is not verified: only AWS holds the secret. */
export function callerOf({ headers }: Call): { accessKeyId: string; region: string } {
  const [, accessKeyId, region = '', service] = SCOPE.exec(header(headers, 'authorization') ?? '') ?? [];
  if (accessKeyId === undefined) throw new Error('it has no Signature Version 4 header to take the region from');
  if (service !== 'autoscaling') throw new Error('it is signed for a service other than autoscaling');
  return { accessKeyId, region: regionOf(region) };
}

type Form = Pick<Call, 'method' | 'path' | 'headers'> & { readonly body?: Buffer | undefined };

/** False for a request that can be read in more than one way. */
export function isRead(request: Form): boolean {
  try {
    return paramsOf(request).get('Action')?.startsWith('Describe') === true;
  } catch {
    return false;
  }
}

export function paramsOf(call: Form): Params {
  const params = new Map<string, string>();
  const folded = new Set<string>();
  const pairs = formOf(call).split('&', MAX_PARAMETERS + 1);
  if (pairs.length > MAX_PARAMETERS) throw new Error(`it has over ${MAX_PARAMETERS} parameters`);
  for (const pair of pairs.filter(Boolean)) {
    const [, key, value = ''] = /^([A-Za-z\d.]+)=([!-~]*)$/.exec(pair) ?? [];
    // Some servers also split at a semicolon, stop at a hash, or take Operation for Action.
    if (key === undefined || /[;#]/.test(value) || /^operation$/i.test(key)) {
      throw new Error('a parameter can be read in more than one way');
    }
    if (folded.has(key.toLowerCase())) throw new Error(`${key} is given more than once`);
    folded.add(key.toLowerCase());
    params.set(key, decode(key, value));
  }
  if (!/^[A-Za-z]+$/.test(params.get('Action') ?? '')) throw new Error('it names no Action');
  if (params.get('Version') !== API_VERSION) throw new Error(`its Version is not ${API_VERSION}`);
  return params;
}

/** The call with other parameters. The guard signs whatever it sends, so only the region is taken from the headers. */
export function withParams<Like extends Pick<Call, 'headers'>>(
  call: Like,
  params: Record<string, string>,
): Like & Pick<Call, 'method' | 'path' | 'body'> {
  const headers = { ...call.headers, 'content-type': 'application/x-www-form-urlencoded' };
  const body = Buffer.from(new URLSearchParams({ ...params, Version: API_VERSION }).toString());
  return { ...call, method: 'POST', path: '/', headers, body };
}

/** Digits alone: `Number` would also take an empty text, `1e2` and `0x10`. */
export function sizeIn(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? '') ? asSize(Number(text)) : undefined;
}

function formOf({ method, path: target, headers, body }: Form): string {
  const { path, query } = split(target);
  if (path !== '/' || (method !== 'POST' && method !== 'GET')) throw new Error('it is not a GET or POST of /');
  if (!body?.length) return query;
  if (query !== '' || method === 'GET') throw new Error('its parameters belong in the URL or in a POST body, not both');
  if (!FORM.test(header(headers, 'content-type') ?? '') || headers['content-encoding']) {
    throw new Error('its body is not a plain UTF-8 form');
  }
  return body.toString('latin1');
}

function decode(key: string, value: string): string {
  try {
    return decodeURIComponent(value.replaceAll('+', ' '));
  } catch {
    throw new Error(`${key} is not valid percent-encoded UTF-8`);
  }
}
