/** Declares tests that run the cluster-autoscaler binary that AUTOSCALER_BIN names. */
import { readFileSync } from 'node:fs';
import { type TestContext, test, vi } from 'vitest';
import type { RouteName } from '../../src/install/routes/route.ts';
import { type Setup, startScene } from './scene.ts';

const binary = process.env.AUTOSCALER_BIN ?? '';
const NO_BINARY = 'AUTOSCALER_BIN is not set. Set it to a cluster-autoscaler binary to run these tests.';
if (!binary) process.stderr.write(`Skipped: ${NO_BINARY}\n`);

/** An autoscaler that does not know the variable would call the public cloud. */
const knowsEndpoint = binary !== '' && readFileSync(binary).includes('HOSTED_RESOURCE_PROXY_URL');

// Each test has an API server of its own.
vi.setConfig({ maxConcurrency: 3, testTimeout: 900_000 });

export function scenario(
  route: RouteName,
  title: string,
  setup: Setup,
  play: (scene: Awaited<ReturnType<typeof startScene>>, expect: TestContext['expect']) => Promise<void>,
) {
  test.concurrent(`${route}, ${setup.guarded ? 'guarded' : 'unguarded'}: ${title}`, async (context) => {
    context.skip(!binary, NO_BINARY);
    context.skip(route === 'azure-endpoint' && !knowsEndpoint, 'This release has no endpoint variable.');
    const scene = await startScene(context, binary, route, setup);
    await play(scene, context.expect);
    context.expect(scene.refused, 'calls to other hosts').toEqual([]);
  });
}
