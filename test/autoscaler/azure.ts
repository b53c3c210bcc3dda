/** A scale set for each of the three Azure routes, each with another kind of identity. */
import { writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { RESOURCE_GROUP, SUBSCRIPTION, vmId } from '../../src/simulator/azure/models.ts';
import { AZURE_QUOTAS, metered } from '../../src/simulator/azure/quotas.ts';
import { ResourceManager } from '../../src/simulator/azure/resource-manager.ts';
import { Buckets } from '../../src/simulator/buckets.ts';
import { type Answer, type Asked, json } from '../../src/simulator/http.ts';
import { GROUP } from '../support/stage.ts';
import { at, type Cloud, type Site, startFleet } from './clouds.ts';
import { listen, LOGIN, MANAGEMENT } from './outside.ts';

/** The one tenant for which the autoscaler does not ask the public login service about an unknown authority. */
const TENANT = 'adfs';

const serving =
  (scheme: string, answer: (asked: Asked) => Answer): RequestListener =>
  (request, response) => {
    const { method = '', url, headers } = request;
    text(request)
      .then((body) => answer({ method, url: new URL(`${scheme}://${headers.host}${url}`), headers, body }))
      .then((reply) => response.writeHead(reply.status, reply.headers).end(reply.body))
      .catch(() => response.destroy());
  };

function login({ url }: Asked): Answer {
  const issuer = `https://${LOGIN}/${TENANT}`;
  if (url.pathname.endsWith('/openid-configuration')) {
    return json(200, { issuer, token_endpoint: `${issuer}/oauth2/token`, authorization_endpoint: `${issuer}/auth` });
  }
  const expiry = String(Math.floor(Date.now() / 1000) + 86_400);
  return json(200, { access_token: 'token', token_type: 'Bearer', expires_in: '86400', expires_on: expiry });
}

async function startAzure(site: Site, env: Record<string, string>) {
  const providerId = (id: number) => `azure://${vmId(GROUP, id, {})}`.replace(RESOURCE_GROUP, (x) => x.toLowerCase());
  const { fleet, ...group } = await startFleet(site, providerId);
  const manager = new ResourceManager(fleet, {});
  const buckets = new Buckets(fleet.now);
  const throttled: string[] = [];
  const answer = (asked: Asked) => {
    if (asked.url.pathname === '/metadata/endpoints') return json(200, []);
    const carryOut = () => manager.answer(asked);
    const reply = site.strict ? metered(asked, AZURE_QUOTAS, buckets, carryOut) : carryOut();
    if (reply.throttled) throttled.push(asked.url.pathname);
    return reply;
  };
  site.outside.hosts.set(LOGIN, serving('https', login)).set(MANAGEMENT, serving('https', answer));
  return {
    ...group,
    throttled,
    ...at(`http://${await listen(createServer(serving('http', answer)), site.defer)}`),
    flags: [`--nodes=0:200:${GROUP}`],
    env: {
      // Without a subscription the autoscaler would ask the instance metadata service for one.
      ARM_SUBSCRIPTION_ID: SUBSCRIPTION,
      ARM_RESOURCE_GROUP: RESOURCE_GROUP,
      ARM_VM_TYPE: 'vmss',
      AZURE_VMSS_CACHE_TTL: '6',
      ...env,
    },
  };
}

/** With a managed identity. These variables take the token request away from the instance metadata service. */
export async function startAzureEndpoint(site: Site): Promise<Cloud> {
  const tokens = `http://${await listen(createServer(serving('http', login)), site.defer)}/token`;
  return startAzure(site, {
    ARM_USE_MANAGED_IDENTITY_EXTENSION: 'true',
    IDENTITY_ENDPOINT: tokens,
    IDENTITY_HEADER: 'secret',
    MSI_ENDPOINT: tokens,
    MSI_SECRET: 'secret',
  });
}

/** With a service principal. */
export function startAzureEnvironment(site: Site): Promise<Cloud> {
  return startAzure(site, { ARM_TENANT_ID: TENANT, ARM_CLIENT_ID: 'client', ARM_CLIENT_SECRET: 'secret' });
}

/** With workload identity. An environment file gives the cloud its made-up names, and says nothing of the guard. */
export async function startAzureHttpsProxy(site: Site): Promise<Cloud> {
  const { outside, folder } = site;
  const write = (name: string, value: unknown) => {
    writeFileSync(join(folder, name), JSON.stringify(value));
    return join(folder, name);
  };
  const management = `https://${MANAGEMENT}/`;
  const cloud = await startAzure(site, {
    ARM_USE_WORKLOAD_IDENTITY_EXTENSION: 'true',
    AZURE_TENANT_ID: TENANT,
    AZURE_CLIENT_ID: 'client',
    AZURE_AUTHORITY_HOST: `https://${LOGIN}/`,
    AZURE_FEDERATED_TOKEN_FILE: write('federated-token', 'assertion'),
    ARM_CLOUD: 'AzureStackCloud',
    AZURE_ENVIRONMENT_FILEPATH: write('made-up-cloud.json', {
      name: 'AzurePublicCloud',
      resourceManagerEndpoint: management,
      serviceManagementEndpoint: management,
      tokenAudience: management,
      activeDirectoryEndpoint: `https://${LOGIN}/`,
    }),
  });
  return {
    ...cloud,
    address: outside.address,
    flags: [...cloud.flags, `--cloud-config=${write('made-up-config.json', { disableAzureStackCloud: true })}`],
  };
}
