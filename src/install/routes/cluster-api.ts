/** Cluster API: the autoscaler gets a kubeconfig that names the guard, and the guard gets the one it had. */
import { absolute } from '../autoscaler.ts';
import { CannotInject } from '../errors.ts';
import { isTrue } from '../flags.ts';
import { toYaml } from '../rewrite.ts';
import type { Route, Situation } from './route.ts';

export function clusterApiRoute({ autoscaler, address, given, wanted }: Situation): Route {
  const pathOf = (flag: string): string | undefined => {
    const path = autoscaler.flag(flag);
    return path && absolute(path);
  };
  const workload = pathOf('kubeconfig');
  const name = workload ? 'cluster-api-workload' : 'cluster-api';
  const why = `the autoscaler's Nodes are in ${workload ? 'the cluster of its --kubeconfig' : 'its own cluster'}`;
  if (wanted && wanted !== name) throw new CannotInject(`${wanted} does not fit: ${why}`, `Give --route ${name}`);

  const authoritative = isTrue(autoscaler.flag('clusterapi-cloud-config-authoritative', true));
  const management = pathOf('cloud-config') ?? (authoritative ? undefined : workload) ?? 'in-cluster';
  // Unless told otherwise, the guard looks for the Machines where the Nodes are.
  const nodes = given.get('kubeconfig') ?? workload ?? 'in-cluster';
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'guard',
    contexts: [{ name: 'guard', context: { cluster: 'guard' } }],
    clusters: [{ name: 'guard', cluster: { server: `http://${address}` } }],
  };
  return {
    name,
    why,
    lends: "the autoscaler's rights on the management cluster",
    guard: { settings: { 'upstream-kubeconfig': management === nodes ? undefined : management } },
    files: { content: { kubeconfig: toYaml(kubeconfig) }, cloudConfig: 'kubeconfig' },
  };
}
