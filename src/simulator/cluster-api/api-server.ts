/** A management cluster with one MachineDeployment for each pool. Its controller acts within the write. */
import type { Fleet, Machine, Pool } from '../fleet.ts';
import { type Answer, type Asked, failure, json } from '../http.ts';

export const BASE = '/apis/cluster.x-k8s.io/v1beta2/namespaces/default';
export const MARK = 'cluster.x-k8s.io/delete-machine';
const LABEL = 'cluster.x-k8s.io/deployment-name';

export class ApiServer {
  /** The Machines that have the delete annotation. */
  private readonly marked = new WeakSet<Machine>();

  constructor(private readonly fleet: Fleet) {}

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
    if (method === 'DELETE') this.resize(pool, 0);
    else if (method !== 'GET') return failure(405, 'MethodNotAllowed');
    const spec = { replicas: pool.reported(), selector: { matchLabels: { [LABEL]: pool.name } } };
    return json(200, { kind: 'MachineDeployment', metadata: { name: pool.name, uid: pool.uid }, spec });
  }

  private scale({ method, body }: Asked, pool: Pool): Answer {
    if (method !== 'GET') {
      const sent: { spec?: { replicas?: number } } = JSON.parse(body);
      this.resize(pool, sent.spec?.replicas ?? (method === 'PUT' ? 0 : pool.target));
    }
    const metadata = { name: pool.name, namespace: 'default', uid: pool.uid };
    const spec = { replicas: pool.reported() || undefined };
    return json(200, { kind: 'Scale', apiVersion: 'autoscaling/v1', metadata, spec });
  }

  /** Marked Machines go first, then those that have no Node yet, then running ones. */
  private resize(pool: Pool, target: number): void {
    const live = pool.live();
    const marked = live.filter((machine) => this.marked.has(machine));
    const starting = live.filter((machine) => !marked.includes(machine) && pool.stateOf(machine) === 'starting');
    const going = [...marked, ...starting].slice(0, Math.max(0, live.length - target)).map(({ id }) => id);
    pool.target = target;
    pool.remove(going, false);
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
      if (MARK in (sent.metadata.annotations ?? {})) this.marked.add(machine);
      else this.marked.delete(machine);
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
        annotations: this.marked.has(machine) ? { [MARK]: 'yes' } : {},
        deletionTimestamp: machine.deletedAt === undefined ? undefined : new Date(machine.deletedAt).toISOString(),
      },
      spec: started ? { providerID: `simulated://${name}` } : {},
      status: started ? { nodeRef: { name } } : {},
    };
  }
}
