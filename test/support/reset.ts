/** Test files share a process, so that each module loads once. This undoes what a file has changed for the next. */
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeEach, vi } from 'vitest';

const env = { ...process.env };
const stateHome = mkdtempSync(join(tmpdir(), 'guard-state-'));
process.env.XDG_STATE_HOME = stateHome;

// No test's guard may find the state that another saved.
beforeEach(() => void (process.env.XDG_STATE_HOME = join(stateHome, randomUUID())));

afterAll(() => {
  rmSync(stateHome, { recursive: true, force: true });
  vi.restoreAllMocks().unstubAllEnvs().unstubAllGlobals().useRealTimers();
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
});
