/** `inject`: adds the guard to the manifests on standard input, and writes them to standard output. */
import { createReadStream, readFileSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Command, Option } from 'commander';
import { parse } from 'yaml';
import type { Source } from '../install/documents.ts';
import { LIMITS } from '../install/limits.ts';
import type { Choices } from '../install/receipt.ts';
import { type GuardSettings, ROUTES } from '../install/routes/route.ts';
import { naming } from '../lib/errors.ts';
import { printable } from '../telemetry/status.ts';
import { readAtMost } from '../transport/bytes.ts';
import { SCHEMA } from './schema.ts';
import { addSettings, type Flags, kebab, loadSettings } from './settings.ts';

/** As seen from the bundle in dist/. */
const ALERT_RULES = '../config/prometheus/rules.yaml';
const LABEL = /^((?:[a-z\d.-]{1,253}\/)?[a-z\d](?:[\w.-]{0,61}[a-z\d])?)=([a-z\d](?:[\w.-]{0,61}[a-z\d])?)$/i;

export const KNOWN_SETTINGS: readonly string[] = ['config', ...Object.keys(SCHEMA).map(kebab)];

interface InjectFlags extends Flags, Omit<Choices, 'monitorLabels'> {
  readonly image?: string;
  readonly remove?: boolean;
  readonly lookup?: string[];
  readonly monitorLabel?: string[];
}

export function addInjectCommand(program: Command): void {
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  const routes = [...Object.keys(ROUTES), 'auto'];
  const command = program
    .command('inject')
    .description("add the guard to the autoscaler's manifests, from standard input to standard output")
    .option('--image <image>', "the guard's image")
    .addOption(new Option('--route <name>', 'how the autoscaler is pointed at the guard').choices(routes))
    .option('--lookup <file>', 'manifests of ConfigMaps and Secrets to read, and not to write out', repeated)
    .option('--pod-monitor', 'add a PodMonitor')
    .option('--no-pod-monitor', 'drop it again')
    .option('--alerts', 'add a PrometheusRule with the alerts')
    .option('--no-alerts', 'drop it again')
    .option('--monitor-label <key=value>', 'a label for those two, by which Prometheus selects them', repeated)
    .option('--remove', 'take the guard out');
  const own = command.options.length;
  addSettings(command).action(run);
  for (const option of command.options.slice(own)) {
    option.helpGroup("The guard's settings:").hideHelp(option.name() === 'config');
  }
}

async function run(flags: InjectFlags): Promise<void> {
  const { image = '' } = flags;
  if (!flags.remove && !/^[a-z\d][\w./:@-]*$/i.test(image)) {
    throw new Error("--image must name the guard's image, such as registry.example.com/capacity-guard:0.2.0");
  }
  const order = {
    image,
    settings: settingsOf(flags),
    knownSettings: KNOWN_SETTINGS,
    choices: choicesOf(flags),
    alertRules,
  };
  if (process.stdin.isTTY) throw new Error("inject reads the autoscaler's manifests from standard input: pipe them in");

  const { inject, remove } = await import('../install/inject.ts');
  const input = await read(process.stdin, 'the input');
  const lookup: Source[] = [];
  for (const file of flags.lookup ?? []) lookup.push(...(await read(createReadStream(file), `--lookup ${file}`)));
  const { manifests, notes } = flags.remove ? remove(input) : inject(input, order, lookup);
  for (const note of notes) console.error(`capacity-guard: ${printable(note)}`);
  await pipeline([manifests], process.stdout);
}

/** Checked as `serve` would check them. Variables in this shell are not the pod's, so they are not read. */
function settingsOf(flags: Flags): GuardSettings {
  if (flags.config !== undefined) throw new Error("--config: inject takes the guard's settings as flags");
  const given = Object.entries(loadSettings(flags, {})).filter(([key]) => flags[key] !== undefined);
  return new Map(
    given.map(([key, parsed]) => {
      const typed = [flags[key]].flat().join(',').trim();
      // A time, an address or a URL goes on as it was typed, and a word in its one standard spelling.
      const isWords = typeof parsed === 'string' || typeof parsed === 'boolean' || Array.isArray(parsed);
      return [kebab(key), typed && isWords ? String(parsed) : typed];
    }),
  );
}

/** Only what was given, since an earlier choice holds otherwise. */
function choicesOf({ route, podMonitor, alerts, monitorLabel }: InjectFlags): Choices {
  const labels = monitorLabel?.map((label): [string, string] => {
    const [, key, value] = LABEL.exec(label) ?? [];
    if (key && value) return [key, value];
    throw new Error('--monitor-label must be a Kubernetes label, such as release=prometheus');
  });
  const choices = { route, podMonitor, alerts, monitorLabels: labels && Object.fromEntries(labels) };
  return Object.fromEntries(Object.entries(choices).filter(([, value]) => value !== undefined));
}

function alertRules(): unknown {
  return parse(readFileSync(new URL(ALERT_RULES, import.meta.url), 'utf8'));
}

async function read(stream: Readable, what: string): Promise<Source[]> {
  const bytes = await naming(what, () => readAtMost(stream, LIMITS.inputBytes));
  if (!bytes) {
    throw new Error(`${what} is over ${LIMITS.inputBytes / 2 ** 20} MiB. Leave out what is not the autoscaler's`);
  }
  const { readDocuments } = await import('../install/documents.ts');
  return readDocuments(bytes, what);
}
