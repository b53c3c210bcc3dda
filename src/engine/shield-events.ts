/** What the shield tells the operator. */
import type { Held } from '../shield/state.ts';
import { counted } from './words.ts';

export interface ShieldEvent {
  readonly type: 'shield';
  readonly group: string;
  /**
   * `holds`: the guard's protection keeps the group above its desired capacity. `protected-by-others`: someone else's
   * does. `left-on`: the guard runs without `--shield`, and protection that it set earlier is still on.
   */
  readonly stage: 'set' | 'failed' | 'denied' | 'holds' | 'protected-by-others' | 'left-on';
  readonly message: string;
}

export function heldEvent(group: string, { reading, count, size, retired, byShield, quote }: Held): ShieldEvent {
  const change = retired ? `The maximum of ${group} was set to 0` : `Someone lowered ${group} to ${reading}`;
  const lift = byShield ? '"capacity-guard unshield" with --terminate' : 'lifting the protection';
  const sentences = [
    `${change}, and only scale-in protection keeps ${counted(count, 'instance')} running.`,
    quote && `AWS says: "${quote}"`,
    !quote && !retired && "AWS's activities do not confirm that yet, so the size may be misreported.",
    `To keep them, set the desired capacity back to ${size}, and the maximum to at least that.`,
    'To let them go, drain the Nodes and terminate those instances by name, with no decrement.',
    `After ${lift}, AWS picks which instances go, drained or not.`,
    'If CloudFormation or EKS made the change, it may be waiting for them to go.',
  ];
  const stage = byShield ? 'holds' : 'protected-by-others';
  return { type: 'shield', group, stage, message: sentences.filter(Boolean).join(' ') };
}

export function leftOnEvent(group: string, count: number): ShieldEvent {
  const message =
    `The guard runs without --shield, but the scale-in protection that it set on ${counted(count, 'instance')} of ${group} is still on. ` +
    'That holds up instance refreshes, upgrades and deleting the group. To lift it, run "capacity-guard unshield --all".';
  return { type: 'shield', group, stage: 'left-on', message };
}
