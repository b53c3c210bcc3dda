/** The built guard's resident memory, under the image's Node flags. */
import { setTimeout as sleep } from 'node:timers/promises';
import { HOSTILE, peakOn } from './hostile.ts';
import type { Provider } from './model/cloud.ts';
import { manyNodes } from './nodes.ts';
import { figure, heading, type Options } from './report.ts';
import { openSite } from './site.ts';

const [IDLE, PEAK] = [{ under: 100 }, { under: 256 }];
const ROUNDS = 5;

/** After a read and a write, which load all of the provider's code. */
async function idle(provider: Provider): Promise<number> {
  const site = await openSite(provider, 2, 3);
  const caller = site.callerAt(site.guard.url);
  await caller.read();
  await caller.raise(0);
  await sleep(2000);
  const mib = site.guard.residentMiB();
  await site.close();
  return mib;
}

async function large(provider: Provider): Promise<number> {
  const site = await openSite(provider, 200, 100);
  const caller = site.callerAt(site.guard.url);
  for (let round = 0; round < ROUNDS; round++) {
    await caller.read();
    if (round === 0) await site.settle();
    // A write also empties the cache, so every read is parsed.
    await caller.raise(round);
  }
  const mib = site.guard.peakMiB();
  await site.close();
  return mib;
}

export async function memory({ providers }: Options): Promise<void> {
  for (const provider of providers) {
    heading(`memory, ${provider}`, 'resident, with a witness');
    figure('idle', await idle(provider), 'MiB', IDLE);
    figure('peak at 200 groups of 100', await large(provider), 'MiB', PEAK);
    for (const [name, input] of Object.entries(HOSTILE[provider])) {
      const { mib, outcome } = await peakOn(provider, input);
      figure(`peak on ${name}`, mib, 'MiB', PEAK, outcome);
    }
  }
  if (providers.includes('azure')) await manyNodes(PEAK);
}
