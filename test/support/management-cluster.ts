/**
 * A management cluster with one group, whose Machines have one-letter names. Unlike the simulator's, its controller
 * acts only when a test says so, and picks its victims as the chosen release or pool provider does.
 */
import { onTestFinished } from 'vitest';
import { MARK } from '../../src/simulator/cluster-api/api-server.ts';
import { type Answer, type Asked, json, serveHttp } from '../../src/simulator/http.ts';
import { GROUP } from './stage.ts';

const API = 'cluster.x-k8s.io';
const DAY = 86_400_000;

export interface ClusterOptions {
  /** 1.11 serves v1beta2. 1.9 serves v1beta1 with a `status.v1beta2`, and 1.8 without one. */
  release?: '1.8' | '1.9' | '1.11';
  /** Makes the group a MachinePool with this kind of infrastructure. */
  pool?: { kind: string; honoursMarks: boolean };
  maxSurge?: number;
  strategy?: 'RollingUpdate' | 'OnDelete';
}

export interface Machine {
  readonly name: string;
  readonly createdAt: number;
  /** Tells its MachineSet from the others. */
  set: string;
  /** Without one it has no provider id. */
  hasVm: boolean;
  hasNode: boolean;
  healthy: boolean;
  annotations: Record<string, string>;
  deletedAt?: number;
  version: number;
}

export const providerIdOf = (name: string) => `simulated:///${name}`;

export class ManagementCluster {
  replicas: number;
  /** The size that the API reports in place of `replicas`. */
  reading: number | undefined;
  /** Those being deleted stay listed, as they do while they drain. */
  machines: Machine[] = [];
  readonly base: string;
  /** The group's path. */
  readonly path: string;
  private readonly options: ClusterOptions;
  private readonly now: () => number;
  private readonly apiVersion: string;
  private version = 1;

  constructor(names: string, options: ClusterOptions, now: () => number) {
    this.options = { release: '1.11', ...options };
    this.now = now;
    this.apiVersion = `${API}/${this.options.release === '1.11' ? 'v1beta2' : 'v1beta1'}`;
    this.base = `/apis/${this.apiVersion}/namespaces/default`;
    this.path = `${this.base}/${options.pool ? 'machinepools' : 'machinedeployments'}/${GROUP}`;
    this.replicas = names.length;
    for (const name of names) this.add(name, { createdAt: now() - DAY, hasNode: true });
  }

  /** Serves on a free loopback port until the test ends. */
  async listen() {
    const served = await serveHttp((asked) => this.answer(asked));
    onTestFinished(() => served.close());
    return served.url;
  }

  /** Adds a Machine that has a provider id and is still booting. */
  add(name: string, given: Partial<Machine> = {}) {
    const booting = { createdAt: this.now(), hasVm: true, hasNode: false, healthy: true };
    this.machines.push({ name, set: 'first', annotations: {}, version: 1, ...booting, ...given });
  }

  machine(name: string) {
    return this.machines.find((machine) => machine.name === name)!;
  }

  live() {
    return this.machines.filter(({ deletedAt }) => deletedAt === undefined);
  }

  /** The names of the Machines that have a Node and are not being deleted, run together. */
  running() {
    return this.live().reduce((names, { name, hasNode }) => (hasNode ? names + name : names), '');
  }

  /** Begins to delete the Machines above `replicas`. */
  reconcile() {
    // Under OnDelete a drop comes off the oldest MachineSet first.
    const age = ({ set }: Machine) => (this.options.strategy === 'OnDelete' ? this.sets().indexOf(set) : 0);
    const order = this.live().toSorted(
      (a, b) => age(a) - age(b) || this.rank(a) - this.rank(b) || a.name.localeCompare(b.name),
    );
    for (const machine of order.slice(0, Math.max(0, order.length - this.replicas))) {
      machine.deletedAt = this.now();
      machine.version += 1;
    }
  }

  /** Oldest first. */
  private sets() {
    return [...new Set(this.machines.toSorted((a, b) => a.createdAt - b.createdAt).map(({ set }) => set))];
  }

  private rank({ annotations, hasVm, hasNode, healthy }: Machine) {
    const { pool, release } = this.options;
    if (pool && !hasVm) return -1;
    if (pool && !pool.honoursMarks) return 0;
    if (MARK in annotations) return release === '1.8' ? 1 : 0;
    return hasNode && healthy ? 2 : 1;
  }

  private answer({ method, url: { pathname }, body }: Asked): Answer {
    const sent = method === 'PUT' || method === 'PATCH' ? JSON.parse(body) : undefined;
    if (method !== 'GET' && !sent) return failure(405, 'MethodNotAllowed');
    const isStale = (version: number) => Number(sent?.metadata?.resourceVersion ?? version) !== version;

    if (pathname === this.path || pathname === `${this.path}/scale`) {
      if (isStale(this.version)) return failure(409, 'Conflict');
      if (sent) {
        this.replicas = sent.spec?.replicas ?? (method === 'PUT' ? 0 : this.replicas);
        this.version += 1;
      }
      return json(200, pathname === this.path ? this.groupModel() : this.scaleModel());
    }
    if (pathname === `${this.base}/machines`) {
      const items = this.machines.map((machine) => this.machineModel(machine));
      return json(200, { kind: 'MachineList', metadata: { resourceVersion: '1' }, items });
    }
    if (pathname === `${this.base}/machinesets`) {
      const items = this.sets().map((set, index) => this.setModel(set, index + 1));
      return json(200, { kind: 'MachineSetList', metadata: { resourceVersion: '1' }, items });
    }
    const machine = this.machines.find(({ name }) => pathname === `${this.base}/machines/${name}`);
    if (!machine) return failure(404, 'NotFound');
    if (isStale(machine.version)) return failure(409, 'Conflict');
    if (sent) {
      const merged = { ...(method === 'PATCH' && machine.annotations), ...sent.metadata?.annotations };
      machine.annotations = Object.fromEntries(Object.entries<string>(merged).filter(([, value]) => value !== null));
      machine.version += 1;
    }
    return json(200, this.machineModel(machine));
  }

  private metadata(name: string, version: number) {
    return { name, namespace: 'default', uid: `uid-${name}`, resourceVersion: String(version) };
  }

  private scaleModel() {
    const spec = { replicas: (this.reading ?? this.replicas) || undefined };
    return { kind: 'Scale', apiVersion: 'autoscaling/v1', metadata: this.metadata(GROUP, this.version), spec };
  }

  private groupModel() {
    const { pool, release, maxSurge = 1, strategy: type = 'RollingUpdate' } = this.options;
    const infrastructure =
      release === '1.11' ? { apiGroup: `infrastructure.${API}` } : { apiVersion: `infrastructure.${API}/v1beta2` };
    const infrastructureRef = { ...infrastructure, kind: pool?.kind ?? 'DockerMachineTemplate', name: GROUP };
    const strategy = { type, rollingUpdate: type === 'OnDelete' ? undefined : { maxSurge } };
    const members = pool
      ? { providerIDList: this.live().flatMap(({ name, hasVm }) => (hasVm ? providerIdOf(name) : [])) }
      : {
          selector: { matchLabels: { [`${API}/deployment-name`]: GROUP } },
          ...(release === '1.11' ? { rollout: { strategy } } : { strategy }),
        };
    return {
      apiVersion: this.apiVersion,
      kind: pool ? 'MachinePool' : 'MachineDeployment',
      metadata: this.metadata(GROUP, this.version),
      spec: { replicas: this.reading ?? this.replicas, template: { spec: { infrastructureRef } }, ...members },
      status: this.status([{ type: 'Ready', status: 'True' }]),
    };
  }

  private setModel(set: string, revision: number) {
    const members = this.machines.filter((machine) => machine.set === set);
    const metadata = {
      ...this.metadata(`${GROUP}-${set}`, 1),
      labels: { [`${API}/deployment-name`]: GROUP },
      annotations: {
        'machinedeployment.clusters.x-k8s.io/revision': String(revision),
        ...(this.options.strategy === 'OnDelete' &&
          revision < this.sets().length && { [`${API}/disable-machine-create`]: 'true' }),
      },
      ownerReferences: [{ apiVersion: this.apiVersion, kind: 'MachineDeployment', name: GROUP, controller: true }],
      creationTimestamp: new Date(Math.min(...members.map(({ createdAt }) => createdAt))).toISOString(),
    };
    const spec = { replicas: members.filter(({ deletedAt }) => deletedAt === undefined).length };
    return { apiVersion: this.apiVersion, kind: 'MachineSet', metadata, spec, status: { replicas: members.length } };
  }

  private machineModel({ name, createdAt, set, hasVm, hasNode, healthy, annotations, deletedAt, version }: Machine) {
    const { pool } = this.options;
    const owner = pool ? { kind: 'MachinePool', name: GROUP } : { kind: 'MachineSet', name: `${GROUP}-${set}` };
    const conditions = hasNode ? [{ type: 'NodeHealthy', status: healthy ? 'True' : 'False' }] : [];
    return {
      apiVersion: this.apiVersion,
      kind: 'Machine',
      metadata: {
        ...this.metadata(name, version),
        labels: pool
          ? { [`${API}/pool-name`]: GROUP }
          : { [`${API}/deployment-name`]: GROUP, [`${API}/set-name`]: owner.name },
        annotations,
        ownerReferences: [{ apiVersion: this.apiVersion, ...owner, controller: true }],
        creationTimestamp: new Date(createdAt).toISOString(),
        deletionTimestamp: deletedAt === undefined ? undefined : new Date(deletedAt).toISOString(),
      },
      spec: { providerID: hasVm ? providerIdOf(name) : undefined },
      status: { ...this.status(conditions), nodeRef: hasNode ? { name } : undefined },
    };
  }

  private status(conditions: object[]) {
    return { conditions, v1beta2: this.options.release === '1.9' ? { conditions } : undefined };
  }
}

function failure(code: number, reason: string) {
  return json(code, { kind: 'Status', apiVersion: 'v1', status: 'Failure', reason, message: reason, code });
}
