/** The status page in headless Chromium. `STATUS_PAGE_PNG=docs/status-page.png` also saves the picture for the docs. */
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { rig as aws } from '../../src/simulator/aws/index.ts';
import { azureRig } from '../../src/simulator/azure/index.ts';
import { setId } from '../../src/simulator/azure/models.ts';
import { podOn, working } from '../reporting/support.ts';
import { GROUP, stage } from '../support/stage.ts';

const MARKUP = '<b>x</b>';

async function open(address: string) {
  const executablePath = process.env
    .PATH!.split(delimiter)
    .map((folder) => join(folder, 'chromium'))
    .find(existsSync);
  if (!executablePath) throw new Error('chromium is not on PATH');
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  const browser = await chromium.launch({ executablePath, args });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1200, height: 400 }, deviceScaleFactor: 1.5 });
  const [origins, errors] = [new Set<string>(), [] as string[]];
  page.on('request', (request) => origins.add(new URL(request.url()).host));
  page.on('console', (message) => errors.push(message.text()));
  await page.goto(`http://${address}/`);
  return { page, origins, errors };
}

test('the page plots the incident, lists its verdicts, and loads nothing from outside', async () => {
  const { metricsAddress, url, scaler, pool, fleet, clock } = await stage(
    'azure',
    azureRig({ pageSize: 100 }),
    {},
    { instances: 72 },
  );
  fleet.add('general-pool', 8);
  const wait = async (minutes: number) => {
    await scaler.read(GROUP);
    // The autoscaler also lists each set's VMs.
    const headers = { authorization: 'Bearer demo-token' };
    for (const name of fleet.pools.keys()) {
      await (await fetch(`${url}${setId(name)}/virtualMachines?api-version=2022-03-01`, { headers })).text();
    }
    clock.skip(minutes * 60_000);
  };
  await wait(8);
  await scaler.write(GROUP, 90, 72);
  await wait(6);
  await scaler.write('general-pool', 14, 8);
  await wait(14);
  pool.lies = { reading: 0 };
  await wait(5);
  await expect(scaler.write(GROUP, 1, 0)).rejects.toThrow('89 would be deleted');
  await wait(4);
  await scaler.write(GROUP, 91, 90);
  await wait(3);
  await wait(0);

  const { page, origins, errors } = await open(metricsAddress);
  const card = page.locator('.group').first();
  expect(await card.locator('header').innerText()).toMatch(/gpu-pool\s+correcting\s+91 instances/);
  expect((await card.locator('.sizes').innerText()).split(/\s+/).join(' ')).toBe(
    'cloud reports 0 autoscaler sees 91 safe minimum 91',
  );
  expect(await card.locator('ol').innerText()).toMatch(/refused to set gpu-pool to 1: .* 89 would be deleted/);

  const drawn = await card.locator('svg').evaluate((svg) =>
    [...svg.querySelectorAll<SVGPathElement>('.line')].map((path) => {
      const { x, y } = path.getPointAtLength(path.getTotalLength());
      return { x: Math.round(x), y: Math.round(y), stroke: getComputedStyle(path).stroke };
    }),
  );
  // The axis runs from 0 at y = 136 to 100 at y = 10.
  expect(drawn).toMatchObject([21, 21, 136].map((y) => ({ x: 512, y })));
  expect(new Set(['none', ...drawn.map(({ stroke }) => stroke)]).size).toBe(4);
  if (process.env.STATUS_PAGE_PNG) {
    const { y, height } = (await card.boundingBox())!;
    const clip = { x: 0, y: 0, width: 1200, height: y + height + 12 };
    await page.screenshot({ path: process.env.STATUS_PAGE_PNG, fullPage: true, clip });
  }

  pool.lies = {};
  await scaler.read(GROUP);
  await page.getByText('correcting').waitFor({ state: 'detached' });
  expect([[...origins], errors]).toEqual([[metricsAddress], []]);
});

test(`a group named ${MARKUP} stays text, on a narrow screen too`, async () => {
  const { metricsAddress, guard, fleet, scaler } = await stage('aws', aws);
  fleet.add(MARKUP, 3);
  await scaler.read(MARKUP);
  guard.pause(MARKUP, 60_000);
  const { page } = await open(metricsAddress);
  await page.getByRole('link', { name: MARKUP }).click();
  await page.waitForURL(/group=/);
  expect(await page.locator('.group h2').innerText()).toBe(MARKUP);
  expect(await page.locator('.group ol').innerText()).toContain(`paused the guard for 60 s on ${MARKUP}`);
  await page.setViewportSize({ width: 380, height: 700 });
  const shown = await page.waitForFunction(
    () => document.querySelector('ol') && [document.querySelectorAll('b').length, document.body.scrollWidth <= 380],
  );
  expect(await shown.jsonValue()).toEqual([0, true]);
});

test('losses show with their Nodes, pods and causes as text, on a narrow screen too', async () => {
  const { metricsAddress, api, front, pool, scaler, clock, loops } = await working('AWS', {
    settings: { mode: 'observe' },
    delays: { delete: 9e5 },
  });
  const [node, pod, cause] = [
    '<img src=x onerror=alert(1)>',
    `<b>${'p'.repeat(200)}`,
    '</li><script>alert(1)</script>',
  ];
  const last = api.nodes.get('n9');
  api.remove('n9');
  api.put({ ...last, metadata: { name: node } });
  api.pods.push(podOn(node, pod));
  front.hook = async (_, truth) => {
    const answer = await truth();
    return { ...answer, body: answer.body?.replaceAll('<Cause>', `<Cause>${cause.replaceAll('<', '&lt;')} `) };
  };
  await clock.wait(500);
  await scaler.remove(GROUP, [9]);
  await loops(1);
  pool.resize(2);
  await loops(1);
  clock.frozen = true;

  const { page, origins, errors } = await open(metricsAddress);
  expect(await page.locator('.group header').innerText()).toMatch(/gpu-pool\s+lost nodes\s+2 instances/);
  const record = await page.locator('#record').innerText();
  expect(record).toMatch(/lost 7 instances to a resize[^]*CloudTrail[^]*lost 1 instance to a named delete/);
  for (const text of [node, pod, cause]) expect(record).toContain(text);
  await page.setViewportSize({ width: 380, height: 700 });
  const shown = await page.waitForFunction(
    () =>
      document.querySelector('#record') && [
        document.querySelectorAll('img, b, script').length,
        document.body.scrollWidth <= 380,
        document.querySelector('#record li > :last-child')!.clientWidth > 300,
      ],
  );
  expect([await shown.jsonValue(), [...origins], errors]).toEqual([[0, true, true], [metricsAddress], []]);
  clock.frozen = false;
});
