/** Runs `test/transcripts/*.txt` against one provider. The README in that folder gives the language. */
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseDuration } from '../../src/cli/values.ts';
import { Rejected, type Rig } from '../../src/simulator/rig.ts';
import { fastClock } from './fast-clock.ts';
import { GROUP, skippingClock, startCloud, startGuard } from './stage.ts';

const FOLDER = 'test/transcripts';

export interface Contract {
  provider: string;
  rig: Rig;
  /** Whether a write carries a size or a difference. */
  writes?: 'absolute' | 'relative';
  /** Transcripts that cannot apply, by file name, each with the reason. */
  skip?: Record<string, string>;
}

export function runTranscripts({ provider, rig, writes = 'absolute', skip = {} }: Contract) {
  const names = readdirSync(FOLDER).flatMap((file) => /^(.*)\.txt$/.exec(file)?.[1] ?? []);
  for (const name of Object.keys(skip)) if (!names.includes(name)) throw new Error(`no transcript named ${name}`);
  for (const name of names) {
    test(name, async (context) => {
      if (skip[name]) context.skip(skip[name]);
      for (const scene of readFileSync(`${FOLDER}/${name}.txt`, 'utf8').split(/^(?=given )/m)) {
        const lines = scene.split('\n').flatMap((line) => {
          const [, only = writes, step] = /^\s*(?:\((absolute|relative)\) )?([^#]*?)\s*(?:#.*)?$/.exec(line)!;
          return step && only === writes ? [step] : [];
        });
        if (lines.length > 0) await play(provider, rig, lines);
      }
    });
  }
}

async function play(provider: string, rig: Rig, [given, ...lines]: string[]) {
  const [, instances, guarded, flags = ''] = /^given (\d+) instances and (a|no) guard(?: with (.*))?$/.exec(given!)!;
  // A throttled guard waits for seconds before it gives up.
  const clock = lines.includes('the cloud throttles reads') ? fastClock() : skippingClock();
  const { fleet, pool, cloud } = await startCloud(rig, { instances: Number(instances), clock });
  const other = fleet.add('other-pool', 7);
  const settings = Object.fromEntries(flags.split(', ').map((flag) => flag.split(' ')));
  const guard = guarded === 'a' ? await startGuard({ provider, ...cloud.settings, ...settings }, clock) : undefined;
  const url = guard?.url ?? cloud.url;
  const scaler = rig.scaler(url);
  let believed = pool.target;
  let counted = 0;

  const outcomeOf = (call: Promise<void>) =>
    call.then(
      () => 'passes',
      (error) => {
        if (!(error instanceof Rejected) || error.kind === 'error') throw error;
        return error.kind;
      },
    );
  const write = async (target: number) => {
    const outcome = await outcomeOf(scaler.write(GROUP, target, believed));
    if (outcome === 'passes') believed = target;
    return outcome;
  };
  const remove = (count: string) => {
    believed -= Number(count);
    const ids = pool.live().map(({ id }) => id);
    return outcomeOf(scaler.remove(GROUP, ids.slice(-Number(count))));
  };
  const reads = async (count: string, atOnce: string | undefined) => {
    const sizes = [];
    for (let index = 0; index < Number(count); index++)
      sizes.push(atOnce ? scaler.read(GROUP) : await scaler.read(GROUP));
    return [...new Set(await Promise.all(sizes.map(async (size) => size)))].join();
  };
  const series = (name: string, outcome: string) => guard!.metric(`${name}{group="${GROUP}",outcome="${outcome}"}`);

  // A step with a colon is a question: what follows the colon must be what its function returns.
  const steps: [RegExp, (...words: string[]) => unknown][] = [
    [/^the cloud reports the size as (\d+)$/, (size) => (pool.lies.reading = Number(size))],
    [/^the cloud leaves the size out$/, () => (pool.lies.reading = 'missing')],
    [/^the cloud lists (\d+) instances$/, (count) => (pool.lies.listed = Number(count))],
    [/^the cloud throttles reads$/, () => (pool.lies.throttled = true)],
    [/^the cloud tells the truth$/, () => (pool.lies = {})],
    [/^the cloud evicts (\d+)$/, (count) => pool.evict(Number(count))],
    [/^the cloud has room for (\d+)$/, (count) => (pool.quota = Number(count))],
    [/^someone else sets the size to (\d+)$/, (size) => pool.resize(Number(size))],
    [/^(\S+) pass$/, (time) => clock.skip(parseDuration(time)!)],
    [/^start counting calls$/, () => (counted = cloud.calls.length)],
    [/^read$/, async () => (believed = await scaler.read(GROUP))],
    [/^read the other group$/, () => scaler.read(other.name)],
    [/^read with another credential$/, () => rig.scaler(url, 'another').read(GROUP)],
    [/^read (\d+) times( at once)?$/, reads],
    [/^add (\d+)$/, (count) => write(believed + Number(count))],
    [/^write (\d+)$/, (target) => write(Number(target))],
    [/^delete (\d+) by name$/, remove],
    [/^delete the group$/, () => outcomeOf(scaler.destroy!(GROUP))],
    [/^instances$/, () => `${pool.running().length} running, ${pool.lost + other.lost} lost`],
    [/^target$/, () => pool.target],
    [/^calls$/, () => cloud.calls.length - counted],
    [/^(\w+) readings$/, (outcome) => series('readings_total', outcome)],
    [/^(\w+) writes$/, (outcome) => series('writes_total', outcome)],
  ];
  for (const line of lines) {
    const [step, answer] = line.split(': ');
    const found = steps.find(([pattern]) => pattern.test(step!));
    if (!found) throw new Error(`unknown step: ${line}`);
    const result = await found[1](...found[0].exec(step!)!.slice(1));
    if (answer !== undefined) expect(`${step}: ${String(result)}`, `${given}\n${lines.join('\n')}\n`).toBe(line);
  }
}
