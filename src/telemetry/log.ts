/** JSON logs: one line, with its evidence, for everything that the guard does besides relaying. */
import { type DestinationStream, pino } from 'pino';
import type { GuardEvent, Log, Report } from '../engine/ports.ts';

export function createLog(level: string, destination?: DestinationStream): Log {
  const formatters = { level: (label: string): object => ({ level: label }) };
  const options = { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters };
  // A closed or full stdout must not take the proxy down with it.
  return pino(options, destination ?? process.stdout.on('error', () => {}));
}

export function logEvents(log: Log): Report {
  return (event: GuardEvent): void => {
    switch (event.type) {
      case 'reading': {
        const { type, ...fields } = event;
        const verb = event.outcome === 'corrected' ? 'corrected' : 'would correct';
        if (event.outcome === 'corrected' || event.outcome === 'would_correct')
          log.warn(
            { event: type, ...fields },
            `${verb} ${event.wrong ? 'a wrong' : 'an unconfirmed'} reading of ${event.group}`,
          );
        return;
      }
      case 'instances-lost':
      case 'disagreement':
      case 'unmatched': {
        const { type, message, ...fields } = event;
        const routine = 'stage' in event ? event.stage !== 'wrong' : 'cause' in event && event.cause === 'evicted';
        return log[routine ? 'info' : 'warn']({ event: type, ...fields }, message);
      }
      case 'shield': {
        const { type, message, ...fields } = event;
        return log[event.stage === 'set' ? 'info' : 'warn']({ event: type, ...fields }, message);
      }
      case 'write':
      case 'late-launch':
      case 'operator': {
        const { type, message, ...fields } = event;
        const routine =
          'outcome' in event &&
          !event.unsaved &&
          !event.undrained &&
          /^(forwarded|deferred|would_wait)$/.test(event.outcome);
        return log[routine ? 'info' : 'warn']({ event: type, ...fields }, message);
      }
      case 'census-failed':
      case 'probe-failed':
      case 'upstream-error': {
        const { type, cause, ...fields } = event;
        return log.warn({ event: type, ...fields }, cause);
      }
      default:
    }
  };
}
