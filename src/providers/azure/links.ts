/** Keeps the caller on the guard: links in a reply name the upstream, and following one would bypass it. */
import type { Reply } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { parseJson, textAt } from '../../transport/json.ts';

const LINK_HEADERS = ['azure-asyncoperation', 'location', 'operation-location'];
const NEXT_LINK = /("nextLink"\s*:\s*)("(?:[^"\\]|\\.)*")/g;

/** The path and query of a link, exactly as written, since they may be signed. Throws if it leaves the upstream. */
export function pathOnUpstream(link: string, upstream: URL): string {
  const [, origin, path = ''] = /^([a-z]+:\/\/[^/?#\\]*|(?=\/[^/\\]))(.*)$/is.exec(link) ?? [];
  if (origin === '') return path;
  const url = origin !== undefined && URL.canParse(origin) ? new URL(origin) : undefined;
  if (url?.origin !== upstream.origin || !/^(\/|$)/.test(path)) {
    throw new Error(`the reply links to ${url?.origin ?? 'an invalid address'}, which is not the upstream`);
  }
  return path;
}

export function rewriteLinks(reply: Reply, upstream: URL, origin: string): Reply {
  const moved = (link: string): string => origin + pathOnUpstream(link, upstream);
  let { headers, body } = reply;
  for (const name of LINK_HEADERS) {
    const link = header(headers, name);
    if (!link) continue;
    // Azure has taken the call, so an error would be untrue. Through the guard, the poll can reach only the upstream.
    const taken = reply.status < 300 && /^https?:\/\/[\w.:-]+(\/.*)$/is.exec(link)?.[1];
    headers = { ...headers, [name]: taken ? origin + taken : moved(link) };
  }
  const next = reply.status === 200 && body.includes('"nextLink"') && textAt(parseJson(body, 'the reply'), 'nextLink');
  if (next) {
    const replacement = Buffer.from(JSON.stringify(moved(next))).toString('latin1');
    const swap = (whole: string, key: string, quoted: string): string =>
      parseJson(Buffer.from(quoted, 'latin1'), 'a link') === next ? key + replacement : whole;
    body = Buffer.from(body.toString('latin1').replace(NEXT_LINK, swap), 'latin1');
  }
  return { ...reply, headers, body };
}
