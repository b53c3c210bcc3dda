/** A management cluster with one MachineDeployment for each pool. Its controller acts within the write. */
import type { Fleet, Machine, Pool } from '../fleet.ts';
import { type Answer, type Asked, failure, json } from '../http.ts';

export const BASE = '/apis/cluster.x-k8s.io/v1beta2/namespaces/default';
export const MARK = 'cluster.x-k8s.io/delete-machine';
const LABEL = 'cluster.x-k8s.io/deployment-name';

export class ApiServer {
  constructor(private readonly fleet: Fleet) {
    fleet.isClusterApi = true;
  }

  answer(asked: Asked): Answer {
    const { method, url } = asked;
    const [, plural, name = '', subresource] = url.pathname.replace(BASE, '').split('/');
    const selected = url.searchParams.get('labelSelector')?.replace(`${LABEL}=`, '') ?? name.replace(/-\d+$/, '');
    const pool = this.fleet.pools.get(plural === 'machines' ? selected : name);
    if (!pool) return failure(404, 'NotFound');
    if (method === 'GET' && pool.lies.throttled) return failure(429, 'TooManyRequests', { 'retry-after': '1' });
    if (plural === 'machines') return name ? this.machine(asked, pool, name) : this.list(asked, pool);
    if (plural !== 'machinedeployments') return failure(404, 'NotFound');
    return subresource === 'scale' ? this.scale(asked, pool) : this.deployment(asked, pool);
  }

  private deployment({ method }: Asked, pool: Pool): Answer {
    if (method === 'DELETE') pool.resize(0);
    else if (method !== 'GET') return failure(405, 'MethodNotAllowed');
    const spec = { replicas: pool.reported(), selector: { matchLabels: { [LABEL]: pool.name } } };
    return json(200, { kind: 'MachineDeployment', metadata: { name: pool.name, uid: pool.uid }, spec });
  }

  private scale({ method, body }: Asked, pool: Pool): Answer {
    if (method !== 'GET') {
      const sent: { spec?: { replicas?: number } } = JSON.parse(body);
      pool.resize(sent.spec?.replicas ?? (method === 'PUT' ? 0 : pool.target));
    }
    const metadata = { name: pool.name, namespace: 'default', uid: pool.uid };
    const spec = { replicas: pool.reported() || undefined };
    return json(200, { kind: 'Scale', apiVersion: 'autoscaling/v1', metadata, spec });
  }

  private list({ url }: Asked, pool: Pool): Answer {
    const all = pool.listed();
    const from = Number(url.searchParams.get('continue'));
    const to = from + (Number(url.searchParams.get('limit')) || all.length);
    const metadata = { resourceVersion: '1', continue: to < all.length ? String(to) : undefined };
    const items = all.slice(from, to).map((machine) => this.model(pool, machine));
    return json(200, { kind: 'MachineList', metadata, items });
  }

  private machine({ method, body }: Asked, pool: Pool, name: string): Answer {
    const machine = pool.all().find(({ id }) => name === `${pool.name}-${id}`);
    if (!machine) return failure(404, 'NotFound');
    if (method === 'PUT') {
      const sent: { metadata: { annotations?: object } } = JSON.parse(body);
      machine.mark = MARK in (sent.metadata.annotations ?? {}) ? 'fresh' : undefined;
    } else if (method !== 'GET') return failure(405, 'MethodNotAllowed');
    return json(200, this.model(pool, machine));
  }

  private model(pool: Pool, machine: Machine): object {
    const name = `${pool.name}-${machine.id}`;
    const started = pool.stateOf(machine) !== 'starting';
    return {
      kind: 'Machine',
      metadata: {
        name,
        labels: { [LABEL]: pool.name },
        annotations: machine.mark ? { [MARK]: 'yes' } : {},
        deletionTimestamp: machine.deletedAt === undefined ? undefined : new Date(machine.deletedAt).toISOString(),
      },
      spec: started ? { providerID: `simulated://${name}` } : {},
      status: started ? { nodeRef: { name } } : {},
    };
  }
}
