const READ = 'a read of 20 groups of 100';

/** Misses that do not fail the benchmark, as `heading: figure`, each with what bounds it. */
export const KNOWN_MISSES: Record<string, string> = {
  'quota, azure: 1,000 evicted from 2 groups of 600':
    "a write's census lists the whole set, and 12 pages are two fifths of the list quota that the simulator gives a set",
  [`latency, azure: ${READ}`]: 'it is 41 calls in a row, each parsed, with a record updated for each of 2,000 VMs',
  'latency, azure: a write to a group of 100':
    'it is five calls in a row and 18 to 30 ms of processor time, which a busy machine more than doubles',
  [`latency, aws: ${READ}`]:
    'strict XML parsing of 0.6 MB takes half of the time, and updating 2,000 records a quarter',
  [`latency, grpc: ${READ}`]: 'it is 41 calls in a row, with a record updated for each of 2,000 instances',
  [`latency, cluster-api: ${READ}`]: 'it is 20 calls in a row, of 2 to 3 ms of processor time each',
};
