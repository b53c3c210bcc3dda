/** A simulated HTTP cloud behind a front, where a test can watch, delay, change or replace each answer. */
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { type Answer, type Asked, serveHttp } from '../../src/simulator/http.ts';
import type { Rig } from '../../src/simulator/rig.ts';

/** `truth` hands the request to the cloud. */
export type Hook = (asked: Asked, truth: () => Promise<Answer>) => Answer | Promise<Answer>;

export const HONEST: Hook = (_, truth) => truth();

export function intercepted(inner: Rig) {
  const front = { hook: HONEST, received: [] as Asked[] };
  const start: Rig['start'] = async (fleet) => {
    const cloud = await inner.start(fleet);
    const served = await serveHttp((asked) => {
      front.received.push(asked);
      return front.hook(asked, () => forward(cloud.url, asked));
    });
    const close = () => served.close().then(() => cloud.close());
    return { ...cloud, url: served.url, settings: { ...cloud.settings, upstream: served.url }, close };
  };
  return { front, rig: { ...inner, start } };
}

/** Changes the JSON of the successful answers to paths that match. */
export function editing(path: RegExp, edit: (body: any) => void): Hook {
  return async ({ url }, truth) => {
    const answer = await truth();
    if (answer.status !== 200 || !path.test(url.pathname)) return answer;
    const body = JSON.parse(String(answer.body));
    edit(body);
    return { ...answer, body: JSON.stringify(body) };
  };
}

/** Keeps the `Host` header, so that the links in an answer lead back to the front. */
async function forward(origin: string, { method, url, headers, body }: Asked): Promise<Answer> {
  const sent = request(origin, { method, path: url.pathname + url.search, headers }).end(body);
  const [response] = await once(sent, 'response');
  const kept = Object.entries<string>(response.headers).filter(([name]) => !FRAMING.test(name));
  return { status: response.statusCode, headers: Object.fromEntries(kept), body: await text(response) };
}

const FRAMING = /^(connection|keep-alive|content-length|transfer-encoding)$/;
