/** Which of the guard's own events become Kubernetes events. */
import type { GuardEvent, Report, WriteOutcome } from '../engine/ports.ts';
import type { Notice } from './events.ts';

/** Forwarded and deferred writes are routine. */
const REASONS: Partial<Record<WriteOutcome, string>> = {
  refused: 'CapacityGuardRefused',
  unverifiable: 'CapacityGuardUnverifiable',
  clamped: 'CapacityGuardClamped',
  would_refuse: 'CapacityGuardWouldRefuse',
};

const SHIELD_REASONS: Record<string, string> = {
  holds: 'CapacityGuardShieldHolds',
  'protected-by-others': 'CapacityGuardAboveTarget',
  denied: 'CapacityGuardShieldDenied',
  'left-on': 'CapacityGuardShieldLeftOn',
};

export function postNotices(post: (notice: Notice) => void): Report {
  return (event) => {
    const [type, reason] = kindOf(event) ?? [];
    if (type && reason && 'message' in event) post({ type, reason, message: event.message });
  };
}

function kindOf(event: GuardEvent): [Notice['type'], string | undefined] | undefined {
  switch (event.type) {
    case 'write':
      if (event.outcome === 'deferred' && event.undrained) return ['Warning', 'CapacityGuardDeleteHeld'];
      return ['Warning', REASONS[event.outcome] ?? (event.undrained && 'CapacityGuardUndrainedDelete')];
    case 'instances-lost':
      return event.cause === 'evicted'
        ? ['Normal', 'CapacityGuardInstancesEvicted']
        : ['Warning', 'CapacityGuardInstancesLost'];
    case 'shield':
      return ['Warning', SHIELD_REASONS[event.stage]];
    case 'unmatched':
      return ['Warning', 'CapacityGuardUnmatched'];
    case 'disagreement':
      if (event.stage === 'healed') return ['Normal', 'CapacityGuardCorrectionEnded'];
      return event.stage === 'confirmed'
        ? ['Normal', 'CapacityGuardDropConfirmed']
        : ['Warning', 'CapacityGuardCorrecting'];
    default:
      return undefined;
  }
}
