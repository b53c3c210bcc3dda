import { defineConfig } from 'vitest/config';

// No test may find real credentials, a real cluster or a metadata service.
const env = {
  AWS_ACCESS_KEY_ID: 'test',
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_EC2_METADATA_DISABLED: 'true',
  KUBERNETES_SERVICE_HOST: '',
  KUBECONFIG: '/dev/null',
};
const shared = {
  env,
  testTimeout: 60_000,
  hookTimeout: 120_000,
  globalSetup: 'test/support/build.ts',
  // Loading every module anew for each file would take most of the time.
  isolate: false,
  setupFiles: 'test/support/reset.ts',
};
const external = { ...shared, testTimeout: 300_000, hookTimeout: 300_000 };

export default defineConfig({
  test: {
    // Most tests wait on sockets, so even a small machine gains from a few at once.
    maxWorkers: 4,
    projects: [
      {
        test: {
          ...shared,
          name: 'default',
          include: ['test/**/*.test.ts'],
          exclude: ['test/{tools,autoscaler,controllers}/**'],
        },
      },
      { test: { ...external, name: 'tools', include: ['test/tools/**/*.test.ts'] } },
      { test: { ...external, name: 'autoscaler', include: ['test/autoscaler/**/*.test.ts'], fileParallelism: false } },
      { test: { ...external, name: 'controllers', include: ['test/controllers/**/*.test.ts'] } },
    ],
  },
});
