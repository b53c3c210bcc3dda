/**
 * V8 sizes its heap by the host's memory, so on a large node garbage alone would double the sidecar's footprint.
 * Its limits cannot be set once Node runs, but its rates of growth can.
 */
import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** The young generation stops doubling above this, so at 8 MiB. */
const YOUNG_BYTES = 6 * 2 ** 20;

export function boundHeap(): void {
  // The heap is too small for helper threads to repay waking them.
  setFlagsFromString('--no-parallel-scavenge');
  // Node 20 needs less memory, and its young generation has a small limit of its own.
  const small = process.versions.node.startsWith('20.');
  setFlagsFromString(`--heap-growing-percent=${small ? 120 : 70}`);
  if (!small) new PerformanceObserver(capYoungGeneration).observe({ entryTypes: ['gc'] });
}

function capYoungGeneration(): void {
  const young = getHeapSpaceStatistics().find(({ space_name: name }) => name === 'new_space');
  const full = young && young.space_used_size + young.space_available_size > YOUNG_BYTES;
  setFlagsFromString(`--semi-space-growth-factor=${full ? 1 : 2}`);
}
