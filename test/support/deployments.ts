/** The simulated Azure, with the two calls that reach a scale set without naming it in their path. */
import { readBody, segmentsOf } from '../../src/simulator/azure/arm.ts';
import { rig } from '../../src/simulator/azure/index.ts';
import { ResourceManager } from '../../src/simulator/azure/resource-manager.ts';
import type { Fleet } from '../../src/simulator/fleet.ts';
import { type Answer, type Asked, json, serveHttp } from '../../src/simulator/http.ts';
import type { Rig } from '../../src/simulator/rig.ts';

interface Deployment {
  readonly properties?: {
    readonly template?: { readonly resources?: readonly { name: string; sku?: { capacity?: unknown } }[] };
  };
}

interface Batch {
  readonly requests?: readonly { readonly httpmethod: string; readonly url: string; readonly content?: object }[];
}

export const withDeployments: Rig = {
  ...rig,
  start(fleet) {
    const manager = new ResourceManager(fleet, {});
    return serveHttp((asked) => {
      const segments = segmentsOf(asked);
      if (segments[0] === 'batch') return batch(manager, asked);
      return asked.method === 'PUT' && segments[6] === 'deployments' ? deploy(fleet, asked) : manager.answer(asked);
    });
  },
};

function deploy(fleet: Fleet, asked: Asked): Answer {
  for (const { name, sku } of readBody<Deployment>(asked.body).properties?.template?.resources ?? []) {
    if (sku?.capacity !== undefined) fleet.pools.get(name)?.resize(Number(sku.capacity));
  }
  return json(200, { properties: { provisioningState: 'Succeeded' } });
}

function batch(manager: ResourceManager, asked: Asked): Answer {
  const responses = (readBody<Batch>(asked.body).requests ?? []).map(({ httpmethod, url, content = {} }) => {
    const inner = { ...asked, method: httpmethod, url: new URL(url, asked.url), body: JSON.stringify(content) };
    return { httpStatusCode: manager.answer(inner).status };
  });
  return json(200, { responses });
}
