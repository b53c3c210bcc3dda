/** `inject --helm-values`: a plan as values for the autoscaler's stock chart, to be passed after the user's own. */
import { isDeepStrictEqual } from 'node:util';
import { at, isObject, listAt } from '../transport/json.ts';
import { expectRenderedWith, mergedValues, placeOfChart, renderedWithOtherValues } from './chart.ts';
import type { Manifest, Source } from './documents.ts';
import { CannotInject, OTHER_FORMS } from './errors.ts';
import { findFlag } from './flags.ts';
import { about, type Plan } from './plan.ts';
import { toYaml } from './rewrite.ts';
import { PROXY_VARIABLE } from './settings.ts';
import { autoscalerIn, type Container } from './workload.ts';

const HEADER = `# Written by capacity-guard inject --helm-values. Pass it to Helm after your own values.
# It repeats your lists, because Helm replaces a list whole. Write it again whenever your values or the chart change.
`;

/** The chart's own value for the path of a management cluster's kubeconfig. */
const MANAGEMENT_PATH = 'clusterAPICloudConfigPath';

/** `files` are the documents of the user's values files, in Helm's order. */
export function helmValues(input: readonly Source[], plans: readonly Plan[], files: readonly Manifest[]): string {
  const all = mergedValues(files);
  const parts = plans.map((plan) =>
    about(plan.workload, () => {
      const place = placeOfChart(input, plan, plans);
      const own = at(all, ...place.keys);
      const values = isObject(own) ? own : {};
      expectRenderedWith(values, plan, place);
      expectNoNewSecret(plan, all);
      return place.keys.reduceRight((inner: Manifest, key) => ({ [key]: inner }), valuesFor(plan, values));
    }),
  );
  return HEADER + toYaml(mergedValues(parts));
}

function valuesFor({ outcome }: Plan, own: Manifest): Manifest {
  const [before, after] = [outcome.unguarded, outcome.workload.spec.template];
  const [plain, routed] = [autoscalerIn(before), autoscalerIn(after)];
  /** The guard's items come last in each list. */
  const extended = (key: string, was: readonly unknown[] | null | undefined, now: typeof was): Manifest => {
    const added = (now ?? []).slice(was?.length ?? 0);
    return added.length > 0 ? { [key]: [...listAt(own, key), ...added] } : {};
  };
  const annotations = Object.entries(after.metadata.annotations ?? {}).filter(
    ([name, value]) => value !== before.metadata.annotations?.[name],
  );
  return {
    ...cloudConfigValues(plain, routed, own),
    ...variableValues(plain, routed, own),
    podAnnotations: Object.fromEntries(annotations),
    ...extended('initContainers', before.spec.initContainers, after.spec.initContainers),
    ...extended('extraVolumes', before.spec.volumes, after.spec.volumes),
    ...extended('extraVolumeMounts', plain.volumeMounts, routed.volumeMounts),
    ...extended('extraObjects', [], outcome.added.map(withoutTemplates)),
  };
}

/** The chart has four values that can set `--cloud-config`. The one that has the last word is changed. */
function cloudConfigValues(plain: Container, routed: Container, own: Manifest): Manifest {
  const [was, now] = [plain, routed].map((container) => findFlag(container, 'cloud-config')?.value);
  if (was === now) return {};
  if (was === undefined) {
    if (at(own, 'extraArgs', 'cloud-config')) throw renderedWithOtherValues('extraArgs.cloud-config');
    return { extraArgs: { 'cloud-config': now } };
  }

  const customArgs = listAt(own, 'customArgs').map(String);
  const custom = findFlag({ name: '', args: customArgs }, 'cloud-config');
  if (custom?.value === was) return { customArgs: customArgs.with(custom.index, custom.prefix + now) };
  // The chart drops what follows an underscore, so that a flag can be repeated.
  const extraArgs = Object.entries(isObject(own.extraArgs) ? own.extraArgs : {});
  const key = extraArgs.findLast(([name, value]) => /^cloud-config(_|$)/.test(name) && value === was)?.[0];
  if (key) return { extraArgs: { [key]: now } };
  if (own.cloudProvider === 'clusterapi' && String(own.clusterAPIMode).endsWith('-kubeconfig')) {
    if ((own[MANAGEMENT_PATH] ?? '/etc/kubernetes/mgmt-kubeconfig') === was) return { [MANAGEMENT_PATH]: now };
  }
  if (own.cloudConfigPath === was) return { cloudConfigPath: now };
  throw notInValues('--cloud-config');
}

function variableValues(plain: Container, routed: Container, own: Manifest): Manifest {
  const changed = (routed.env ?? []).filter((entry) => !plain.env?.some((each) => isDeepStrictEqual(each, entry)));
  const entries = changed.map(({ name, value }): [string, string] => {
    // No later values file can take a key out of these two, and the chart puts them after extraEnv.
    const fixed = ['extraEnvConfigMaps', 'extraEnvSecrets'].find((key) => at(own, key, name));
    if (fixed) {
      throw new CannotInject(
        `the route has to replace the variable ${name}, and the chart cannot override one in ${fixed}`,
        `Set it with envFromSecret or envFromConfigMap instead, and show inject that object with --lookup; or ${OTHER_FORMS}`,
      );
    }
    const isSet = plain.env?.some((each) => each.name === name);
    if (isSet && at(own, 'extraEnv', name) === undefined) throw notInValues(`the variable ${name}`);
    if (!isSet && at(own, 'extraEnv', name)) throw renderedWithOtherValues(`extraEnv.${name}`);
    // The chart puts the value between double quotes, as it is.
    return [name, JSON.stringify(value).slice(1, -1)];
  });
  return entries.length > 0 ? { extraEnv: Object.fromEntries(entries) } : {};
}

function notInValues(subject: string): CannotInject {
  return new CannotInject(
    `the route has to replace ${subject}, and it does not come from the values that inject was given`,
    `Give each of your values files as --helm-values; or ${OTHER_FORMS}`,
  );
}

/** A values file gets committed, so it may repeat only what the user's own already hold. */
function expectNoNewSecret({ outcome }: Plan, values: Manifest): void {
  const texts = new Set(textsIn(values));
  const { copiedSecret } = outcome;
  if (copiedSecret && !texts.has(copiedSecret) && !texts.has(Buffer.from(copiedSecret).toString('base64'))) {
    throw new CannotInject(
      'the route extends a cloud config that is in a Secret, and the values would hold a copy of it',
      `On Azure, give --route azure-https-proxy, which needs no copy. Otherwise move it to a ConfigMap, or ${OTHER_FORMS}`,
    );
  }
  const guard = outcome.workload.spec.template.spec.initContainers?.at(-1);
  for (const { name, value } of guard?.env ?? []) {
    const isPlain = ['AWS_REGION', 'HOME'].includes(name) || (name === PROXY_VARIABLE && !value?.includes('@'));
    if (!value || isPlain || texts.has(value)) continue;
    throw new CannotInject(
      `the guard needs the variable ${name}, whose value may be a secret and is not in your values`,
      "Keep it in a Secret, and give it to the autoscaler with the chart's envFromSecret",
    );
  }
}

function textsIn(value: unknown): string[] {
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : [String(value)];
}

/** The chart runs each of `extraObjects` as a template, and Prometheus's alerts use the same braces. */
function withoutTemplates(object: Manifest): unknown {
  return JSON.parse(JSON.stringify(object), (_key, value: unknown) =>
    typeof value === 'string' ? value.replaceAll('{{', '{{`{{`}}') : value,
  );
}
