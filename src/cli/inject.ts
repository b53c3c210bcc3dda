/** `inject`: adds the guard to the manifests on standard input, and writes the result in the form that was asked for. */
import { createReadStream, readFileSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Command, Option } from 'commander';
import { parse } from 'yaml';
import type { Input } from '../install/forms.ts';
import { LIMITS } from '../install/limits.ts';
import type { Choices } from '../install/receipt.ts';
import { REGION } from '../install/routes/aws.ts';
import { type GuardSettings, ROUTES } from '../install/routes/route.ts';
import { naming } from '../lib/errors.ts';
import { printable } from '../telemetry/status.ts';
import { readAtMost } from '../transport/bytes.ts';
import { SCHEMA } from './schema.ts';
import { addSettings, type Flags, kebab, loadSettings } from './settings.ts';

/** As seen from the bundle in dist/. */
const ALERT_RULES = '../config/prometheus/rules.yaml';
/** A shell empties the file before `inject` starts, and Helm would take an empty one and remove the guard. This stops it. */
const NOT_VALUES = 'capacity-guard inject failed, so this file holds no values. Run it again, and read its message.';
const LABEL = /^((?:[a-z\d.-]{1,253}\/)?[a-z\d](?:[\w.-]{0,61}[a-z\d])?)=([a-z\d](?:[\w.-]{0,61}[a-z\d])?)$/i;

export const KNOWN_SETTINGS: readonly string[] = ['config', ...Object.keys(SCHEMA).map(kebab)];

interface InjectFlags extends Flags, Omit<Choices, 'monitorLabels'> {
  readonly image?: string;
  readonly remove?: boolean;
  readonly check?: boolean;
  readonly helmValues?: string[];
  readonly kustomize?: string;
  readonly lookup?: string[];
  readonly monitorLabel?: string[];
}

export function addInjectCommand(program: Command): void {
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  const routes = [...Object.keys(ROUTES), 'auto'];
  const command = program
    .command('inject')
    .description("add the guard to the autoscaler's manifests, from standard input to standard output")
    .option('--image <image>', "the guard's image (default: that of the guard in the input)")
    .option(
      '--helm-values <file>',
      'your values for the chart on standard input: print values to pass after them',
      repeated,
    )
    .addOption(
      new Option('--kustomize <folder>', 'write a Kustomize component there').conflicts(['helmValues', 'check']),
    )
    .option('--check', 'print no manifest, and exit 1 if the guard is missing or out of date')
    .option('--aws-region <region>', 'for an autoscaler that takes its region from the node')
    .addOption(new Option('--route <name>', 'how the autoscaler is pointed at the guard').choices(routes))
    .option('--lookup <file>', 'manifests of ConfigMaps and Secrets to read, and not to write out', repeated)
    .option('--pod-monitor', 'add a PodMonitor')
    .option('--no-pod-monitor', 'drop it again')
    .option('--alerts', 'add a PrometheusRule with the alerts')
    .option('--no-alerts', 'drop it again')
    .option('--monitor-label <key=value>', 'a label for those two, by which Prometheus selects them', repeated)
    .option('--runbook-url <url>', 'where the alerts link to: your copy of docs/runbook.md')
    .addOption(new Option('--remove', 'take the guard out').conflicts(['helmValues', 'kustomize', 'check']));
  const own = command.options.length;
  addSettings(command).action((flags: InjectFlags) =>
    run(flags).catch((error: unknown) => {
      if (flags.helmValues && !flags.check) console.log(NOT_VALUES);
      throw error;
    }),
  );
  for (const option of command.options.slice(own)) {
    option.helpGroup("The guard's settings:").hideHelp(option.name() === 'config');
  }
}

async function run(flags: InjectFlags): Promise<void> {
  const { image } = flags;
  if (image !== undefined && !/^[a-z\d][\w./:@-]*$/i.test(image)) {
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

  const { writeForm } = await import('../install/forms.ts');
  const readFiles = (flag: string, files: string[] = []): Promise<Input[]> =>
    Promise.all(files.map((file) => read(createReadStream(file), `${flag} ${file}`)));
  const { output, notes } = writeForm(order, {
    ...flags,
    input: await read(process.stdin, 'the input'),
    lookup: await readFiles('--lookup', flags.lookup),
    helmValues: await readFiles('--helm-values', flags.helmValues),
  });
  for (const note of notes) console.error(`capacity-guard: ${printable(note)}`);
  await pipeline([output], process.stdout);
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
function choicesOf({ route, awsRegion, runbookUrl, podMonitor, alerts, monitorLabel }: InjectFlags): Choices {
  if (awsRegion && !REGION.test(awsRegion)) throw new Error('--aws-region must be a region, such as eu-west-1');
  if (runbookUrl && !/^https?:\/\/[^\s@#{}]+$/.test(runbookUrl)) {
    throw new Error('--runbook-url must be an http:// or https:// URL, with no password and no #');
  }
  const labels = monitorLabel?.map((label): [string, string] => {
    const [, key, value] = LABEL.exec(label) ?? [];
    if (key && value) return [key, value];
    throw new Error('--monitor-label must be a Kubernetes label, such as release=prometheus');
  });
  const choices = {
    route,
    awsRegion,
    runbookUrl,
    podMonitor,
    alerts,
    monitorLabels: labels && Object.fromEntries(labels),
  };
  return Object.fromEntries(Object.entries(choices).filter(([, value]) => value !== undefined));
}

function alertRules(): unknown {
  return parse(readFileSync(new URL(ALERT_RULES, import.meta.url), 'utf8'));
}

async function read(stream: Readable, what: string): Promise<Input> {
  const bytes = await naming(what, () => readAtMost(stream, LIMITS.inputBytes));
  if (!bytes) {
    throw new Error(`${what} is over ${LIMITS.inputBytes / 2 ** 20} MiB. Leave out what is not the autoscaler's`);
  }
  return { bytes, what };
}
