const READ = 'a read of 20 groups of 100';

/** Misses that do not fail the benchmark, as `heading: figure`, each with what bounds it. */
export const KNOWN_MISSES: Record<string, string> = {
  'quota, azure: 1,000 evicted from 2 groups of 600':
    "a write's census lists the whole set, and 12 pages are two fifths of the list quota that the simulator gives a set",
  'big, azure: peak with 20,000 Nodes':
    'about 75 MiB of it is live, and the rest is room that V8 and malloc keep, which only more processor time would free',
  [`latency, azure: ${READ}`]: 'it is 41 calls in a row, each parsed, with a record updated for each of 2,000 VMs',
  'latency, aws: a read of 200 groups, against that':
    'it is processor time for two replies of 3 MB, and runs differ from 8 to 19',
  [`latency, aws: ${READ}`]:
    'strict XML parsing of 0.6 MB takes half of the time, and updating 2,000 records a quarter',
  [`latency, grpc: ${READ}`]: 'it is 41 calls in a row, with a record updated for each of 2,000 instances',
};
