/** A verdict in words, for the autoscaler's log. Gives the numbers, and never a command that would do the damage. */
import type { Evidence } from './floor.ts';
import { targetOf, type Verdict, type Write } from './verdict.ts';

export function explain(group: string, write: Write, verdict: Verdict): string {
  const action = describe(group, write, 'target' in verdict ? verdict.target : targetOf(write, undefined));
  const pointer = `Evidence: capacity-guard status ${/^[\w./:-]+$/.test(group) ? group : '<group>'}`;
  const end = `Nothing was changed. ${pointer}`;
  switch (verdict.outcome) {
    case 'forwarded':
      return `capacity-guard forwarded the request to ${action}`;
    case 'clamped':
      return `capacity-guard cut a decrease of ${group} short at ${verdict.target}: ${holdings(verdict.evidence)}. ${pointer}`;
    case 'refused':
      return `capacity-guard refused to ${action}: ${damage(write, verdict.target, verdict.evidence)}. ${end}`;
    case 'deferred':
      return `capacity-guard deferred the request to ${action}: instances may be starting that are not listed yet. It will pass once they have settled. ${end}`;
    case 'waiting':
      return `capacity-guard could not verify the request to ${action}: ${holdings(verdict.evidence)}, and the cloud has not confirmed that enough of them are gone. ${end}`;
    case 'unverifiable':
      return `capacity-guard could not verify the request to ${action}: ${verdict.cause}. ${end}`;
  }
}

function describe(group: string, write: Write, target: number | undefined): string {
  if ('without' in write) return `delete ${counted(write.without.length, 'instance')} of ${group}`;
  if ('by' in write && target === undefined) return `change ${group} by ${write.by}`;
  return `${'atMost' in write ? 'limit' : 'set'} ${group} to ${target}`;
}

function damage(write: Write, target: number, evidence: Evidence): string {
  const { members, instances, held, trusted, reading } = evidence;
  if (target >= members) return `its instance list looks incomplete, and its last trusted size is ${trusted}`;
  const lost = `${Math.min(members, held) - Math.max(0, target)}${members === instances ? '' : ' units'}`;
  if ('without' in write) {
    return `the provider reads its size as ${reading} while ${counted(instances, 'instance')} would remain, so ${lost} more could be deleted`;
  }
  const cause = 'by' in write && reading !== members ? `the provider reads its size as ${reading} while ` : '';
  return `${cause}${holdings(evidence)}, so ${lost} would be deleted`;
}

function holdings({ members, instances }: Evidence): string {
  return `it has ${counted(instances, 'instance')}${members === instances ? '' : ` (${members} units)`}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
