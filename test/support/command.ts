/** The built `capacity-guard` command, as a process of its own. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { kebab } from '../../src/cli/settings.ts';
import { metricAt, scratch } from './stage.ts';

export const BIN = resolve('dist/capacity-guard.js');

/** Runs any program to its end. */
export async function runProgram(program: string, args: string[], env: Record<string, string> = {}, cwd?: string) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code: code as number | null, stdout, stderr };
}

export function run(args: string[], env: Record<string, string> = {}) {
  return runProgram(process.execPath, [BIN, ...args], env);
}

/** Runs `serve` until it listens. Settings go by their camel-case names. */
export async function serve(settings: Record<string, string>, env: Record<string, string> = {}) {
  const adminSocket = join(scratch(), 'admin.sock');
  const all = { listen: '127.0.0.1:0', metricsListen: '127.0.0.1:0', cacheTtl: '0', adminSocket, ...settings };
  const flags = Object.entries(all).map(([key, value]) => `--${kebab(key)}=${value}`);
  const child = spawn(process.execPath, [BIN, 'serve', ...flags], {
    env: { ...process.env, XDG_STATE_HOME: scratch(), ...env },
  });
  const exited = once(child, 'close');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });
  const stderr = text(child.stderr);
  const logs: Record<string, any>[] = [];
  const started = await new Promise<Record<string, any>>((done, fail) => {
    createInterface(child.stdout).on('line', (line) => {
      logs.push(JSON.parse(line));
      if (logs.at(-1)!.event === 'started') done(logs.at(-1)!);
    });
    void exited.then(async () => fail(new Error(`the guard exited: ${await stderr}`)));
  });
  const metricsAddress: string = started.metrics;
  const metric = (series: string) => metricAt(metricsAddress, series);
  return { child, exited, logs, url: `http://${started.listen}`, metricsAddress, adminSocket: all.adminSocket, metric };
}
