/** The `capacity-guard` command. */
import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { printable } from '../telemetry/status.ts';
import { addInjectCommand } from './inject.ts';
import { addOperatorCommands } from './operate.ts';
import { addSettings, type Flags, loadSettings } from './settings.ts';
import { stopSignal } from './signals.ts';

const program = new Command('capacity-guard').description(manifest.description).version(manifest.version);

addSettings(program.command('serve').description('run the proxy'))
  .addHelpText('after', '\nEach setting is also a CAPACITY_GUARD_* variable and a key in the --config file.')
  .action(async (flags: Flags) => {
    const settings = loadSettings(flags, process.env);
    const signal = stopSignal();
    const { start } = await import('./start.ts');
    const { withDefaultState } = await import('./default-state.ts');
    const running = await start(await withDefaultState(settings));
    await signal;
    await running.stop();
    process.exit();
  });

program
  .command('demo')
  .description('replay the incident on a simulated cloud, without the guard and with it')
  .option('--provider <name>', 'the cloud to simulate', 'azure')
  .option('--serve', 'leave the guard and its status page up afterwards')
  .option('--metrics-listen <address>', 'where to serve that page (default: a free port on 127.0.0.1)')
  .action(async (flags: Flags) => {
    const { demo } = await import('./demo.ts');
    await demo(loadSettings({ metricsListen: '127.0.0.1:0', ...flags }, {}), flags.serve === true);
  });

addInjectCommand(program);
addOperatorCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  for (const line of (error instanceof Error ? error.message : String(error)).split('\n')) {
    console.error(`capacity-guard: ${printable(line)}`);
  }
  process.exit(1);
}
