/** Test files share a process, so that each module loads once. This undoes what a file has changed for the next. */
import { afterAll, vi } from 'vitest';

const env = { ...process.env };

afterAll(() => {
  vi.restoreAllMocks().unstubAllEnvs().unstubAllGlobals().useRealTimers();
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
});
