/** Which Kubernetes permissions the guard lacks. Each one turns off one feature, until it is granted. */
import { causeOf } from '../lib/errors.ts';
import type { Check, Log } from '../engine/ports.ts';
import type { Access } from './access.ts';
import type { KubeClient } from './client.ts';

export interface Need extends Access {
  /** The API group, unless it is the core one. */
  readonly group?: string;
  readonly namespace?: string;
  readonly name?: string;
  /** Completes "The guard may not list nodes, so …". */
  readonly otherwise: string;
  /** The guard can do without it for now. */
  readonly waived?: () => boolean;
}

export class Permissions {
  readonly needs: Need[] = [];
  /** By `VERB RESOURCE`. */
  readonly denied = new Map<string, Access>();

  constructor(private readonly log: Log) {}

  /** Takes in the API server's answer to a request or a review. */
  note({ verb, resource }: Access, allowed: boolean): void {
    const key = `${verb} ${resource}`;
    if (allowed) this.denied.delete(key);
    else if (!this.denied.has(key)) {
      this.denied.set(key, { verb, resource });
      this.log.warn({ event: 'permission-denied', verb, resource }, this.explain({ verb, resource }));
    }
  }

  /** Asks about every need, so that a gap shows before the incident that would meet it. Never rejects. */
  async review(client: KubeClient): Promise<Check[]> {
    const ask = async (need: Need): Promise<void> => {
      const { verb, group, resource, namespace, name } = need;
      this.note(need, need.waived?.() || (await client.may({ verb, group, resource, namespace, name })));
    };
    const item = 'permissions';
    try {
      await Promise.all(this.needs.map(ask));
    } catch (error) {
      return [{ item, result: 'warn', detail: `Kubernetes permissions are unknown: ${causeOf(error)}` }];
    }
    if (this.denied.size === 0)
      return [{ item, result: 'ok', detail: 'the guard has the Kubernetes permissions that it needs' }];
    return this.gaps();
  }

  /** As far as they are known. */
  gaps(): Check[] {
    return [...this.denied.values()].map((access) => ({
      item: 'permissions',
      result:
        (access.resource === 'nodes' && access.verb !== 'get') || access.resource === 'configmaps' ? 'fail' : 'warn',
      detail: this.explain(access),
      fix: `Grant the guard's service account the verb ${access.verb} on ${access.resource}.`,
    }));
  }

  private explain({ verb, resource }: Access): string {
    const need = this.needs.find((each) => each.verb === verb && each.resource === resource);
    const where = need?.namespace ? ` in ${need.namespace}` : '';
    return `the guard may not ${verb} ${resource}${where}, so ${need?.otherwise ?? 'the feature that needs it is off'}`;
  }
}
