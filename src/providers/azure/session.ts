/** The guard's own GETs for one census or probe, on the caller's token. */
import { type Ask, type Call, GroupNotFound } from '../../engine/provider.ts';
import { header } from '../../transport/headers.ts';
import { parseJson } from '../../transport/json.ts';
import { Pages } from '../../transport/pages.ts';
import type { Upstream } from '../../transport/upstream.ts';
import { throwIfThrottled } from '../http.ts';
import { pathOnUpstream } from './links.ts';
import { queryOf } from './paths.ts';
import { codeOf, throttlesOneResource } from './throttling.ts';

export class ArmError extends Error {
  constructor(
    readonly status: number,
    readonly code: string | undefined,
  ) {
    super(`Azure answered ${status}${code ? ` ${code}` : ''}`);
  }
}

/** For an error in reading a scale set or an agent pool. */
export function explainNotFound(error: unknown): never {
  throw error instanceof ArmError && error.status === 404 ? new GroupNotFound(error.message) : error;
}

/** Gets a URL or a path on the upstream. Throws unless the reply is a 200 with a JSON body. */
export type Session = (link: string) => Promise<{ readonly text: string; readonly json: unknown }>;

export function openSession(upstream: Upstream, { headers, path: called }: Call, ask: Ask): Session {
  const own = {
    authorization: header(headers, 'authorization'),
    accept: 'application/json',
    'user-agent': 'capacity-guard',
  };
  const pages = new Pages();
  let asked = 0;
  return async (link) => {
    const path = inVersionOf(called, pathOnUpstream(link, upstream.url));
    // A census gets the group itself, and then the first page, before it follows any link.
    if (++asked > 2) pages.follow(path);
    const reply = await ask(async (signal) => {
      const answer = await upstream.send({ method: 'GET', path, headers: own }, signal);
      throwIfThrottled(answer, { oneGroup: answer.status === 429 && throttlesOneResource(answer) });
      if (answer.status !== 200) throw new ArmError(answer.status, codeOf(answer));
      return answer;
    });
    return { json: parseJson(reply.body, 'the reply'), text: new TextDecoder().decode(reply.body) };
  };
}

/** A cloud need not serve the newest version of an API, but it does serve the one that the caller uses. */
function inVersionOf(called: string, path: string): string {
  const [theirs, ours] = [called, path].map((each) => /\/providers\/([^/?]+)/i.exec(each)?.[1]?.toLowerCase());
  const version = queryOf(called).get('api-version') ?? '';
  if (theirs !== ours || !/^[\w-]+$/.test(version)) return path;
  return path.replace(/(?<=[?&]api-version=)[^&]*/, version);
}
