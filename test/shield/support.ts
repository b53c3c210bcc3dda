/** What the tests of scale-in protection share. */
import { awsRig, type AwsOptions, signedHeaders } from '../../src/simulator/aws/index.ts';
import { runAlone } from '../admin/support.ts';
import type { Setup } from '../harm/support.ts';
import { working } from '../reporting/support.ts';
import { GROUP } from '../support/stage.ts';

/** Changes the group's sizes around the guard, as Terraform, CloudFormation and EKS do. */
export async function update(url: string, sizes: { MinSize?: number; MaxSize?: number; DesiredCapacity?: number }) {
  const body = new URLSearchParams({
    Action: 'UpdateAutoScalingGroup',
    Version: '2011-01-01',
    AutoScalingGroupName: GROUP,
  });
  for (const [name, size] of Object.entries(sizes)) body.set(name, String(size));
  const reply = await fetch(url, { method: 'POST', headers: signedHeaders(), body: body.toString() });
  if (!reply.ok) throw new Error(await reply.text());
}

/** A guard with `--shield` that has had time to protect a group with Ready Nodes. */
export async function shielded({ settings, ...setup }: Setup = {}, options: AwsOptions = {}) {
  const staged = await working('AWS', { rig: awsRig(options), ...setup, settings: { shield: true, ...settings } });
  const { pool, cloud, clock, adminSocket } = staged;
  await clock.wait(3000);
  return {
    ...staged,
    protectedIds: () => pool.live().flatMap((machine) => (machine.protected ? machine.id : [])),
    protectCalls: () => cloud.calls.filter((call) => call === 'SetInstanceProtection').length,
    /** The guard's time runs slowly meanwhile, so that starting a process does not make it a standby. */
    async command(...args: string[]) {
      const pace = setInterval(() => clock.skip(25), 25);
      clock.frozen = true;
      const ended = await runAlone(args, { CAPACITY_GUARD_ADMIN_SOCKET: adminSocket });
      clearInterval(pace);
      clock.frozen = false;
      return ended;
    },
  };
}
