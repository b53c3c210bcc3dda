/** The guard's requests and limits. They keep the pod in its quality-of-service class, and within the same quotas. */
import { isDeepStrictEqual } from 'node:util';
import { at } from '../transport/json.ts';
import type { Container, Template } from './workload.ts';

// The memory limit holds 5,000 Nodes, and a `kubectl exec` beside them.
const BURSTABLE = { requests: { cpu: '50m', memory: '200Mi' }, limits: { memory: '384Mi' } };
const LIMITED = { ...BURSTABLE, limits: { cpu: '1', memory: '384Mi' } };
const GUARANTEED = { requests: { cpu: '250m', memory: '384Mi' }, limits: { cpu: '250m', memory: '384Mi' } };

// prettier-ignore
const UNITS: Readonly<Record<string, number>> = {
  m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40,
};

/** `earlier` is the guard that was there before. Its size stays if someone has set it by hand. */
export function resourcesFor({ spec }: Template, earlier: Container | undefined): unknown {
  const isOurs = [BURSTABLE, LIMITED, GUARANTEED].some((each) => isDeepStrictEqual(each, earlier?.resources));
  if (earlier?.resources && !isOurs) return earlier.resources;
  const containers = [...spec.containers, ...(spec.initContainers ?? [])];
  if (containers.every(isGuaranteed)) return GUARANTEED;
  // A quota on limits.cpu turns a pod away unless each of its containers has such a limit.
  return containers.every((each) => amountOf(each, 'limits', 'cpu')) ? LIMITED : BURSTABLE;
}

/** A request that is left out equals its limit. */
function isGuaranteed(container: Container): boolean {
  return ['cpu', 'memory'].every((resource) => {
    const limit = amountOf(container, 'limits', resource);
    return limit && limit === (amountOf(container, 'requests', resource) ?? limit);
  });
}

/** In thousandths, so that 0.1 equals 100m. */
function amountOf({ resources }: Container, kind: string, resource: string): number | undefined {
  const quantity = at(resources, kind, resource);
  if (typeof quantity !== 'string' && typeof quantity !== 'number') return undefined;
  const unit = /[a-z]*$/i.exec(String(quantity))?.[0] ?? '';
  return Math.round(Number.parseFloat(String(quantity)) * (UNITS[unit] ?? 1) * 1000);
}
