/** externalgrpc: the guard takes over the provider's address and the client certificate from the cloud config. */
import { parse } from 'yaml';
import * as z from 'zod';
import { isLoopback } from '../../transport/listener.ts';
import { absolute } from '../autoscaler.ts';
import { CannotInject } from '../errors.ts';
import { AS_TEXT, toYaml } from '../rewrite.ts';
import { type Route, type Situation, upstreamOf } from './route.ts';

/** It covers the guard's census as well as the provider's call. The autoscaler's own default is 5s. */
const TIMEOUT = '30s';

const SOCKET = /^unix:(?:\/\/)?(\/.+)$/;

const text = z.string().nullish();
const cloudConfig = z.looseObject({ address: text, cert: text, key: text, cacert: text, grpc_timeout: text });
type CloudConfig = z.infer<typeof cloudConfig>;

export function grpcRoute({ autoscaler, address, given, remembered }: Situation): Route {
  const file = autoscaler.cloudConfig();
  const isUnseen = file !== undefined && file.text === undefined;
  const wayOut = "give the provider's address as --upstream, with --upstream-ca, -cert and -key for TLS";
  if (isUnseen && !remembered && !given.has('upstream')) {
    throw new CannotInject(file.unseen, `${file.wayOut}; or ${wayOut}`);
  }
  const config: CloudConfig = file?.text === undefined ? (isUnseen && remembered) || {} : parseConfig(file.text);
  const { address: provider, cert, key, cacert, grpc_timeout: timeout, ...others } = config;
  if (!provider && !given.has('upstream')) {
    throw new CannotInject("no cloud config gives the provider's address", `Either add one, or ${wayOut}`);
  }
  const upstream = given.get('upstream') ?? upstreamFor(provider ?? '', Boolean(cert));
  const socket = SOCKET.exec(upstream)?.[1];
  const { hostname, port } = new URL(upstream);
  if (!socket && isLoopback(hostname) && address.endsWith(`:${port}`)) {
    throw new CannotInject(`the provider has port ${port} in this pod, as the guard does`, 'Give --listen another');
  }
  // Without `cert` the autoscaler speaks plain text, and ignores the other two.
  const tls = cert && !/^http:/i.test(upstream);
  const files = {
    'upstream-cert': cert ? absolute(cert) : undefined,
    'upstream-key': key ? absolute(key) : undefined,
    'upstream-ca': cacert ? absolute(cacert) : undefined,
  };
  const hasCertificate = tls || given.has('upstream-cert');
  const kept = Object.entries({ address: provider, cert, key, cacert, grpc_timeout: timeout });
  return {
    name: 'grpc',
    why: 'every version takes its provider from the cloud config',
    notes: isUnseen && remembered ? [`${file.unseen}. What it said at the last run still holds`] : [],
    guard: {
      settings: { upstream, ...(tls && files) },
      files: socket ? [{ path: socket, purpose: "the provider's socket" }] : [],
    },
    lends: hasCertificate ? "the autoscaler's client certificate" : socket && "the provider's socket",
    remembered: Object.fromEntries(kept.flatMap(([name, value]) => (value ? [[name, value]] : []))),
    files: {
      content: { 'grpc.yaml': toYaml({ address, grpc_timeout: timeout || TIMEOUT, ...others }) },
      cloudConfig: 'grpc.yaml',
      // The keys that the autoscaler knows today hold no secret.
      secret: file?.text !== undefined && file.secret && Object.keys(others).length > 0 ? file.text : undefined,
    },
  };
}

function upstreamFor(provider: string, tls: boolean): string {
  if (SOCKET.test(provider)) return provider;
  if (/^unix(-abstract)?:\D/.test(provider)) {
    throw new CannotInject(
      "the guard can reach the provider's Unix socket only by an absolute path",
      'Put it on a volume, and give the cloud config an address such as unix:///run/provider/grpc.sock',
    );
  }
  return upstreamOf(`${tls ? 'https' : 'http'}://${provider}`, "the cloud config's address");
}

function parseConfig(content: string): CloudConfig {
  try {
    return cloudConfig.parse(parse(content, AS_TEXT));
  } catch {
    // The parser's message quotes the file.
    throw new CannotInject('the externalgrpc cloud config is not YAML of the form "address: HOST:PORT"', 'Correct it');
  }
}
