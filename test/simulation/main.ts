/** `npm run simulate -- COUNT` adds up that many seeds. `npm run simulate -- --seed N` prints one seed's transcript. */
import { parseArgs } from 'node:util';
import { failuresOf, reportOf } from './report.ts';
import { sweep, transcriptOf } from './run.ts';

const { values, positionals } = parseArgs({ options: { seed: { type: 'string' } }, allowPositionals: true });
const number = Number(values.seed ?? positionals[0] ?? 10_000);
if (!Number.isInteger(number) || number < 0) throw new Error('give a count of seeds, or --seed and a seed');

if (values.seed === undefined) {
  const results = await sweep(number);
  const failures = failuresOf(results);
  console.log(
    `${reportOf(results)}\n\n${failures.join('\n') || `${number} seeds, with no breach and under every ceiling`}`,
  );
  process.exitCode = failures.length > 0 ? 1 : 0;
} else {
  console.log(await transcriptOf(number));
}
