/** A simulated Azure, and a client that calls it as cluster-autoscaler does. */
import { Buckets } from '../buckets.ts';
import type { Fleet } from '../fleet.ts';
import { type Answer, type Asked, serveHttp } from '../http.ts';
import { Rejected, type Rig, type Scaler } from '../rig.ts';
import { type AzureOptions, COMPUTE, setId, vmName } from './models.ts';
import { type AzureQuotas, metered } from './quotas.ts';
import { ResourceManager } from './resource-manager.ts';

interface Body {
  readonly value?: readonly { readonly name: string; readonly sku?: { readonly capacity?: number } }[];
  readonly error?: { readonly code: string; readonly message: string };
}

const KINDS: Record<string, Rejected['kind']> = {
  '412 CapacityGuardRefused': 'refused',
  '503 CapacityGuardUnverifiable': 'unverifiable',
};

/** Without `quotas`, calls are free. */
type MeteredOptions = AzureOptions & { readonly quotas?: AzureQuotas };

/** The cloud's answer to each request. */
export function azureAnswers(fleet: Fleet, options: MeteredOptions): (asked: Asked) => Answer {
  const manager = new ResourceManager(fleet, options);
  const buckets = new Buckets(fleet.now);
  return (asked) =>
    options.quotas ? metered(asked, options.quotas, buckets, () => manager.answer(asked)) : manager.answer(asked);
}

export function azureRig(options: MeteredOptions = {}): Rig {
  return {
    describes: 'a simulated Azure scale set',
    start: (fleet) => serveHttp(azureAnswers(fleet, options)),
    scaler: (url, token = 'demo-token') => scaler(url, token, options),
  };
}

export const rig: Rig = azureRig();

function scaler(url: string, token: string, options: AzureOptions): Scaler {
  const ask = async (method: string, path: string, sent?: object): Promise<Body> => {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const response = await fetch(`${url}${path}?api-version=2022-03-01`, {
      method,
      headers,
      body: JSON.stringify(sent),
    });
    const body: Body = JSON.parse((await response.text()) || '{}');
    if (response.ok) return body;
    throw new Rejected(KINDS[`${response.status} ${body.error?.code}`] ?? 'error', body.error?.message ?? '');
  };
  return {
    async read(group: string): Promise<number> {
      const { value } = await ask('GET', `${COMPUTE}/virtualMachineScaleSets`);
      return value?.find(({ name }) => name === group)?.sku?.capacity ?? 0;
    },
    async write(group: string, capacity: number): Promise<void> {
      await ask('PUT', setId(group), {
        location: 'eastus',
        sku: { name: 'Standard_NC6s_v3', tier: 'Standard', capacity },
      });
    },
    async remove(group: string, ids: readonly number[]): Promise<void> {
      await ask('POST', `${setId(group)}/delete`, { instanceIds: ids.map((id) => vmName(group, id, options)) });
    },
    async destroy(group: string): Promise<void> {
      await ask('DELETE', setId(group));
    },
  };
}
