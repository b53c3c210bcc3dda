/** Every guard in the benchmark has its default settings, a witness, and nothing to reach but loopback. */
import { join } from 'node:path';
import type { Provider } from './model/cloud.ts';

export const ENV = {
  AWS_ACCESS_KEY_ID: 'simulated',
  AWS_SECRET_ACCESS_KEY: 'simulated',
  AWS_SESSION_TOKEN: '',
  AWS_PROFILE: '',
  AWS_EC2_METADATA_DISABLED: 'true',
  KUBERNETES_SERVICE_HOST: '',
};

export function settingsFor(provider: Provider, upstream: string, cluster: { kubeconfig: string; folder: string }) {
  const { kubeconfig, folder } = cluster;
  const adminSocket = join(folder, 'admin.sock');
  return { provider, upstream, kubeconfig, adminSocket, listen: '127.0.0.1:0', metricsListen: '127.0.0.1:0' };
}
