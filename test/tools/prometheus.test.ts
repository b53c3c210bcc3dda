/** A real Prometheus, with the shipped rules, scrapes guards through the incident and an eviction. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { rig } from '../../src/simulator/azure/index.ts';
import { serve } from '../support/command.ts';
import { GROUP, scratch, startCloud } from '../support/stage.ts';

const RULES = resolve('config/prometheus/rules.yaml');
const PATIENT = { timeout: 60_000, interval: 500 };

/** Returns a function that runs a query. */
async function startPrometheus(jobs: Record<string, string[]>) {
  const folder = scratch();
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [RULES],
    scrape_configs: Object.entries(jobs).map(([job_name, targets]) => ({
      job_name,
      static_configs: [{ targets, labels: { cluster: 'prod' } }],
    })),
  };
  writeFileSync(join(folder, 'config.yaml'), stringify(config));
  const flags = ['--config.file=config.yaml', '--storage.tsdb.path=data', '--web.listen-address=127.0.0.1:0'];
  const child = spawn('prometheus', flags, { cwd: folder, stdio: ['ignore', 'ignore', 'pipe'] });
  await once(child, 'spawn');
  const exited = once(child, 'close');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });

  let log = '';
  createInterface(child.stderr).on('line', (line) => (log += `${line}\n`));
  await expect.poll(() => log, PATIENT).toContain('Server is ready');
  const [, address] = /"Listening on" address=(\S+)/.exec(log)!;
  return async (query: string): Promise<{ metric: Record<string, string>; value: [number, string] }[]> => {
    const reply: any = await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json();
    expect(reply.error, query).toBeUndefined();
    return reply.data.result;
  };
}

async function startSite(mode: string) {
  const { cloud, pool } = await startCloud(rig);
  const guard = await serve({ provider: 'azure', mode, ...cloud.settings });
  return { pool, guard, cloud, scaler: rig.scaler(guard.url) };
}

test('the incident fires the alerts, and fills every panel of the dashboard', async () => {
  const sites = await Promise.all([startSite('enforce'), startSite('observe'), startSite('observe')]);
  const [enforcing, observing, evicted] = sites;
  const standby = await serve({ provider: 'azure', ...enforcing.cloud.settings });
  const query = await startPrometheus({
    'enforcing-capacity-guard': [enforcing.guard.metricsAddress, standby.metricsAddress],
    'observing-capacity-guard': [observing.guard.metricsAddress],
    'evicted-capacity-guard': [evicted.guard.metricsAddress],
  });
  const firing = async () =>
    (await query('ALERTS{alertstate="firing"}'))
      .map(({ metric }) => `${metric.severity} ${metric.alertname} ${metric.job} ${metric.group}`)
      .toSorted();

  for (const { scaler } of sites) await scaler.write(GROUP, (await scaler.read(GROUP)) + 1, 90);
  await expect.poll(() => query('count_over_time(capacity_guard_group_floor[1m]) > 2'), PATIENT).toHaveLength(3);
  expect(await firing()).toEqual([]);

  for (const { pool, scaler } of [enforcing, observing]) {
    pool.lies.reading = 0;
    await scaler.read(GROUP);
  }
  await expect(enforcing.scaler.write(GROUP, 1, 0)).rejects.toMatchObject({ kind: 'refused' });
  await observing.scaler.write(GROUP, 1, 0);
  evicted.pool.evict(10);
  await evicted.scaler.write(GROUP, (await evicted.scaler.read(GROUP)) + 1, 81);
  expect(sites.map(({ pool }) => pool.lost)).toEqual([0, 90, 0]);
  await expect
    .poll(firing, PATIENT)
    .toEqual([
      `critical CapacityGuardWouldRefuse observing-capacity-guard ${GROUP}`,
      `critical CapacityGuardWrongReadingUncorrected observing-capacity-guard ${GROUP}`,
      `warning CapacityGuardRefused enforcing-capacity-guard ${GROUP}`,
      `warning CapacityGuardWouldRefuseAfterEviction evicted-capacity-guard ${GROUP}`,
      `warning CapacityGuardWrongReadingCorrected enforcing-capacity-guard ${GROUP}`,
    ]);

  const dashboard = JSON.parse(readFileSync('config/grafana/dashboard.json', 'utf8'));
  const filled = (expr: string) =>
    expr
      .replaceAll('$cluster', 'prod')
      .replaceAll('$job', 'enforcing-capacity-guard')
      .replaceAll('$group', GROUP)
      .replaceAll('$__rate_interval', '5m');
  const shown: Record<string, string> = {};
  for (const { expr, legendFormat } of dashboard.panels.flatMap((panel: any) => panel.targets)) {
    const result = await query(filled(expr));
    expect(result, expr).not.toEqual([]);
    shown[legendFormat] = result[0]!.value[1];
  }
  expect(shown).toMatchObject({ reported: '0', served: '91', floor: '91' });
  for (const variable of dashboard.templating.list.filter(({ type }: any) => type === 'query')) {
    const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(variable.query)!;
    expect((await query(filled(series!))).map(({ metric }) => metric[label!])).toContain(filled(`$${variable.name}`));
  }
});

// The rule tests make up their own series, so they cannot see a metric that was renamed.
test('every metric in the rules is one that the guard registers', async () => {
  const { guard } = await startSite('enforce');
  const scrape = await (await fetch(`http://${guard.metricsAddress}/metrics`)).text();
  // Some exist only with a cluster, or with findings on.
  const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
  const source = files.map((file) => readFileSync(join('src', file), 'utf8')).join('');
  const names = new Set(readFileSync(RULES, 'utf8').match(/capacity_guard_\w+/g));
  expect(names.size).toBeGreaterThan(10);
  expect([...names].filter((name) => !scrape.includes(`# TYPE ${name} `) && !source.includes(`'${name}'`))).toEqual([]);
});
