/** Runs with and without the guard, side by side, each in a new process. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import PQueue from 'p-queue';
import type { Provider } from './cloud.ts';
import { type Job, type Result, run } from './run.ts';
import type { Scenario } from './scenarios.ts';

const queue = new PQueue({ concurrency: availableParallelism() });

/** Its first argument tells the running bundle to call `work`. */
export const WORKER = '--worker';

/** Not a thread: Node 20 aborts if one is ended in the middle of an HTTP/2 call. */
function inChild(job: Job): Promise<Result> {
  const child = fork(process.argv[1]!, [WORKER], { execArgv: [], serialization: 'advanced' });
  child.send(job);
  return new Promise((resolve, reject) => {
    child.once('message', (result: Result) => (resolve(result), child.disconnect()));
    child.once('exit', (code) => reject(new Error(`a run on ${job.provider} ended with ${code}`)));
  });
}

export async function work(): Promise<void> {
  process.once('disconnect', () => process.exit());
  const [job] = await once(process, 'message');
  process.send!(await run(job));
}

/** The sums over some scenarios, with the guard and without it. */
export async function compare(provider: Provider, scenarios: readonly Scenario[]) {
  const total = async (guarded: boolean) => {
    // The longest first.
    const priority = Number(guarded) + Number(provider === 'grpc');
    const jobs = scenarios.map((scenario) => queue.add(() => inChild({ provider, scenario, guarded }), { priority }));
    const results = await Promise.all(jobs);
    const labelled = results.map((each, day) => ({ ...each, notes: each.notes.map((note) => `${day + 1} ${note}`) }));
    return labelled.reduce(add);
  };
  const [guarded, bare] = await Promise.all([total(true), total(false)]);
  return { guarded, bare };
}

function add<T>(a: T, b: T): T;
function add(a: any, b: any): any {
  if (a === undefined || b === undefined) return a ?? b;
  if (typeof a === 'number') return a + b;
  if (Array.isArray(a)) return [...a, ...b];
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, add(a[key], b[key])]));
}

/** What lies behind a comparison's figures. */
export function details({ guarded, bare }: Awaited<ReturnType<typeof compare>>): string[] {
  return [
    ...Object.entries(guarded.calls).map(([kind, count]) => `${kind}: ${count} against ${bare.calls[kind] ?? 0}`),
    ...guarded.notes,
    ...bare.notes.map((note) => `no guard: ${note}`),
  ];
}
