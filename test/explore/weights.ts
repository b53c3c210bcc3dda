/**
 * A group whose instances all weigh 2. The search still counts instances, and only the guard deals in units. An `odd`
 * target is one unit short of its instances' weight, and holds just as many.
 */
import type { Instance } from '../../src/control/facts.ts';
import type { Happening } from '../../src/control/protocol.ts';

const heavy = (row: Instance): Instance => ({ ...row, weight: 2 });

export function inUnits(event: Happening, odd: boolean): Happening {
  const units = (instances: number) => Math.max(0, 2 * instances - +odd);
  if (event.type === 'size-read') return { ...event, reading: event.reading && units(event.reading) };
  if (event.type === 'write-asked' && event.write.kind === 'set') {
    return { ...event, write: { ...event.write, size: units(event.write.size) } };
  }
  if (event.type === 'list-seen') return { ...event, instances: event.instances.map(heavy) };
  if (event.type !== 'census-ended' || !event.census) return event;
  const reading = event.census.reading && units(event.census.reading);
  const instances = event.census.instances.map(heavy);
  return { ...event, census: { ...event.census, reading, instances, surge: [{ units: 1, why: 'weight-remainder' }] } };
}

/** How many instances a target of this many units holds. */
export function inInstances(units: number, weighted: boolean | undefined): number {
  return weighted ? Math.ceil(units / 2) : units;
}
