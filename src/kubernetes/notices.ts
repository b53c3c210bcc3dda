/** Which of the guard's own events become Kubernetes events. */
import type { Report, WriteOutcome } from '../engine/ports.ts';
import type { Notice } from './events.ts';

/** Forwarded and deferred writes are routine. */
const REASONS: Partial<Record<WriteOutcome, string>> = {
  refused: 'CapacityGuardRefused',
  unverifiable: 'CapacityGuardUnverifiable',
  clamped: 'CapacityGuardClamped',
  would_refuse: 'CapacityGuardWouldRefuse',
};

export function postNotices(post: (notice: Notice) => void): Report {
  const correcting = new Set<string>();
  return (event) => {
    if (event.type === 'group-forgotten') correcting.delete(event.group);
    if (event.type === 'write') {
      const reason = REASONS[event.outcome];
      if (reason) post({ type: 'Warning', reason, message: event.message });
    }
    if (event.type !== 'reading') return;
    const { group, outcome, reported, served, floor } = event;
    if (outcome === 'accepted') {
      if (!correcting.delete(group)) return;
      const message = `The cloud reports ${group} as ${reported}, and capacity-guard agrees again`;
      post({ type: 'Normal', reason: 'CapacityGuardCorrectionEnded', message });
    } else if (!correcting.has(group)) {
      correcting.add(group);
      const action = outcome === 'corrected' ? `serves ${served}` : `holds it to have ${floor} but only observes`;
      const message = `The cloud reports ${group} ${reported === undefined ? 'with no size' : `as ${reported}`}; capacity-guard ${action}`;
      post({ type: 'Warning', reason: 'CapacityGuardCorrecting', message });
    }
  };
}
