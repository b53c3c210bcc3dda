/** The demo's group, and how each step is drawn. */
import { styleText } from 'node:util';
import { Fleet, type Pool } from '../simulator/fleet.ts';
import type { Rig } from '../simulator/rig.ts';

export const GROUP = 'gpu-pool';
export const SIZE = 90;
const BAR_WIDTH = 30;

export async function simulate(rig: Rig): Promise<{ cloud: Awaited<ReturnType<Rig['start']>>; pool: Pool }> {
  const fleet = new Fleet();
  const pool = fleet.add(GROUP, SIZE);
  return { cloud: await rig.start(fleet), pool };
}

export function step(pool: Pool, who: string, what: string): void {
  const running = pool.running().length;
  const filled = Math.min(BAR_WIDTH, Math.ceil((running / SIZE) * BAR_WIDTH));
  const bar = paint('green', '█'.repeat(filled)) + paint('red', '·'.repeat(BAR_WIDTH - filled));
  console.log(`  ${paint(who === 'guard' ? 'cyan' : 'dim', who.padEnd(12))}${what.padEnd(43)} ${bar} ${running}`);
}

export function quote(message: string): void {
  console.log(paint('dim', message.replace(/(.{1,84})(?:\s|$)/g, '              $1\n').trimEnd()));
}

export function conclude(pool: Pool): void {
  console.log(paint(pool.lost > 0 ? 'red' : 'green', `  Result: ${pool.running().length} running, ${pool.lost} lost`));
}

export function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}
