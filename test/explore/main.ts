/** npm run explore [-- --quick | --family NAME | --without RULE | --each-rule] */
import { Command, Option } from 'commander';
import { FAMILIES } from './families.ts';
import { FULL, QUICK, type Run, searchThatMisses } from './plan.ts';
import { type Result, search } from './search.ts';
import { WITHOUT } from './switches.ts';

const options = new Command('npm run explore --')
  .description('Walks every reachable state of the guard, for small groups and each family of faults')
  .addOption(new Option('--quick', 'two instances, as npm test does'))
  .addOption(new Option('--family <name>', 'only this family').choices(Object.keys(FAMILIES)))
  .addOption(new Option('--without <rule>', 'switch one rule or limit off').choices(Object.keys(WITHOUT)))
  .addOption(new Option('--each-rule', 'check that each rule and limit is missed when it is off'))
  .parse()
  .opts<{ quick?: true; family?: string; without?: string; eachRule?: true }>();

const count = (states: number) => states.toLocaleString('en').padStart(10);
const cpuSeconds = (since?: NodeJS.CpuUsage) => (process.cpuUsage(since).user / 1e6).toFixed(1).padStart(7);
const row = (name: string, bounds: (string | number)[]) =>
  name.padEnd(28) + bounds.map((each) => String(each === Infinity ? 'any' : each).padStart(10)).join('');

/** Stops at the first run that breaks an invariant. */
async function explore(runs: readonly Run[], using: (typeof WITHOUT)[string]): Promise<boolean> {
  console.log(`${row('family', ['instances', 'faults', 'writes', 'states'])}  CPU s`);
  let total = 0;
  for (const { family, scope } of runs) {
    const began = process.cpuUsage();
    const { states, broken } = await using(FAMILIES[family], scope);
    total += states;
    console.log(row(family, [scope.size, scope.faults, scope.writes]) + count(states) + cpuSeconds(began));
    if (broken) return print(broken);
  }
  console.log(`${row('total', ['', '', ''])}${count(total)}${cpuSeconds()}\nNo invariant is broken.`);
  return true;
}

function print({ transcript, complaint }: NonNullable<Result['broken']>): false {
  console.log(`\n${transcript.join('\n')}\n\nBROKEN: ${complaint}`);
  return false;
}

/** The same search must hold with the rule on, or its failure would say nothing about the rule. */
async function isMissed(rule: string): Promise<boolean> {
  const { family, scope } = searchThatMisses(rule)!;
  const { broken } = search(FAMILIES[family], scope);
  if (broken) return print(broken);
  const complaint = (await WITHOUT[rule]!(FAMILIES[family], scope)).broken?.complaint;
  console.log(`${rule}\n    ${complaint ?? 'NOT MISSED'}`);
  return complaint !== undefined;
}

async function main({ quick, family, without, eachRule }: typeof options): Promise<boolean> {
  if (eachRule) {
    const missed = [];
    for (const rule of Object.keys(WITHOUT)) missed.push(await isMissed(rule));
    return missed.every(Boolean);
  }
  const runs = [...(without ? [searchThatMisses(without)!] : []), ...(quick ? QUICK : FULL)];
  const chosen = runs.filter((run) => !family || run.family === family);
  return explore(chosen, without ? WITHOUT[without]! : search);
}

process.exitCode = (await main(options)) ? 0 : 1;
