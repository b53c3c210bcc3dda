/** externalgrpc: the guard takes over the provider's address and the client certificate from the cloud config. */
import { parse } from 'yaml';
import * as z from 'zod';
import { CannotInject } from '../errors.ts';
import { AS_TEXT, toYaml } from '../rewrite.ts';
import { type Route, type Situation, upstreamOf } from './route.ts';

/** It covers the guard's census as well as the provider's call. The autoscaler's own default is 5s. */
const TIMEOUT = '30s';

const text = z.string().nullish();
const cloudConfig = z.looseObject({ address: text, cert: text, key: text, cacert: text, grpc_timeout: text });
type CloudConfig = z.infer<typeof cloudConfig>;

export function grpcRoute({ autoscaler, address, given }: Situation): Route {
  const file = autoscaler.cloudConfig();
  const wayOut = "give the provider's address as --upstream, with --upstream-ca, -cert and -key for TLS";
  if (file && file.text === undefined && !given.has('upstream')) {
    throw new CannotInject(file.unseen, `${file.wayOut}; or ${wayOut}`);
  }
  const { address: provider, cert, key, cacert, ...others } = file?.text === undefined ? {} : parseConfig(file.text);
  if (!provider && !given.has('upstream')) {
    throw new CannotInject("no cloud config gives the provider's address", `Either add one, or ${wayOut}`);
  }
  const upstream =
    given.get('upstream') ?? upstreamOf(`${cert ? 'https' : 'http'}://${provider}`, "the cloud config's address");
  // Without `cert` the autoscaler speaks plain text, and ignores the other two.
  const tls = cert && /^https:/i.test(upstream);
  const files = {
    'upstream-cert': cert || undefined,
    'upstream-key': key || undefined,
    'upstream-ca': cacert || undefined,
  };
  return {
    name: 'grpc',
    why: 'every version takes its provider from the cloud config',
    guard: { settings: { upstream, ...(tls && files) } },
    files: {
      content: { 'grpc.yaml': toYaml({ address, grpc_timeout: TIMEOUT, ...others }) },
      cloudConfig: 'grpc.yaml',
      secret: file?.text !== undefined && file.secret,
    },
  };
}

function parseConfig(content: string): CloudConfig {
  try {
    return cloudConfig.parse(parse(content, AS_TEXT));
  } catch {
    // The parser's message quotes the file.
    throw new CannotInject('the externalgrpc cloud config is not YAML of the form "address: HOST:PORT"', 'Correct it');
  }
}
