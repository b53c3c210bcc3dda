/** The simulated Node API, with ConfigMaps, a record of requests and events, and faults on demand. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { KubeClient } from '../../src/kubernetes/client.ts';
import { loadConfig } from '../../src/kubernetes/config.ts';
import { type Answer, type Asked, json, serveHttp } from '../../src/simulator/http.ts';
import { NodeApi } from '../../src/simulator/node-api.ts';
import { scratch } from '../support/stage.ts';

export const PATIENT = { timeout: 30_000 };

export function writeKubeconfig(cluster: object, user: object, folder = scratch()) {
  const file = join(folder, 'kubeconfig');
  const contexts = [{ name: 'c', context: { cluster: 'k', user: 'u' } }];
  const config = { 'current-context': 'c', contexts, clusters: [{ name: 'k', cluster }], users: [{ name: 'u', user }] };
  writeFileSync(file, JSON.stringify(config));
  return file;
}

export function clientFor(kubeconfig: string) {
  const client = new KubeClient(loadConfig(kubeconfig)!, { timeoutMs: 30_000 });
  onTestFinished(() => client.close());
  return client;
}

class FakeApi extends NodeApi {
  readonly requests: Asked[] = [];
  readonly events: any[] = [];
  /** By name. */
  readonly configMaps = new Map<string, any>();
  /** Returns a status to answer with, `hang` to never answer, or `silent` for headers alone. */
  fault = (_method: string, _url: URL, _request: Asked): number | 'hang' | 'silent' | void => {};
  private saves = 0;

  /** The first ConfigMap, for the tests that have only one. */
  get configMap() {
    return [...this.configMaps.values()][0];
  }

  set configMap(value: any) {
    const name = value?.metadata?.name ?? this.configMap?.metadata.name;
    if (value) this.configMaps.set(name, value);
    else this.configMaps.delete(name);
  }

  count = (method: string, part: string) =>
    this.requests.filter((each) => each.method === method && each.url.href.includes(part)).length;

  respond(asked: Asked): Answer | Promise<Answer> {
    const { method, url, body } = asked;
    this.requests.push(asked);
    const fault = this.fault(method, url, asked);
    if (fault === 'hang') return new Promise(() => {});
    if (fault === 'silent') return { status: 200, stream() {} };
    if (fault) return json(fault, { message: 'injected' });
    if (url.pathname.endsWith('/events')) this.events.push(JSON.parse(body));
    if (!url.pathname.includes('/configmaps')) return this.answer(asked);
    if (method !== 'GET') return this.save(JSON.parse(body));
    const found = this.configMaps.get(url.pathname.split('/').at(-1)!);
    return json(found ? 200 : 404, found ?? {});
  }

  private save(sent: any) {
    const { name, resourceVersion } = sent.metadata;
    if (resourceVersion !== this.configMaps.get(name)?.metadata.resourceVersion) return json(409, {});
    this.configMaps.set(name, { ...sent, metadata: { ...sent.metadata, resourceVersion: `${++this.saves}` } });
    return json(200, this.configMaps.get(name));
  }
}

/** Leases go by `clock`, so give it the guard's. Watches time out in real time. */
export async function fakeApi(clock: { now: () => number } = Date) {
  const api = new FakeApi(clock.now);
  const { url, close } = await serveHttp((asked) => api.respond(asked));
  onTestFinished(close);
  return Object.assign(api, { url, kubeconfig: writeKubeconfig({ server: url }, { token: 'guard-token' }) });
}
