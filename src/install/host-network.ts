/** With `hostNetwork`, the guard's loopback port is the node's: every process there can call it. */
import { CannotGuard } from './errors.ts';
import type { Route } from './routes/route.ts';
import type { Template } from './workload.ts';

export function usesHostNetwork({ spec: { hostNetwork } }: Template): boolean {
  // kubectl reads YAML 1.1, which has more words for false.
  return Boolean(hostNetwork) && !(typeof hostNetwork === 'string' && /^(n|no|off)$/i.test(hostNetwork));
}

/** Allows only a route on which the guard adds no credentials of its own to a call. */
export function expectNothingLent({ name, lends }: Route): void {
  if (!lends) return;
  const wayOut =
    name === 'aws'
      ? "The autoscaler may need hostNetwork to reach the node's IAM role. First give it a role of its own (IRSA or " +
        "EKS Pod Identity), or raise the node's metadata hop limit to 2, which opens the node's role to its other " +
        'pods. Then turn hostNetwork off'
      : "Turn hostNetwork off, once you have checked that the autoscaler needs neither the node's identity nor its network";
  throw new CannotGuard(`with hostNetwork, any process on the node could use ${lends} through the guard`, wayOut);
}
