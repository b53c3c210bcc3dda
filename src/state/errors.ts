/** What is wrong with the saved state, for the log, the metric and `check`. */
import type { Check, Log } from '../engine/ports.ts';

/** The gravest first. */
export const STATE_ERRORS = ['load', 'newer', 'save', 'damaged'] as const;
export type StateError = (typeof STATE_ERRORS)[number];

const WORDS: Record<StateError, readonly [what: string, fix: string]> = {
  load: ['cannot be loaded', 'Let the guard read it. Until then a restart makes it forget which instances run.'],
  newer: ['is left alone, and nothing is saved', 'Run the newer release again, or move the state away.'],
  save: [
    'cannot be saved',
    'Give the guard room and permission to write it. Until then a restart forgets the latest changes.',
  ],
  damaged: [
    'is damaged, so it is set aside as .damaged',
    'The guard learns the groups again. Find out what else writes there.',
  ],
};

export class StateErrors {
  private readonly open = new Map<StateError, string>();

  constructor(
    private readonly place: string,
    private readonly log: Log,
    private readonly count: (kind: StateError) => void,
  ) {}

  /** Counts every failure, and logs each new one. */
  add(kind: StateError, cause: string): void {
    const message = `the state in ${this.place} ${WORDS[kind][0]}: ${cause}`;
    this.count(kind);
    if (message !== this.open.get(kind)) this.log.error({ event: 'state-error', kind }, message);
    this.open.set(kind, message);
  }

  clear(kind: StateError): void {
    if (this.open.delete(kind))
      this.log.info({ event: 'state-recovered', kind }, `the state in ${this.place} works again`);
  }

  check(): Check | undefined {
    for (const kind of STATE_ERRORS) {
      const detail = this.open.get(kind);
      if (detail) return { item: 'state', result: kind === 'damaged' ? 'warn' : 'fail', detail, fix: WORDS[kind][1] };
    }
    return undefined;
  }
}
