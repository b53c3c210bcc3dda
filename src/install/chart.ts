/** What `helm template` shows of the autoscaler's stock chart, and of the values that it was rendered with. */
import { at, isObject, listAt } from '../transport/json.ts';
import { firstDifference } from './compare.ts';
import type { Manifest, Source } from './documents.ts';
import { CannotInject, OTHER_FORMS } from './errors.ts';
import type { Plan } from './plan.ts';
import { autoscalerIn } from './workload.ts';

/** The first release with both `initContainers` and `extraObjects`. An older one would ignore them in silence. */
const SINCE = { major: 9, minor: 42 };

export interface ChartPlace {
  /** Where its values are: at the top, or under its name if it is a dependency of another chart. */
  readonly keys: readonly string[];
  /** How many of the input's objects came from the user's `extraObjects`. Undefined if the input does not say. */
  readonly extraObjects: number | undefined;
}

/** As Helm merges its values files: mappings key by key, and all else whole. */
export function mergedValues(layers: readonly Manifest[]): Manifest {
  const merge = (earlier: Manifest, later: Manifest): Manifest => {
    const entries = Object.entries(later).map(([key, value]): [string, unknown] => {
      const old = earlier[key];
      return [key, isObject(old) && isObject(value) ? merge(old, value) : value];
    });
    return { ...earlier, ...Object.fromEntries(entries) };
  };
  return layers.reduce(merge, {});
}

export function placeOfChart(input: readonly Source[], plan: Plan, plans: readonly Plan[]): ChartPlace {
  const folderOf = ({ object }: Plan): string | undefined =>
    templateOf(input.find(({ value }) => value === object))?.replace(/\/templates\/.*/, '');
  const folder = folderOf(plan);
  const keys = folder?.split('/charts/').slice(1) ?? [];
  const label = plan.workload.metadata.labels?.['helm.sh/chart'] ?? '';
  const [, name, major, minor] = /^(.*?)-(\d+)\.(\d+)\.\d+/.exec(label) ?? [];
  // A dependency can have an alias.
  if (name === undefined || (name !== 'cluster-autoscaler' && name !== keys.at(-1))) {
    throw new CannotInject(
      "it does not come from the autoscaler's stock chart",
      `Either render that, or ${OTHER_FORMS}`,
    );
  }
  if ((Number(major) - SINCE.major || Number(minor) - SINCE.minor) < 0) {
    throw new CannotInject(
      `the chart ${label} has no values for a sidecar`,
      `Upgrade it to ${SINCE.major}.${SINCE.minor}.0 or later, or ${OTHER_FORMS}`,
    );
  }
  if (plans.some((other) => other !== plan && folderOf(other) === folder)) {
    throw new CannotInject('the input holds two releases of the chart', 'Give inject one at a time');
  }
  const extras = input.filter(
    (source) =>
      source.value &&
      !plan.replaced.includes(source.value) &&
      templateOf(source) === `${folder}/templates/extra-manifests.yaml`,
  );
  return { keys, extraObjects: folder === undefined ? undefined : extras.length };
}

/** Helm names each document's template in a comment. */
function templateOf(source: Source | undefined): string | undefined {
  return /^# Source: (\S+)$/m.exec(source?.text ?? '')?.[1];
}

/** The guard's values replace the user's lists, so an item that came from another file or from --set would be lost. */
export function expectRenderedWith(values: Manifest, { outcome: { unguarded } }: Plan, place: ChartPlace): void {
  const isListed = ({ name }: { name: string }): boolean =>
    name !== 'cluster-api-kubeconfig' && at(values, 'extraVolumeSecrets', name) === undefined;
  const rendered = {
    initContainers: unguarded.spec.initContainers,
    extraVolumes: unguarded.spec.volumes?.filter(isListed),
    extraVolumeMounts: autoscalerIn(unguarded).volumeMounts?.filter(isListed),
  };
  const differences = Object.entries(rendered).flatMap(([key, items]) => {
    const own = listAt(values, key).filter((item) => isListed({ name: String(at(item, 'name')) }));
    return firstDifference(own, items, key) ?? firstDifference(items ?? [], own, key) ?? [];
  });
  const ownObjects = listAt(values, 'extraObjects').length;
  const differing = differences[0] ?? ((place.extraObjects ?? ownObjects) === ownObjects ? undefined : 'extraObjects');
  if (differing) throw renderedWithOtherValues(differing);
}

export function renderedWithOtherValues(place: string): CannotInject {
  return new CannotInject(
    `the chart was rendered with other values than inject was given, at ${place}`,
    "Render it with your own values files alone, give each of them as --helm-values, and write the guard's values again",
  );
}
