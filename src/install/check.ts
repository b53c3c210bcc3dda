/** `inject --check`: whether injecting again would change anything. */
import { textAt } from '../transport/json.ts';
import { firstDifference } from './compare.ts';
import type { Source } from './documents.ts';
import { CannotInject } from './errors.ts';
import { install, type Order } from './install.ts';
import { about, forEachAutoscaler, type Plan, visibleIn } from './plan.ts';
import { receiptOf } from './receipt.ts';

const WAY_OUT = 'Run inject again, and apply or commit what it writes';

/** Throws unless every autoscaler has the guard that `inject` would give it now. */
export function checkGuards(input: readonly Source[], order: Order, lookup: readonly Source[]): Plan[] {
  const visible = visibleIn(input, lookup);
  const plans = forEachAutoscaler(input, (workload) => {
    if (receiptOf(workload.spec.template)) return install(workload, visible, order);
    throw new CannotInject('it has no guard', 'Run inject, and apply or commit what it writes');
  });
  for (const plan of plans) about(plan.workload, () => expectCurrent(plan));
  return plans;
}

function expectCurrent({ workload, replaced, outcome }: Plan): void {
  const [wanted, actual] = [outcome.workload.spec.template, workload.spec.template];
  const place = firstDifference(wanted.spec, actual.spec, 'spec') ?? firstDifference(wanted, actual, 'template');
  if (place) throw new CannotInject(`its guard is out of date, at the pod's ${place}`, WAY_OUT);

  for (const object of outcome.added) {
    const name = textAt(object, 'metadata', 'name');
    const title = `${String(object.kind)} ${name}`;
    const found = replaced.find((each) => each.kind === object.kind && textAt(each, 'metadata', 'name') === name);
    // `kubectl get` gives only the objects that it is asked for.
    if (!found && workload.metadata.uid) continue;
    if (!found) throw new CannotInject(`its guard's ${title} is missing, or in another namespace`, WAY_OUT);
    const field = firstDifference(object, found, '');
    if (field) throw new CannotInject(`its guard's ${title} is out of date, at ${field}`, WAY_OUT);
  }
}
