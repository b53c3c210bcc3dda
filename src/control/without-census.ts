/** The verdict on a write whose census failed, or that needs none. */
import { type Census, type Delete, type World, type Write } from './facts.ts';
import { mayRun } from './floor.ts';
import { type Memory } from './records.ts';
import { judgeProtection } from './shield.ts';
import { targetOf, type Verdict } from './verdict.ts';

/** Judges a write whose census failed. */
export function judgeBlind(write: Write, memory: Memory, cause: string): Verdict {
  const { records } = memory;
  const target = targetOf(write, undefined);
  const unverifiable: Verdict = { outcome: 'unverifiable', reason: 'census-failed', detail: cause, target };
  if (write.kind === 'unmark') {
    const record = records.get(write.instance.id);
    const unused = record && record.is !== 'gone' && record.markPaidFor === undefined;
    return unused ? { outcome: 'forwarded', reason: 'harmless' } : unverifiable;
  }
  return unverifiable;
}

/** Judges a write that takes no census. */
export function judgeAlone(write: Write, memory: Memory, world: World): Verdict {
  switch (write.kind) {
    case 'delete':
      return judgeDelete(write, memory);
    case 'protect':
      return judgeProtection(write, memory, undefined, world);
    case 'pick':
      return { outcome: 'forwarded', reason: 'names-its-instances' };
    case 'harmless':
      return { outcome: 'forwarded', reason: 'harmless' };
    case 'mark':
      return isSurelyEmpty(write.instance, world)
        ? { outcome: 'forwarded', reason: 'names-its-instances' }
        : { outcome: 'refused', reason: 'may-be-running' };
    case 'unknown':
      return world.config.passthrough.some((glob) => matches(glob, write.name))
        ? { outcome: 'forwarded', reason: 'allow-listed' }
        : { outcome: 'refused', reason: 'unknown-call' };
    case 'lookup-failed':
      return { outcome: 'unverifiable', reason: write.kind };
    default:
      return { outcome: 'refused', reason: write.kind === 'forbidden' ? write.kind : 'unreadable' };
  }
}

/** The guard marks a Machine only if it has no VM, or a current view shows that it has no Ready Node. */
export function isSurelyEmpty(machine: Census['instances'][number], world: World): boolean {
  return !mayRun(machine, world) && (machine.unjoined === 'without-vm' || world.nodes !== undefined);
}

/** A delete that lowers the target for a name that has already paid would cost another instance. */
function judgeDelete(write: Delete, { records }: Memory): Verdict {
  const paid = write.ids.filter((id, index) => {
    const record = records.get(id);
    return record?.is === 'gone' || record?.deleteSent || write.ids.indexOf(id) < index;
  });
  if (write.lowers !== 'per-name' || paid.length === 0) return { outcome: 'forwarded', reason: 'names-its-instances' };
  if (paid.length < write.ids.length) return { outcome: 'refused', reason: 'already-paid', detail: paid.join(', ') };
  return { outcome: 'forwarded', reason: 'already-paid', cutTo: { ...write, lowers: 'never' } };
}

/** `*` stands for any text, and letter case does not matter. */
function matches(glob: string, name: string): boolean {
  const parts = glob.split('*').map((part) => part.replace(/[\\^$.+?()[\]{}|]/g, '\\$&'));
  return new RegExp(`^${parts.join('.*')}$`, 'is').test(name);
}
