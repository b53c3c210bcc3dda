/** Publishes the guard's status in the ConfigMap of its saved state, for `status` and `audit` on a laptop. */
import PQueue from 'p-queue';
import { SYSTEM_CLOCK, waitAtMost } from '../lib/clock.ts';
import { causeOf } from '../lib/errors.ts';
import { pack, unpackIfWhole } from '../remote/published.ts';
import { ConfigMapBackend } from '../state/backends.ts';
import { decode } from '../state/format.ts';
import { type Sources, statusOf } from '../telemetry/status.ts';
import type { Runtime } from './runtime.ts';
import { backendOf, type Cluster } from './wire-cluster.ts';

/** How long after news, such as a write or a loss, and after any other call. A guard that gets no calls is silent. */
const DELAY_MS = { news: 2000, call: 60_000 };
/** Shutdown waits this long for the last one. */
const LAST_MS = 2000;

export function wirePublishing(runtime: Runtime, sources: Sources, { client, store }: Cluster): void {
  // A backend of its own, because the store's must remember the state as the store last read it.
  const backend = backendOf(runtime.settings, client);
  if (!(backend instanceof ConfigMapBackend)) return;
  const queue = new PQueue({ concurrency: 1 });
  let due: { readonly at: number; readonly cancel: () => void } | undefined;
  let stopped = false;
  let readable = false;

  /** Resolves to whether there is nothing to try again. */
  const publish = async (): Promise<boolean> => {
    const state = await backend.read();
    // The store makes the ConfigMap, and one that a later release wrote is left alone.
    readable ||= state !== undefined && decode(state, backend).kind === 'readable';
    if (!readable || !backend.exists) return false;
    const status = statusOf(sources);
    // A replica that has stopped leading must not replace the new leader's status.
    const theirs = unpackIfWhole(backend.status)?.status.lastCallAt ?? 0;
    if (theirs > (status.lastCallAt ?? 0) && theirs <= status.now) return true;
    const packed = await pack({ status, gaps: sources.obstacles() }, backend.roomForStatus);
    if (packed) await backend.writeStatus(packed);
    else
      runtime.log.warn(
        { event: 'publish-failed' },
        `${backend.name} has no room for the status, so only the guard's pod can show it`,
      );
    return true;
  };
  const attempt = (): Promise<boolean> =>
    queue.add(publish).catch((error: unknown) => {
      // The store reports trouble with the ConfigMap.
      runtime.log.debug({ event: 'publish-failed' }, causeOf(error));
      return false;
    });
  const schedule = (ms: number): void => {
    const at = SYSTEM_CLOCK.now() + ms;
    if (stopped || (due && due.at <= at)) return;
    due?.cancel();
    const run = async (): Promise<void> => {
      due = undefined;
      if (!(await attempt())) schedule(Math.min(2 * ms, DELAY_MS.call));
    };
    due = { at, cancel: SYSTEM_CLOCK.after(ms, () => void run()) };
  };

  runtime.subscribe((event) => {
    if (runtime.calledAt > 0)
      schedule('message' in event || event.type === 'group-seen' ? DELAY_MS.news : DELAY_MS.call);
  });
  runtime.onStop(async () => {
    stopped = true;
    due?.cancel();
    await waitAtMost(SYSTEM_CLOCK, LAST_MS, due ? store.flush().then(attempt) : queue.onIdle());
  });
}
