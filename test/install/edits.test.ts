/** Edits to the route's variables in manifests that are already guarded. */
import { expect, test } from 'vitest';
import { autoscaler, fromSecret } from './autoscalers.ts';
import { injected, partsOf, removed } from './support.ts';

function edited(name: string, change: (value: string) => object) {
  const env = { HTTPS_PROXY: 'http://old:3128', NO_PROXY: 'a.corp' };
  const { objects, autoscaler: container } = injected(autoscaler('azure', { tag: 'v1.29.0', env }));
  container.env = container.env.map((entry: any) => (entry.name === name ? { name, ...change(entry.value) } : entry));
  return objects;
}

test.each(['NO_PROXY', 'SSL_CERT_DIR'])('an addition to %s outlasts a second run and a removal', (name) => {
  const added = name === 'NO_PROXY' ? ',b.corp' : ':/roots';
  const objects = edited(name, (value) => ({ value: value + added }));
  const wanted = objects[0].spec.template.spec.containers[0].env.find((entry: any) => entry.name === name).value;
  const again = injected(objects);
  expect(again.env[name]).toBe(wanted);
  expect(injected(again.text).text).toBe(again.text);
  expect(partsOf(removed(objects)).env[name]).toBe(wanted);
});

test.each([{ value: 'http://new:3128' }, { valueFrom: fromSecret('proxy', 'url') }])(
  "a new proxy becomes the guard's, and the route is put back: %j",
  (entry) => {
    const { env, guardEnv, text } = injected(edited('HTTPS_PROXY', () => entry));
    expect(env.HTTPS_PROXY).toBe('http://127.0.0.1:8601');
    expect(guardEnv.CAPACITY_GUARD_UPSTREAM_PROXY).toEqual(entry.value ?? entry.valueFrom);
    expect(partsOf(removed(text)).env.HTTPS_PROXY).toEqual(entry.value ?? entry.valueFrom);
  },
);

test('a guard that was moved to another port does not become its own proxy', () => {
  const { guardEnv } = injected(edited('HTTPS_PROXY', () => ({ value: 'http://localhost:8700' })));
  expect(guardEnv.CAPACITY_GUARD_UPSTREAM_PROXY).toBe('http://old:3128');
});
