/** AWS: an endpoint override in the cloud config, and the autoscaler's credentials for the guard. */
import type { Autoscaler } from '../autoscaler.ts';
import { CannotInject } from '../errors.ts';
import { readOnly } from '../workload.ts';
import { egressOf } from './egress.ts';
import { type GuardNeeds, type Route, type Situation, upstreamOf } from './route.ts';

const CREDENTIAL_FILES = [
  'AWS_SHARED_CREDENTIALS_FILE',
  'AWS_CONFIG_FILE',
  'AWS_WEB_IDENTITY_TOKEN_FILE',
  'AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE',
];

export function awsRoute(situation: Situation): Route {
  const { autoscaler, address, given } = situation;
  const region = autoscaler.variables.need('AWS_REGION');
  if (region === undefined || !/^[a-z]+(-[a-z]+)+-\d+$/.test(region)) {
    throw new CannotInject(
      `AWS_REGION is ${region ? 'not the name of a region' : 'not set'}, and the route works for one region only`,
      "Set AWS_REGION on the autoscaler's container; the chart's value is awsRegion",
    );
  }
  const config = autoscaler.cloudConfig();
  if (config && config.text === undefined) throw new CannotInject(config.unseen, config.wayOut);

  // The autoscaler allows one override for a service and region, so the user's own becomes the guard's upstream.
  const sections = (config?.text ?? '').split(/^(?=[ \t]*\[)/m);
  const own = sections.find((each) => valueIn(each, 'Service') === 'autoscaling' && valueIn(each, 'Region') === region);
  const upstream =
    given.get('upstream') ?? (own && upstreamOf(valueIn(own, 'URL') ?? '', "the cloud config's URL for autoscaling"));
  const kept = sections.filter((each) => each !== own).join('');
  let number = 1;
  while (kept.includes(`"${number}"`)) number++;
  const override = `[ServiceOverride "${number}"]
Service=autoscaling
Region=${region}
SigningRegion=${region}
URL=http://${address}
`;

  const domain = region.startsWith('cn-') ? 'amazonaws.com.cn' : 'amazonaws.com';
  const egress = egressOf(situation, upstream ?? `https://autoscaling.${region}.${domain}`);
  const credentials = credentialsOf(autoscaler);
  return {
    name: 'aws',
    why: `every version follows an endpoint override, here for ${region}`,
    guard: {
      ...credentials,
      settings: { ...egress.settings, upstream },
      env: [...(credentials.env ?? []), ...(egress.env ?? [])],
    },
    files: {
      content: { 'aws.conf': kept.trim() ? `${kept.trimEnd()}\n\n${override}` : override },
      cloudConfig: 'aws.conf',
      secret: config?.secret,
    },
  };
}

/** Names match in any letter case. A value may be quoted, and a comment may follow it. */
function valueIn(section: string, name: string): string | undefined {
  return new RegExp(`^[ \\t]*${name}[ \\t]*=[ \\t"]*([^\\s";#]*)`, 'im').exec(section)?.[1];
}

/** The guard signs each call again. A pod role reaches it through the service account; all else is handed on here. */
function credentialsOf(autoscaler: Autoscaler): GuardNeeds {
  const { variables, container } = autoscaler;
  const env = variables.entriesFor((name) => name.startsWith('AWS_'));
  const mounts = CREDENTIAL_FILES.flatMap((name) => {
    const path = variables.get(name)?.value;
    return (path && autoscaler.mountOf(path)) || [];
  });
  // The SDKs also look in ~/.aws, and the guard's home is not the autoscaler's.
  for (const mount of container.volumeMounts ?? []) {
    const inHome = /\/\.aws(\/[^/]*)?$/.exec(mount.mountPath)?.[0];
    if (inHome === undefined) continue;
    mounts.push({ ...mount, mountPath: `/guard-home${inHome}` });
    env.push({ name: 'HOME', value: '/guard-home' });
  }
  return {
    env,
    mounts: mounts.map(readOnly),
    envFrom: variables.unseenSources.length > 0 ? (container.envFrom ?? []) : [],
  };
}
