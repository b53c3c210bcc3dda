/** An annotation on the pod that says what `inject` changed there, so that it can take exactly that back. */
import * as z from 'zod';
import { CannotInject } from './errors.ts';
import { envVar, type Template } from './workload.ts';

export const RECEIPT = 'capacity-guard/injected';

const choices = z.object({
  route: z.string().optional(),
  awsRegion: z.string().optional(),
  runbookUrl: z.string().optional(),
  podMonitor: z.boolean().optional(),
  alerts: z.boolean().optional(),
  monitorLabels: z.record(z.string(), z.string()).optional(),
});

const receipt = z.object({
  /** The options of `inject` itself, which hold until they are given again. */
  choices,
  /** The guard's settings that `inject` worked out. The others are the user's. */
  derived: z.array(z.string()),
  /** What the pod's annotations and the autoscaler's other variables were before; null if they were not there. */
  variables: z.record(z.string(), envVar.nullable()),
  annotations: z.record(z.string(), z.string().nullable()),
  /** The variables that had a value in the manifest. It can be a password, so it is kept as a variable of the guard. */
  moved: z.array(z.string()).optional(),
  /** A digest of each value that `inject` gave a variable, to tell a later edit by. */
  written: z.record(z.string(), z.string()).optional(),
  /** The word of the command line that names the route's cloud config, and the one that it replaced. */
  word: z.object({ now: z.string(), was: z.string().optional() }).optional(),
  /** What the route has taken from the cloud config, for a later run that is not given it. */
  remembered: z.record(z.string(), z.string()).optional(),
  volumes: z.array(z.string()),
  /** The lists and maps that were written out though empty, with their spelling. */
  blanks: z.record(z.string(), z.union([z.null(), z.tuple([]), z.strictObject({})])),
  /** Of the route's files. The autoscaler reads them once, so a change must restart it. */
  checksum: z.string().optional(),
});

export type Choices = z.infer<typeof choices>;
export type Receipt = z.infer<typeof receipt>;

export function receiptOf({ metadata }: Template): Receipt | undefined {
  const text = metadata.annotations?.[RECEIPT];
  if (typeof text !== 'string') return undefined;
  try {
    return receipt.parse(JSON.parse(text));
  } catch {
    throw new CannotInject(
      `the pod's annotation ${RECEIPT} is damaged`,
      'Start again from the manifests without the guard',
    );
  }
}
