/** The two kinds of metric that every part of the guard registers. */
import { Counter, Gauge, type Registry } from 'prom-client';

export type Labels = Readonly<Record<string, string>>;
/** Each label, with every value that it can take. */
export type LabelValues = Readonly<Record<string, readonly string[]>>;
/** A series with no value is left out. */
type Samples = () => [Labels, number | undefined][];

/** Every combination of the values. */
export function seriesOf(labels: LabelValues): Labels[] {
  let all: Labels[] = [{}];
  for (const [name, values] of Object.entries(labels)) {
    all = all.flatMap((others) => values.map((value) => ({ ...others, [name]: value })));
  }
  return all;
}

/** Every series starts at 0, so that the first increase is one that an alert can see. */
export function counter(registry: Registry, name: string, help: string, labels: LabelValues = {}): Counter {
  const labelNames = Object.keys(labels);
  const made = new Counter({ name, help, labelNames, registers: [registry] });
  for (const series of seriesOf(labels)) made.inc(series, 0);
  return made;
}

/** `read` runs at each scrape. */
export function gauge(registry: Registry, name: string, help: string, labelNames: string[], read: Samples): void {
  const collect = (): void => {
    made.reset();
    for (const [labels, value] of read()) if (value !== undefined) made.set(labels, value);
  };
  const made = new Gauge({ name, help, labelNames, registers: [registry], collect });
}
