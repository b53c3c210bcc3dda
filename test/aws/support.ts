import { SYSTEM_CLOCK } from '../../src/lib/clock.ts';
import { connect } from '../../src/providers/aws/index.ts';
import { paramsIn } from '../../src/simulator/aws/auto-scaling.ts';
import { type AwsOptions, awsRig, signedHeaders } from '../../src/simulator/aws/index.ts';
import type { Answer, Asked } from '../../src/simulator/http.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { GROUP, stage } from '../support/stage.ts';

export const NAMED = { AutoScalingGroupName: GROUP };
export const MINUTE = 60_000;

export function form(Action: string, params: Record<string, string | number | boolean> = {}) {
  const pairs = Object.entries({ Action, Version: '2011-01-01', ...params });
  return new URLSearchParams(pairs.map(([key, value]) => [key, String(value)])).toString();
}

export async function post(url: string, body: string, headers: Record<string, string> = signedHeaders()) {
  const response = await fetch(url, { method: 'POST', headers, body });
  const text = await response.text();
  return { status: response.status, text, code: /<Code>(.*?)</.exec(text)?.[1] };
}

/** A guard before a simulated AWS. `garble[action]` rewrites that action's replies while it is set. */
export async function awsStage(
  settings: Record<string, unknown> = {},
  world: Parameters<typeof stage>[3] = {},
  options: AwsOptions = {},
) {
  const received: Asked[] = [];
  const garble: Record<string, ((body: string, asked: Asked) => string | Answer) | undefined> = {};
  const rig = awsRig(options, (asked, truth) => {
    received.push(asked);
    const answer = truth();
    const garbled = garble[paramsIn(asked).get('Action')!]?.(answer.body!, asked) ?? answer;
    return typeof garbled === 'string' ? { ...answer, body: garbled } : garbled;
  });
  const staged = await stage('aws', rig, settings, world);
  const call = (...request: Parameters<typeof form>) => post(staged.url, form(...request));
  const callDirect = (...request: Parameters<typeof form>) => post(staged.cloud.url, form(...request));
  const writes = () => staged.cloud.calls.filter((action) => !action.startsWith('Describe'));
  return { ...staged, options, received, garble, call, callDirect, writes };
}

export function adapterFor(url: string) {
  const transport = { timeoutMs: 20_000 };
  return connect({ upstream: new URL(url), transport, log: createLog('silent'), clock: SYSTEM_CLOCK });
}
